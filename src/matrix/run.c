/* Runs the plan of a matrix where the table lies. */
#include "core/integer.h"
#include "matrix/matrix.h"

struct conversion {
  const struct matrix_plan *plan;
  struct matrix_task task; /* with its tables where the program reaches them */
};

static colxchg_status make_rows(void *context, int64_t first_row, const struct strided *rows) {
  const struct conversion *conversion = context;
  struct matrix_task task = conversion->task;
  task.begin = first_row;
  task.end = first_row + rows->shape[0];
  task.output = (uint8_t *)rows->data;
  task.row_stride = rows->strides[0] * rows->element_size;
  task.column_stride = rows->strides[1] * rows->element_size;
  task.by_rows = magnitude(task.column_stride) <= magnitude(task.row_stride);
  const int32_t size = cell_size(task.target), most = MATRIX_TILE_BYTES / size;
  struct matrix_shares shares;
  struct program program = {
      .gpu = {{.family = KERNEL_MATRIX, .variant = task.target},
              &task,
              divide_up(rows->shape[0], MATRIX_TILE_ROWS) * divide_up(task.column_count, most),
              smaller(task.column_count, most) * matrix_tile_pitch(size)}};
  matrix_divide_for_host(&task, &shares, &program);
  return program_run(conversion->plan->work, conversion->plan->device, &program);
}

/* Whether the one field's cells lie end to end in each chunk, in the order of a dense matrix. */
static bool is_one_run(const struct matrix_plan *plan, const struct strided *matrix) {
  const struct matrix_field *field = plan->fields;
  return plan->task.field_count == 1 && field->lanes > 1 && field->step == field->lanes &&
         !field->places && !field->levels && strided_is_dense(matrix);
}

/* Makes such a matrix one long column, whose cells are numbered as before. */
static colxchg_status flatten(struct work *work, struct matrix_task *task, struct strided *matrix) {
  struct matrix_source *sources = work_temporary(work, task->chunk_count, sizeof *sources);
  int64_t *starts = work_temporary(work, task->chunk_count + 1, sizeof *starts);
  if (!sources || !starts) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < task->chunk_count; i++) {
    sources[i] = task->sources[i];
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

colxchg_status matrix_run(const struct matrix_plan *plan, struct strided *matrix, int64_t *fault) {
  struct work *work = plan->work;
  struct conversion conversion = {plan, plan->task};
  struct matrix_task *task = &conversion.task;
  /* The host's loops are quickest along memory, and the kernel needs many columns. */
  if (device_is_cpu(plan->device) && is_one_run(plan, matrix)) TRY(flatten(work, task, matrix));
  task->fault = fault;
  const struct program_table tables[] = {
      {&task->sources, task->chunk_count * task->field_count * (int64_t)sizeof *task->sources},
      {&task->starts, (task->chunk_count + 1) * (int64_t)sizeof *task->starts},
      {&task->columns, task->column_count * (int64_t)sizeof *task->columns},
      {&task->fault, sizeof *fault}};
  TRY(program_upload(work, plan->device, COUNT_OF(tables), tables));
  TRY(program_fill(work, plan->device, matrix, make_rows, &conversion));
  return plan->may_fault ? program_download(work, plan->device, fault, task->fault, sizeof *fault)
                         : COLXCHG_OK;
}
