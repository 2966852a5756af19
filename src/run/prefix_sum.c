/* Adds up groups, takes the prefix sum of their totals, and then sums each group from its start. */
#include "run/prefix_sum.h"

#include "core/integer.h"
#include "kernels/sum.h"
#include "run/program.h"

/* The groups that a host thread takes at once. */
enum { BLOCK_GROUPS = 512 };

static void run_block(void *context, int64_t block) {
  const struct sum_task *task = context;
  const int64_t end = smaller((block + 1) * BLOCK_GROUPS, task->groups);
  for (int64_t group = block * BLOCK_GROUPS; group < end; group++) sum_group(task, group);
}

static colxchg_status run_level(struct work *work, colxchg_device device, struct sum_task task) {
  const struct program program = {
      .host = {run_block, &task, divide_up(task.groups, BLOCK_GROUPS),
               task.count * (int64_t)sizeof *task.values},
      .gpu = {{.family = KERNEL_SUM}, &task, divide_up(task.groups, BLOCK_THREADS)}};
  return program_run(work, device, &program);
}

colxchg_status prefix_sum(struct work *work, colxchg_device device, int64_t *values,
                          int64_t count) {
  struct sum_task task = {values, count, larger(divide_up(count, SUM_GROUP), 1), SIZE_LIMIT};
  if (task.groups > 1) {
    char *totals = NULL;
    TRY(program_scratch(work, device, (task.groups + 1) * (int64_t)sizeof *values, &totals));
    task.out_totals = (int64_t *)totals;
    TRY(run_level(work, device, task));
    TRY(prefix_sum(work, device, task.out_totals, task.groups));
    task.starts = task.out_totals;
    task.out_totals = NULL;
  }
  return run_level(work, device, task);
}
