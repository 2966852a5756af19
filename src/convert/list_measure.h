/* Finds out what tensor the data of an Arrow column makes: the lengths of its lists, its nulls, and
 * whether its values lie in order. */
#pragma once

#include "column/column.h"
#include "kernels/list_levels.h"
#include "type/tensor_type.h"

/* One chunk that has rows. */
struct measured_chunk {
  int64_t rows;
  const struct array *array; /* the level reached; in the end, the values */
  int64_t start;             /* its first row that the chunk uses, while `dense` */
  bool dense;                /* no null so far, and each list starts where the last one ended */
  struct list_level *levels;
  int64_t ticket;
};

struct measurement {
  int64_t count;
  struct measured_chunk *at;
  int64_t row_size; /* in elements */
  bool has_nulls;
  bool has_unknown_length; /* all the lists of some level are null, and count as empty */
};

enum null_policy {
  NULLS_REFUSED,
  NULLS_NOTED,
  NULLS_OF_LISTS, /* the same, but null values do not count */
  NULLS_IGNORED   /* no chunk is taken to be dense, so there is no need to look for them */
};

/* Completes the shape in `type`. It reads data, and so blocks, only for lists of variable length
 * and for bitmaps whose nulls are not known. */
colxchg_status lists_measure(struct work *work, const colxchg_column *column,
                             enum null_policy policy, struct tensor_type *type,
                             struct measurement *out);
/* Whether that may read data. If not, `out` is its result, or empty if it would fail. */
bool lists_measure_reads(struct work *work, const colxchg_column *column, enum null_policy policy,
                         struct tensor_type *type, struct measurement *out);
