/* Runs a level of a prefix sum, a group to each thread. */
#include "sum.h"

KERNEL colxchg_sum(PARAMETER struct sum_task task) {
  const int64_t group = (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
  if (group < task.groups) sum_group(&task, group);
}
