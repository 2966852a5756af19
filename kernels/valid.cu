/* Makes the validity bitmaps of a matrix's columns, a byte to each thread. */
#include "valid.h"

KERNEL colxchg_valid(PARAMETER struct valid_task task) {
  const int64_t item = (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
  if (item < task.items) valid_item(&task, item);
}
