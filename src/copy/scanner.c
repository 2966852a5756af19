/* Runs many scans at once where the data lies. */
#include "copy/scanner.h"

#include "core/integer.h"
#include "core/threads.h"
#include "device/access.h"
#include "jit/kernel.h"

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
  if (task.kind == SCAN_RUN_RANGE) task.items = task.limit > task.first;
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

/* The tables, the tasks and the results travel together. */
static colxchg_status run_on_gpu(struct scanner *scanner, struct scan_batch batch) {
  struct work *work = scanner->work;
  const int64_t first = batch.tasks[0].result;
  const size_t results_size = (size_t)(scanner->results.count - first) * sizeof(struct scan_result);
  struct scan_result *results = batch.results + first;
  int64_t tasks_at = 0, results_at = 0;
  char *uploaded = NULL;
  for (int64_t i = 0; i < batch.count; i++)
    ((struct scan_task *)scanner->tasks.items)[i].result -= first;
  TRY(vector_append(&scanner->tables, batch.tasks, (size_t)batch.count * sizeof *batch.tasks,
                    &tasks_at, work->error));
  TRY(vector_append(&scanner->tables, results, results_size, &results_at, work->error));
  TRY(work_upload(work, scanner->tables.items, scanner->tables.count, &uploaded));
  batch.tables = (const uint8_t *)uploaded;
  batch.tasks = (const struct scan_task *)(uploaded + tasks_at);
  batch.results = (struct scan_result *)(uploaded + results_at);
  TRY(kernel_launch(work, &(struct kernel_key){.family = KERNEL_SCAN}, scanner->blocks, 0,
                    (void *[]){&batch}));
  return work_fetch(work, scanner->device, results, batch.results, (int64_t)results_size);
}

colxchg_status scanner_run(struct scanner *scanner) {
  struct scan_batch batch = {scanner->tasks.items, scanner->tasks.count, scanner->tables.items,
                             scanner->results.items};
  if (batch.count == 0) return COLXCHG_OK;
  if (device_is_cpu(scanner->device)) {
    int64_t items = 0;
    for (int64_t i = 0; i < batch.count; i++)
      items = smaller(items + batch.tasks[i].items, INT32_MAX);
    threads_run(scanner->blocks, items * BYTES_PER_ITEM, run_block, &batch);
  } else {
    TRY(run_on_gpu(scanner, batch));
  }
  scanner->tasks.count = scanner->tables.count = scanner->blocks = 0;
  return COLXCHG_OK;
}
