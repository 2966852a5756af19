/* One level of an exclusive prefix sum. The host and the GPU run this same code. */
#pragma once

#include "prelude.h"

/* Items that one thread adds up. Larger groups need fewer levels, and give a GPU fewer threads. */
enum { SUM_GROUP = 64 };

/* With `out_totals`, adds up each group. Otherwise it replaces each value by the sum of those
 * before it, and writes the sum of them all after the last. */
struct sum_task {
  int64_t *values;
  int64_t count;
  int64_t groups; /* at least 1 */
  int64_t limit;  /* where sums stop growing */
  int64_t *out_totals;
  const int64_t *starts; /* the sum before each group; NULL if there is only one */
};

INLINE void sum_group(const struct sum_task *task, int64_t group) {
  const int64_t begin = group * SUM_GROUP,
                end = task->count - begin < SUM_GROUP ? task->count : begin + SUM_GROUP;
  int64_t sum = task->starts ? task->starts[group] : 0;
  for (int64_t i = begin; i < end; i++) {
    const int64_t next = sum + task->values[i];
    if (!task->out_totals) task->values[i] = sum;
    sum = next < task->limit ? next : task->limit;
  }
  if (task->out_totals)
    task->out_totals[group] = sum;
  else if (group == task->groups - 1)
    task->values[end] = sum;
}
