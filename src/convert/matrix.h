/* What the files that turn a table into a matrix share. */
#pragma once

#include "column/column.h"
#include "kernels/matrix.h"

/* A column of the table. */
struct matrix_field {
  colxchg_column *leaf; /* beneath any fixed-size lists, and null wherever they are */
  const struct type *type;
  struct path path;
  int64_t lanes; /* the matrix's columns that it fills */
};

struct matrix_plan {
  struct work *work;
  colxchg_device device; /* the table's */
  colxchg_dtype dtype;
  uint32_t allow;
  bool is_mask;
  bool may_fault;
  struct matrix_field *fields;
  struct matrix_source *sources;
  struct matrix_task task; /* its tables are on the host, and its output is not set */
};

/* False if the dtype is none of the plain kinds. */
bool matrix_kind_of(colxchg_dtype dtype, int32_t *out);
/* Describes the chosen columns. The plan's fields up to `is_mask`, and its target, are set. */
colxchg_status matrix_plan_table(struct matrix_plan *plan, colxchg_column *table,
                                 const colxchg_matrix_options *options);
/* Writes the matrix, wherever it lies. `fault` is as in the task, or INT64_MAX. */
colxchg_status matrix_run(const struct matrix_plan *plan, const struct strided *matrix,
                          int64_t *fault);
/* Runs a task on the host's threads. */
void matrix_run_on_host(const struct matrix_task *task);

/* Longer runs spread the cost of choosing a loop; a tile of them must fit the cache and the stack.
 */
enum { MATRIX_RUN = 512 };
/* Makes up to MATRIX_RUN cells of a column side by side, from `row` on, all in one chunk. */
void matrix_make_run(const struct matrix_task *task, int64_t chunk, int32_t column, int64_t row,
                     int32_t count, uint8_t *to);

/* The dictionaries of a column's chunks, validated and on the CPU. Neighbours that share one count
 * once. */
struct dictionaries {
  colxchg_column *values; /* a chunk for each */
  int64_t *of_chunk;
};

enum { CODE_NULL = -1, CODE_UNKNOWN = -2 };

colxchg_status dictionaries_fetch(struct work *work, const colxchg_column *column,
                                  const struct path *path, struct dictionaries *out);
/* The code of each of their values, end to end: by first appearance, or its place in `given`. */
colxchg_status dictionaries_code(struct work *work, const struct dictionaries *dictionaries,
                                 colxchg_column *given, const struct path *path, int64_t **out);
