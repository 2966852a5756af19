/* Arrow arrays that an input shapes. Zeros give valid data, and other bytes may damage anything but
 * what the library cannot check: each buffer is as large as the structs declare, or NULL. */
#pragma once

#include "arena.h"

/* A nullable field, with room for its children. It borrows `format`. */
struct ArrowSchema *schema_new(struct arena *arena, const char *format, int64_t child_count);
void schema_set_extension(struct arena *arena, struct ArrowSchema *schema, const char *name,
                          const void *settings, size_t size);
/* Imports an array of about this many rows. NULL if it is refused, which must leave it untouched.
 */
colxchg_column *random_arrow_column(const struct ArrowSchema *schema, int64_t length,
                                    struct input *input);
