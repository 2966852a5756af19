/* The results of a row function that are of any Arrow type, and the table through which it writes.
 */
#pragma once

#include <colxchg/results.h>

#include "column/column.h"

struct colxchg_results {
  reference_count references;
  struct type *type;
  colxchg_device device;
  bool has_text;
  enum { COUNTED, SPOILT, SUMMED } totals; /* they are summed where they lie */
  int64_t node_count;
  const struct type **types;  /* of each node; NULL for the bytes of a string */
  colxchg_result_table *host; /* the table, which on the CPU is the only one */
  struct memory *work_area;   /* the totals, and before them on a GPU a copy of the table */
  const void *zero;           /* the offset of a level that was given room, and stays empty */
  struct memory *buffers;     /* NULL while it counts */
};

/* Results for so many rows, which belong to the work. Their table only counts. */
colxchg_status results_new(struct work *work, struct type *type, colxchg_device device,
                           int64_t rows, colxchg_results **out);
/* As the public functions of these names. */
colxchg_status results_allocate(struct work *work, colxchg_results *results, const int64_t *given);
colxchg_status results_finish(struct work *work, const colxchg_results *results,
                              const int64_t *counts, struct array **out);
