/* A chunk flattened into one table, and the columns that functions over it fill. */
#pragma once

#include <colxchg/lookup.h>

#include "column/column.h"

struct colxchg_lookup {
  reference_count references;
  colxchg_column *column;   /* in Arrow form, and one chunk */
  colxchg_node_table *host; /* the table as it was built */
  const char **names;       /* of each node */
  struct memory *memory;    /* the table on the column's device, or NULL on the CPU */
};

/* The COLXCHG_NODE_ of a type, whatever its extension. */
int16_t lookup_kind(const struct type *type);
/* The lookup of a chunk of `column`. It belongs to the work, and is ready in its order. */
colxchg_status lookup_of_chunk(struct work *work, const colxchg_column *column, struct array *chunk,
                               colxchg_lookup **out);

/* The Arrow type of a function's results. */
colxchg_status result_type(struct work *work, colxchg_dtype dtype, struct type **out);
/* `length` results that are not yet set, with a bitmap. Both buffers are padded to 64 bytes. */
colxchg_status result_allocate(struct work *work, const struct type *type, colxchg_device device,
                               int64_t length, struct array **out);
/* column_to_arrow, but a tensor's rows are in the order of their indices. */
colxchg_status lookup_arrange(struct work *work, colxchg_column *column, colxchg_device target,
                              bool join, colxchg_column **out);
