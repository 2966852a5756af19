/* Runs the plan of a matrix where the table lies. Between pageable memory and a GPU, the rows pass
 * through the staging windows already converted. */
#include "convert/matrix.h"
#include "copy/copy.h"
#include "copy/host_copy.h"
#include "copy/staging.h"
#include "core/integer.h"
#include "jit/kernel.h"

struct passage {
  struct work *work;
  struct matrix_task task; /* for the whole matrix */
  const struct strided *matrix;
  int64_t window_rows;
  char *scratch;
};

/* The task for one window, which is dense in the matrix's order. */
static struct matrix_task window_task(const struct passage *passage, int64_t index, char *window) {
  struct matrix_task task = passage->task;
  const int64_t size = passage->matrix->element_size;
  task.begin = index * passage->window_rows;
  task.end = smaller(task.begin + passage->window_rows, task.end);
  task.output = (uint8_t *)window;
  task.row_stride = task.by_rows ? task.column_count * size : size;
  task.column_stride = task.by_rows ? size : (task.end - task.begin) * size;
  return task;
}

static void convert_window(void *passage, int64_t index, char *window) {
  const struct matrix_task task = window_task(passage, index, window);
  matrix_run_on_host(&task);
}

static colxchg_status upload_window(void *context, int64_t index, char *window) {
  const struct passage *passage = context;
  const struct matrix_task task = window_task(passage, index, window);
  struct strided to = *passage->matrix;
  to.data += task.begin * passage->task.row_stride;
  to.shape[0] = task.end - task.begin;
  to.count = to.shape[0] * to.shape[1];
  if (strided_is_dense(&to))
    return work_transfer(passage->work, to.data, window, to.count * to.element_size);
  struct strided from = to;
  from.data = from.base = window;
  from.device = (colxchg_device){COLXCHG_DEVICE_CUDA_HOST, passage->work->queue.id};
  from.strides[0] = task.row_stride / to.element_size;
  from.strides[1] = task.column_stride / to.element_size;
  return copy_views(passage->work, &to, &from);
}

static colxchg_status launch(struct work *work, struct matrix_task task) {
  const int32_t size = cell_size(task.target), most = MATRIX_TILE_BYTES / size;
  return kernel_launch(
      work, &(struct kernel_key){.family = KERNEL_MATRIX, .variant = task.target},
      divide_up(task.end - task.begin, MATRIX_TILE_ROWS) * divide_up(task.column_count, most),
      smaller(task.column_count, most) * matrix_tile_pitch(size), (void *[]){&task});
}

static colxchg_status download_window(void *context, int64_t index, char *window) {
  const struct passage *passage = context;
  const struct matrix_task task = window_task(passage, index, passage->scratch);
  TRY(launch(passage->work, task));
  return work_transfer(passage->work, window, passage->scratch,
                       (task.end - task.begin) * task.column_count * passage->matrix->element_size);
}

static void spread_window(void *context, int64_t index, char *window) {
  const struct passage *passage = context;
  const struct matrix_task task = window_task(passage, index, window), *whole = &passage->task;
  const int64_t size = passage->matrix->element_size, rows = task.end - task.begin,
                run = task.by_rows ? task.column_count : rows,
                runs = task.by_rows ? rows : task.column_count,
                inner = task.by_rows ? whole->column_stride : whole->row_stride,
                outer = task.by_rows ? whole->row_stride : whole->column_stride;
  uint8_t *to = whole->output + task.begin * whole->row_stride;
  if (inner == size && outer == run * size) {
    host_copy_bytes(to, window, runs * run * size);
    return;
  }
  for (int64_t i = 0; i < runs; i++, window += run * size)
    if (inner == size)
      memcpy(to + i * outer, window, (size_t)(run * size));
    else
      for (int64_t j = 0; j < run; j++)
        memcpy(to + i * outer + j * inner, window + j * size, (size_t)size);
}

/* The tables and the fault travel together. */
static colxchg_status upload_tables(struct work *work, struct matrix_task *task) {
  const int64_t sources = task->chunk_count * task->field_count * (int64_t)sizeof *task->sources,
                starts = (task->chunk_count + 1) * (int64_t)sizeof *task->starts,
                columns = task->column_count * (int64_t)sizeof *task->columns,
                size = sources + starts + columns + (int64_t)sizeof *task->fault;
  char *packed = work_temporary(work, size, 1), *uploaded = NULL;
  if (!packed) return COLXCHG_OUT_OF_MEMORY;
  memcpy(packed, task->sources, (size_t)sources);
  memcpy(packed + sources, task->starts, (size_t)starts);
  memcpy(packed + sources + starts, task->columns, (size_t)columns);
  memcpy(packed + sources + starts + columns, task->fault, sizeof *task->fault);
  TRY(work_upload(work, packed, size, &uploaded));
  task->sources = (const struct matrix_source *)uploaded;
  task->starts = (const int64_t *)(uploaded + sources);
  task->columns = (const struct matrix_column *)(uploaded + sources + starts);
  task->fault = (int64_t *)(uploaded + sources + starts + columns);
  return COLXCHG_OK;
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
  struct passage passage = {work, plan->task, matrix};
  struct matrix_task *task = &passage.task;
  /* The host's loops are quickest along memory, and the kernel needs many columns. */
  if (device_is_cpu(plan->device) && is_one_run(plan, matrix)) TRY(flatten(work, task, matrix));
  const int64_t row_size = matrix->shape[1] * matrix->element_size;
  task->fault = fault;
  task->output = (uint8_t *)matrix->data;
  task->row_stride = matrix->strides[0] * matrix->element_size;
  task->column_stride = matrix->strides[1] * matrix->element_size;
  task->by_rows = magnitude(task->column_stride) <= magnitude(task->row_stride);
  passage.window_rows = larger(staging_window_size(task->end * row_size) / row_size, 1);
  struct staging staging = {divide_up(task->end, passage.window_rows),
                            passage.window_rows * row_size, convert_window, upload_window,
                            &passage};
  if (device_is_cpu(plan->device)) {
    if (!device_is_cpu(matrix->device)) return staging_upload(work, &staging);
    matrix_run_on_host(task);
    return COLXCHG_OK;
  }
  TRY(upload_tables(work, task));
  if (device_is_cpu(matrix->device)) {
    staging.host = spread_window;
    staging.device = download_window;
    TRY(work_scratch(work, COLXCHG_DEVICE_CUDA, staging.window_size, &passage.scratch));
    TRY(staging_download(work, &staging));
  } else {
    TRY(launch(work, *task));
  }
  return plan->may_fault ? work_fetch(work, plan->device, fault, task->fault, sizeof *fault)
                         : COLXCHG_OK;
}
