/* Takes rows by indices, by a mask or by a step. */
#include "rows/take.h"

#include "column/slice.h"
#include "column/usm_kinds.h"
#include "core/integer.h"
#include "move/gather.h"
#include "rows/unify.h"
#include "run/mapper.h"
#include "run/taker.h"

/* Rows that are not dense are read word by word. */
static colxchg_status describe_axes(struct taker *taker, const struct strided *row,
                                    struct take_task *task) {
  struct take_axis axes[COLXCHG_MAX_RANK + 1];
  task->kind = TAKE_STRIDED;
  task->width = 1 << __builtin_ctzll(sizeof(uint64_t) | (uint64_t)row->element_size);
  task->items = task->size / task->width;
  for (int axis = 1; axis < row->rank; axis++)
    if (row->shape[axis] > 1)
      axes[task->length++] =
          (struct take_axis){row->shape[axis], row->strides[axis] * row->element_size};
  if (row->element_size > task->width)
    axes[task->length++] = (struct take_axis){row->element_size / task->width, task->width};
  return taker_table(taker, axes, task->length * (int64_t)sizeof *axes, &task->table);
}

/* Reading the indices twice would be felt beside rows this short. For longer ones, a check of its
 * own lets the host go on sooner. */
static bool checks_as_it_reads(const colxchg_column *column) {
  enum { LONGEST_ROW = 64 };
  struct strided row;
  if (column->type || !column->view.data) return false;
  column_strided(column, &row);
  row.shape[0] = 1;
  row.count /= column->length;
  return row.count * row.element_size <= LONGEST_ROW && strided_is_dense(&row);
}

/* With `out_fault`, the picks are a caller's indices, and it gets the position of the first bad
 * one. */
static colxchg_status take_tensor(struct work *work, const colxchg_column *tensor,
                                  struct picks picks, int64_t **out_fault, colxchg_device target,
                                  colxchg_column **out) {
  struct strided row, result;
  struct taker *taker = NULL;
  struct memory *memory = NULL;
  column_strided(tensor, &row);
  column_strided(tensor, &result);
  result.rank = (int)larger(result.rank, 1);
  result.shape[0] = picks.count;
  row.shape[0] = 1;
  row.count = tensor->length ? row.count / tensor->length : 0;
  if (picks.count == 0 || row.count == 0) {
    strided_make_dense(&result);
    return tensor_allocate(work, &result, target, out);
  }
  struct take_task task = {TAKE_VALUES, .picks = picks, .row_size = row.count * row.element_size,
                           .stride = tensor->length > 1 ? row.strides[0] * row.element_size : 0};
  TRY(taker_new(work, tensor->device, &taker));
  if (out_fault) TRY(taker_report(taker, 1, out_fault));
  if (out_fault) task.fault = *out_fault;
  TRY(taker_buffer(taker, picks.count, task.row_size, NULL, &task));
  if (!strided_is_dense(&row)) TRY(describe_axes(taker, &row, &task));
  TRY(taker_add(taker, task, &(struct take_source){.values = (uint8_t *)row.data}, 1));
  TRY(taker_fill(taker, target, &memory));
  strided_make_dense(&result);
  result.device = target;
  result.base = result.data = memory->data;
  if (column_has_loose_bools(tensor))
    TRY(map_strict_bools(work, target, result.data, result.count));
  return column_of_tensor(work, &result, memory, false, out);
}

colxchg_status tensor_take(struct work *work, const colxchg_column *tensor, struct picks picks,
                           colxchg_device target, colxchg_column **out) {
  return take_tensor(work, tensor, picks, NULL, target, out);
}

static colxchg_status arrow_take(struct work *work, const struct choice *choice,
                                 struct destination destination, colxchg_column **out) {
  const colxchg_column *column = choice->column;
  const struct path root = path_of_root(column->type);
  struct array *rows = NULL;
  TRY(gather_rows(work,
                  &(struct gathering){column->type, NULL, &root, destination.device, column->device,
                                      column->chunk_count, column->chunks, choice->picks,
                                      destination.intent & MUST_COPY},
                  &rows));
  return column_of_chunks(work, column->type, destination.device, 1, &rows, out);
}

static colxchg_status take_rows(struct work *work, colxchg_column *column,
                                struct destination destination, void *selection,
                                colxchg_column **out) {
  const colxchg_device target = destination.device;
  struct choice choice;
  TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "chosen rows are a copy"));
  TRY(column_unify(work, &column));
  if (device_is_cpu(target) && column_serves_as(work, column, target))
    TRY(column_relabel(work, column, target, &column));
  TRY(work_bind(work, target, column->device));
  TRY(choice_make(work, column, selection, &choice));
  TRY(column_read(work, choice.column));
  const colxchg_status status =
      column->type ? arrow_take(work, &choice, destination, out)
                   : take_tensor(work, column, choice.picks,
                                 choice.is_deferred ? &choice.fault : NULL, target, out);
  if (!status && choice.is_deferred) TRY(work_record(work, &work->queue, &choice.checked));
  /* A bad index read row 0, and may be the cause of any other error. */
  if (status == COLXCHG_OK || status == COLXCHG_UNSUPPORTED) TRY(choice_verdict(work, &choice));
  return status;
}

colxchg_status column_take(struct work *work, colxchg_column *column, struct selection *selection,
                           struct destination destination, colxchg_column **out) {
  const colxchg_device from = column->device;
  if (!devices_are_two_gpus(from, destination.device) &&
      !(device_is_cuda(from) && device_needs_host(destination.device)))
    return operation_run(work, (struct operation){take_rows, NULL, selection, 1}, column,
                         destination, out);
  /* Only the chosen rows leave the column's GPU, which takes a work of its own. */
  struct work apart;
  colxchg_column *rows = NULL;
  TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "chosen rows are a copy"));
  TRY(work_begin_beside(&apart, work));
  const colxchg_status status =
      take_rows(&apart, column, (struct destination){from}, selection, &rows);
  TRY(column_deliver(&apart, status, rows, &rows));
  TRY(column_keep(work, rows));
  return column_move(work, rows, destination.device, MAY_SHARE, out);
}

colxchg_status colxchg_column_take(colxchg_column *column, colxchg_column *indices,
                                   const colxchg_options *options, colxchg_column **out,
                                   colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, indices);
  REQUIRE(error, out);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = column_take(
      &work, column, &(struct selection){indices, .may_defer = checks_as_it_reads(column)},
      requested_destination(&work, column), &result);
  return column_deliver(&work, status, result, out);
}

static colxchg_status take_range(struct work *work, colxchg_column *column, struct selection range,
                                 colxchg_column **out) {
  const struct destination destination = requested_destination(work, column);
  if (range.count == 0) range.start = 0;
  if (range.count <= 1) range.step = 1;
  if (column->type && range.step != 1) return column_take(work, column, &range, destination, out);
  TRY(column_slice(work, column, range.start, range.step == 1 ? range.count : 1, &column));
  if (range.step != 1) {
    struct strided view;
    column_strided(column, &view);
    view.count *= view.shape[0] = range.count;
    view.strides[0] *= range.step;
    TRY(column_of_tensor(work, &view, column->memory, column->read_only, &column));
  }
  return column_move(work, column, destination.device, destination.intent, out);
}

colxchg_status colxchg_column_take_range(colxchg_column *column, int64_t start, int64_t step,
                                         int64_t count, const colxchg_options *options,
                                         colxchg_column **out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out);
  if (step == 0 || count < 0)
    return FAIL(error, COLXCHG_INVALID,
                "step is %" PRId64 " and count is %" PRId64
                "; pass a step other than 0, and a number of rows",
                step, count);
  const int64_t rows = column->length;
  if (count && (start < 0 || start >= rows ||
                count - 1 > (step > 0 ? (rows - 1 - start) / step : -(start / step))))
    return FAIL(error, COLXCHG_OUT_OF_RANGE,
                "%" PRId64 " rows from row %" PRId64 " by steps of %" PRId64
                " leave the column; keep within its %" PRId64 " rows",
                count, start, step, rows);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status =
      take_range(&work, column, (struct selection){NULL, start, step, count}, &result);
  return column_deliver(&work, status, result, out);
}
