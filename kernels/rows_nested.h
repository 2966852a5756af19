/* rows.h for a caller's `map_row` that writes through <colxchg/results.h>. */
#pragma once

#include <colxchg/results.h>

#include "rows.h"

#ifdef __CUDACC_RTC__
extern "C" __global__
#endif
    void
    colxchg_rows_kernel(const struct colxchg_rows_task task) {
  const int64_t row = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  int32_t fault = COLXCHG_FAULT_NONE;
  const colxchg_range rows = colxchg_rows(task.table, &fault);
  if (row >= rows.length) return;
  colxchg_writer writer;
  map_row(colxchg_at(rows, row),
          colxchg_begin_row(&writer, (const colxchg_result_table *)task.values, row, &fault));
  colxchg_end_row(&writer);
  if (fault) atomicMin(task.fault, (uint64_t)(task.first_row + row) * COLXCHG_FAULT_KINDS + fault);
}
