/* Runs the plan of a matrix where the table lies. */
#include "core/integer.h"
#include "matrix/matrix.h"

/* With fewer columns than a block has warps, some warps would be idle. */
enum { FEWEST_COLUMNS_BY_WARP = BLOCK_THREADS / 32 };

struct conversion {
  const struct matrix_plan *plan;
  struct matrix_launch launch; /* with its tables where the program reaches them */
};

static colxchg_status make_rows(void *context, int64_t first_row, const struct strided *rows) {
  struct conversion *conversion = context;
  struct matrix_task task = conversion->launch.task;
  task.begin = first_row;
  task.end = first_row + rows->shape[0];
  task.output = (uint8_t *)rows->data;
  task.row_stride = rows->strides[0] * rows->element_size;
  task.column_stride = rows->strides[1] * rows->element_size;
  task.by_rows = magnitude(task.column_stride) <= magnitude(task.row_stride);
  const int32_t size = cell_size(task.target);
  const int64_t down = divide_up(rows->shape[0], MATRIX_TILE_ROWS);
  /* A warp takes its columns one after another, so a small matrix spreads them over more blocks. */
  int32_t most = MATRIX_TILE_BYTES / size;
  while (most > FEWEST_COLUMNS_BY_WARP &&
         down * divide_up(task.column_count, most) < conversion->plan->work->queue.multiprocessors)
    most /= 2;
  task.tile_columns = most;
  struct matrix_shares shares;
  conversion->launch.task = task;
  struct program program = {.gpu = {{.family = KERNEL_MATRIX,
                                     .rank = conversion->plan->readings != NULL,
                                     .variant = task.target},
                                    &conversion->launch,
                                    down * divide_up(task.column_count, most),
                                    smaller(task.column_count, most) * matrix_tile_pitch(size)}};
  matrix_divide_for_host(&task, &shares, &program);
  return program_run(conversion->plan->work, conversion->plan->device, &program);
}

/* Whether the one field's cells lie end to end in each chunk, in the order of a dense matrix. */
static bool is_one_run(const struct matrix_plan *plan, const struct strided *matrix) {
  const struct matrix_field *field = plan->fields;
  for (int64_t i = 0; plan->task.field_count == 1 && i < plan->task.chunk_count; i++)
    if (plan->sources[i].levels) return false;
  return plan->task.field_count == 1 && field->lanes > 1 && field->step == field->lanes &&
         !field->places && !plan->task.channels && strided_is_dense(matrix);
}

/* Makes such a matrix one long column, whose cells are numbered as before. */
static colxchg_status flatten(struct work *work, struct matrix_task *task, struct strided *matrix) {
  struct matrix_source *sources = work_temporary(work, task->source_count, sizeof *sources);
  int64_t *starts = work_temporary(work, task->chunk_count + 1, sizeof *starts);
  if (!sources || !starts) return COLXCHG_OUT_OF_MEMORY;
  memcpy(sources, task->sources, (size_t)task->source_count * sizeof *sources);
  for (int64_t i = 0; i < task->chunk_count; i++) {
    sources[i].step = 1;
    starts[i + 1] = task->starts[i + 1] * task->column_count;
  }
  task->sources = sources;
  task->starts = starts;
  task->end = matrix->shape[0] = matrix->count;
  task->column_count = 1;
  matrix->shape[1] = matrix->strides[0] = matrix->strides[1] = 1;
  return COLXCHG_OK;
}

static colxchg_status send_tables(const struct matrix_plan *plan, struct matrix_launch *launch) {
  struct matrix_task *task = &launch->task;
  const struct program_table tables[] = {
      {&task->sources, task->source_count * (int64_t)sizeof *task->sources},
      {&task->starts, (task->chunk_count + 1) * (int64_t)sizeof *task->starts},
      {&task->columns, task->column_count * (int64_t)sizeof *task->columns}};
  char *to = (char *)launch->tables;
  memset(to, 0, sizeof launch->tables);
  task->shares_columns = task->column_count < FEWEST_COLUMNS_BY_WARP && plan->has_slow_source;
  if (tables[0].size + tables[1].size + tables[2].size > (int64_t)sizeof launch->tables)
    return program_upload(plan->work, plan->device, COUNT_OF(tables), tables);
  for (int i = 0; i < COUNT_OF(tables); to += tables[i++].size)
    memcpy(to, *(const char *const *)tables[i].member, (size_t)tables[i].size);
  task->sources = NULL;
  return COLXCHG_OK;
}

/* The list can be as large as a row, so a matrix that is empty or fits no memory never gets one. */
static colxchg_status list_columns(struct matrix_plan *plan) {
  struct matrix_column *columns =
      work_temporary(plan->work, plan->task.column_count, sizeof *columns);
  if (!columns) return COLXCHG_OUT_OF_MEMORY;
  plan->task.columns = columns;
  for (int32_t i = 0; i < plan->task.field_count; i++) {
    const struct matrix_field *field = &plan->fields[i];
    for (int32_t lane = 0; lane < field->lanes; lane++)
      *columns++ = (struct matrix_column){i, field->places ? field->places[lane] : lane};
  }
  return COLXCHG_OK;
}

colxchg_status matrix_run(struct matrix_plan *plan, struct strided *matrix) {
  struct work *work = plan->work;
  const bool on_host = device_is_cpu(plan->device);
  TRY(list_columns(plan));
  if (plan->may_fault) {
    plan->task.fault = &plan->fault;
    if (!on_host)
      TRY(work_scratch(work, COLXCHG_DEVICE_CUDA_HOST, sizeof plan->fault,
                       (char **)&plan->task.fault));
    *plan->task.fault = INT64_MAX;
  }
  struct conversion conversion;
  conversion.plan = plan;
  conversion.launch.task = plan->task;
  if (!on_host) TRY(send_tables(plan, &conversion.launch));
  /* The host's loops are quickest along memory, and the kernel needs many columns. */
  if (on_host && is_one_run(plan, matrix)) TRY(flatten(work, &conversion.launch.task, matrix));
  return program_fill(work, plan->device, matrix, make_rows, &conversion);
}
