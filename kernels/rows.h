/* Maps a caller's `map_row` over a lookup, one thread to a row. It follows the caller's source, so
 * it takes no name without the library's prefix, and does without the prelude. */
#pragma once

#include <colxchg/lookup.h>

enum { COLXCHG_FAULT_KINDS = 8 };

struct colxchg_rows_task {
  const colxchg_node_table *table;
  void *values; /* for rows_nested.h, the table of results */
  uint32_t *validity;
  uint64_t *fault;   /* the least of row * COLXCHG_FAULT_KINDS + fault */
  int64_t first_row; /* of this chunk in its column */
};

#if defined __CUDACC__ && !defined COLXCHG_RESULTS_ARE_NESTED

#ifdef __CUDACC_RTC__
extern "C" __global__
#endif
    void
    colxchg_rows_kernel(const struct colxchg_rows_task task) {
  const int64_t row = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  int32_t fault = COLXCHG_FAULT_NONE;
  const colxchg_range rows = colxchg_rows(task.table, &fault);
  colxchg_result value = 0;
  const bool valid = row < rows.length && map_row(colxchg_at(rows, row), &value);
  if (!valid) value = 0;
  if (fault) atomicMin(task.fault, (uint64_t)(task.first_row + row) * COLXCHG_FAULT_KINDS + fault);

  const bool writes_word = row % 32 == 31 && row - 31 < rows.length;
  const uint32_t validity = __ballot_sync(~0U, valid);
  if (writes_word) task.validity[row / 32] = validity;
#ifdef COLXCHG_RESULT_IS_BITS
  const uint32_t bits = __ballot_sync(~0U, value);
  if (writes_word) ((uint32_t *)task.values)[row / 32] = bits;
#else
  if (row < rows.length) ((colxchg_result *)task.values)[row] = value;
#endif
}

#endif
