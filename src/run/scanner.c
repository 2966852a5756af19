/* Runs many scans at once where the data lies. */
#include "run/scanner.h"

#include "core/integer.h"
#include "run/program.h"

/* What an item is taken to cost, for choosing the number of threads. */
enum { BYTES_PER_ITEM = 8 };

static void drop_scanner(void *object) {
  struct scanner *scanner = object;
  vector_free(&scanner->tasks);
  vector_free(&scanner->tables);
  vector_free(&scanner->results);
  heap_free(scanner);
}

colxchg_status scanner_new(struct work *work, colxchg_device device, struct scanner **out) {
  *out = heap_allocate(sizeof **out, work->error);
  if (!*out) return COLXCHG_OUT_OF_MEMORY;
  **out = (struct scanner){.work = work, .device = device};
  return work_keep(work, *out, drop_scanner);
}

colxchg_status scanner_add(struct scanner *scanner, struct scan_task task, const void *table,
                           size_t table_size, int64_t *ticket) {
  colxchg_error *error = scanner->work->error;
  task.items = task.kind == SCAN_NULLS ? divide_up(task.rows, SCAN_NULL_BITS) : task.rows;
  if (task.kind == SCAN_OFFSET_ENDS) task.items = task.rows > 0;
  if (task.kind == SCAN_RUN_RANGE) task.items = task.end_row > task.first_row;
  task.first_block = scanner->blocks;
  *ticket = task.result = scanner->results.count;
  struct scan_result *results =
      vector_grow(&scanner->results, sizeof *results, 1 + (int64_t)task.keys, error);
  if (!results) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i <= task.keys; i++) results[i] = scan_nothing();
  if (task.items == 0) return COLXCHG_OK;

  TRY(vector_append(&scanner->tables, table, table_size, &task.table, error));
  struct scan_task *slot = vector_grow(&scanner->tasks, sizeof task, 1, error);
  if (!slot) return COLXCHG_OUT_OF_MEMORY;
  *slot = task;
  scanner->blocks += divide_up(task.items, SCAN_BLOCK_ITEMS);
  return COLXCHG_OK;
}

static void run_block(void *batch, int64_t block) { scan_block(batch, block, 0, 1); }

colxchg_status scanner_run(struct scanner *scanner) {
  struct scan_task *tasks = scanner->tasks.items;
  if (scanner->tasks.count == 0) return COLXCHG_OK;
  /* Only the results of these tasks go to the device and back. */
  const int64_t first = tasks[0].result, results_size = (scanner->results.count - first) *
                                                        (int64_t)sizeof(struct scan_result);
  struct scan_result *results = (struct scan_result *)scanner->results.items + first;
  struct scan_batch batch = {tasks, scanner->tasks.count, scanner->tables.items, results};
  int64_t items = 0;
  for (int64_t i = 0; i < batch.count; i++) {
    tasks[i].result -= first;
    items = smaller(items + tasks[i].items, INT32_MAX);
  }
  const struct program_table tables[] = {{&batch.tasks, batch.count * (int64_t)sizeof *tasks},
                                         {&batch.tables, scanner->tables.count},
                                         {&batch.results, results_size}};
  const struct program program = {
      .host = {run_block, &batch, scanner->blocks, items * BYTES_PER_ITEM},
      .gpu = {{.family = KERNEL_SCAN}, &batch, scanner->blocks}};
  TRY(program_upload(scanner->work, scanner->device, COUNT_OF(tables), tables));
  TRY(program_run(scanner->work, scanner->device, &program));
  scanner->tasks.count = scanner->tables.count = scanner->blocks = 0;
  return program_download(scanner->work, scanner->device, results, batch.results, results_size);
}
