/* Runs a map where the data lies. */
#include "copy/mapper.h"

#include "core/integer.h"
#include "core/threads.h"
#include "device/access.h"
#include "jit/kernel.h"

/* What an item is taken to cost, for choosing the number of threads. */
enum { BYTES_PER_ITEM = 8 };

static void run_block(void *task, int64_t block) { map_block(task, block, 0, 1); }

colxchg_status map_run(struct work *work, colxchg_device device, struct map_task task) {
  if (task.items == 0) return COLXCHG_OK;
  const int64_t blocks = divide_up(task.items, MAP_BLOCK_ITEMS);
  task.word = 1 << __builtin_ctzll(8 | (uint64_t)task.width | (uintptr_t)task.output);
  if (device_is_cpu(device)) {
    threads_run(blocks, smaller(task.items, INT32_MAX) * BYTES_PER_ITEM, run_block, &task);
    return COLXCHG_OK;
  }
  char *uploaded = NULL;
  if (task.levels) {
    TRY(work_upload(work, task.levels, (task.depth + 1) * (int64_t)sizeof *task.levels, &uploaded));
    task.levels = (const struct nest_level *)uploaded;
  }
  if (task.kind == MAP_VALUES && task.more) {
    TRY(work_upload(work, task.more, larger(task.width, 1), &uploaded));
    task.more = (const uint8_t *)uploaded;
  }
  return kernel_launch(work, &(struct kernel_key){.family = KERNEL_MAP}, blocks, 0,
                       (void *[]){&task});
}
