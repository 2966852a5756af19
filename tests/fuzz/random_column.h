/* Types, columns and arguments that an input shapes. A column is NULL if its import was refused,
 * and may hold data that is not valid. */
#pragma once

#include "arena.h"

/* The root has the depth 0. */
struct ArrowSchema *random_schema(struct arena *arena, struct input *input, int depth);
colxchg_column *random_chunks(const struct ArrowSchema *schema, struct input *input);
colxchg_column *random_arrow(struct input *input);
colxchg_column *random_tensor(struct input *input);
/* Either of those two. */
colxchg_column *random_column(struct input *input);

/* Mostly one that a cast takes, or all zero. */
colxchg_dtype random_number_dtype(struct input *input);
/* `room`, or NULL. */
const colxchg_scalar *random_number(struct input *input, colxchg_scalar *room);
colxchg_padded_options random_padding(struct input *input);

/* Whether it exists and has few rows and elements. Strides of zero, and arrays without buffers,
 * make any number of them from a few bytes. */
bool is_quick_to_visit(const colxchg_column *column);
