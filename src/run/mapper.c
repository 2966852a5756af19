/* Runs a map where the data lies. */
#include "run/mapper.h"

#include "core/integer.h"
#include "run/program.h"

/* What an item is taken to cost, for choosing the number of threads. */
enum { BYTES_PER_ITEM = 8, BYTES_PER_SHUFFLED_ITEM = 256 };

static void run_block(void *task, int64_t block) { map_block(task, block, 0, 1); }

colxchg_status map_run(struct work *work, colxchg_device device, struct map_task task) {
  if (task.items == 0) return COLXCHG_OK;
  const int64_t blocks = divide_up(task.items, MAP_BLOCK_ITEMS);
  task.word = 1 << __builtin_ctzll(8 | (uint64_t)task.width | (uintptr_t)task.output);
  const struct program_table tables[] = {
      {&task.levels, (task.depth + 1) * (int64_t)sizeof *task.levels},
      {&task.fill, larger(task.width, 1)},
      {&task.table, task.table_size},
      {&task.data_buffers, task.data_buffer_count * (int64_t)sizeof *task.data_buffers}};
  TRY(program_upload(work, device, COUNT_OF(tables), tables));
  const struct program program = {
      .host = {run_block, &task, blocks,
               smaller(task.items, INT32_MAX) *
                   (task.kind == MAP_SHUFFLED ? BYTES_PER_SHUFFLED_ITEM : BYTES_PER_ITEM)},
      .gpu = {{.family = KERNEL_MAP}, &task, blocks}};
  return program_run(work, device, &program);
}

colxchg_status map_strict_bools(struct work *work, colxchg_device device, void *bools,
                                int64_t count) {
  return map_run(
      work, device,
      (struct map_task){.kind = MAP_STRICT_BOOLS, .items = divide_up(count, 8), .output = bools});
}
