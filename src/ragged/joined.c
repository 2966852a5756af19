/* Each chunk of each column is a piece. The items of all pieces are the chunks of one matrix. */
#include "ragged/joined.h"

#include "core/integer.h"
#include "kernels/join.h"
#include "matrix/reading.h"
#include "move/gather.h"
#include "ragged/lists.h"

/* The rows that a host thread takes at once. */
enum { BLOCK_ROWS = 16 << 10 };

struct joining {
  struct matrix_plan *plan;
  int64_t count, rows;
  colxchg_column **columns;
  struct path *paths;    /* of each column, and then of the items of each */
  struct join_task task; /* with its tables on the host */
  struct join_report report;
};

colxchg_status lists_compact(struct work *work, colxchg_column **column) {
  const colxchg_column *old = *column;
  const struct path path = path_of_root(old->type);
  struct type *as = old->type;
  struct array **chunks = work_temporary(work, old->chunk_count, sizeof(struct array *));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  if (type_is_list(as))
    TRY(type_new(work, (struct field){"+L", as->field.name, .flags = ARROW_FLAG_NULLABLE}, 1,
                 as->children, NULL, &as));
  for (int64_t i = 0; i < old->chunk_count; i++)
    TRY(gather_rows(work,
                    &(struct gathering){old->type, as, &path, old->device, old->device, 1,
                                        &old->chunks[i],
                                        .picks = {old->chunks[i]->length, .step = 1}},
                    &chunks[i]));
  return column_of_chunks(work, as, old->device, old->chunk_count, chunks, column);
}

/* Each is false if an offset falls. */
FOLDED bool shift_offsets_of(int64_t *restrict to, const uint8_t *from, int64_t count,
                             int64_t shift, int32_t width) {
  int64_t signs = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t start = width == 4 ? ((const int32_t *)from)[i] : ((const int64_t *)from)[i],
                  end =
                      width == 4 ? ((const int32_t *)from)[i + 1] : ((const int64_t *)from)[i + 1];
    to[i] = (int64_t)((uint64_t)end + (uint64_t)shift);
    signs |= end | (int64_t)((uint64_t)end - (uint64_t)start);
  }
  return signs >= 0;
}

VECTORISED static bool shift_offsets(int64_t *to, const struct join_piece *piece, int64_t row,
                                     int64_t count) {
  const uint8_t *from = piece->offsets + (piece->slot + row) * piece->width;
  const int64_t shift = piece->first_item - piece->low;
  return piece->width == 4 ? shift_offsets_of(to, from, count, shift, 4)
                           : shift_offsets_of(to, from, count, shift, 8);
}

static void run_block(void *context, int64_t block) {
  const struct join_task *task = context;
  const int64_t end = smaller((block + 1) * BLOCK_ROWS, task->items);
  int64_t item = block * BLOCK_ROWS;
  for (; !task->offsets && item < end; item++) join_reach(&task->pieces[item]);
  while (item < end) {
    const int64_t index = run_at((const uint8_t *)task->ends, task->piece_count, 8, item),
                  stop = smaller(task->ends[index], end);
    const struct join_piece *piece = &task->pieces[index];
    if (item == 0) task->offsets[0] = 0;
    if (HAS_VECTORS && piece->offsets && !piece->validity &&
        (uintptr_t)piece->offsets % (uintptr_t)piece->width == 0 &&
        shift_offsets(task->offsets + item + 1, piece, item - task->ends[index] + piece->rows,
                      stop - item))
      item = stop;
    for (; item < stop; item++) join_row(task, index, item);
  }
}

/* Finds each piece's reach, or with `offsets`, writes those. Blocks. */
static colxchg_status run_step(struct joining *joining, int64_t *offsets) {
  struct work *work = joining->plan->work;
  const colxchg_device device = joining->plan->device;
  struct join_task task = joining->task;
  const int64_t size = task.piece_count * (int64_t)sizeof *task.pieces;
  task.offsets = offsets;
  task.items = offsets ? joining->count * joining->rows : task.piece_count;
  const struct program_table tables[] = {
      {&task.pieces, size},
      {&task.ends, task.piece_count * (int64_t)sizeof *task.ends},
      {&task.report, sizeof *task.report}};
  TRY(program_upload(work, device, COUNT_OF(tables), tables));
  TRY(program_run(
      work, device,
      &(struct program){.host = {run_block, &task, divide_up(task.items, BLOCK_ROWS),
                                 task.items * (int64_t)(sizeof(int32_t) + sizeof(int64_t))},
                        .gpu = {{KERNEL_JOIN}, &task, divide_up(task.items, BLOCK_THREADS)}}));
  return offsets
             ? program_download(work, device, &joining->report, task.report, sizeof *task.report)
             : program_download(work, device, joining->task.pieces, task.pieces, size);
}

static colxchg_status list_pieces(struct joining *joining) {
  struct work *work = joining->plan->work;
  int64_t count = 0;
  for (int64_t i = 0; i < joining->count; i++) count += joining->columns[i]->chunk_count;
  struct join_piece *piece = work_temporary(work, count, sizeof *piece);
  int64_t *end = work_temporary(work, count, sizeof *end);
  if (!piece || !end) return COLXCHG_OUT_OF_MEMORY;
  joining->report = (struct join_report){INT64_MAX, INT64_MAX, INT64_MAX};
  joining->task = (struct join_task){piece, end, count, .report = &joining->report};
  for (int64_t i = 0; i < joining->count; i++) {
    const colxchg_column *column = joining->columns[i];
    for (int64_t chunk = 0; chunk < column->chunk_count; chunk++) {
      const struct array *array = column->chunks[chunk];
      *end++ = i * joining->rows + column->ends[chunk];
      *piece++ = (struct join_piece){array_validity(column->type, array),
                                     array->buffer_count > 1 ? array->buffers[1] : NULL,
                                     array->offset,
                                     array->length,
                                     column->type->format.width,
                                     .refuses_nulls = !joining->plan->readings[i].has_fill};
    }
  }
  return COLXCHG_OK;
}

static colxchg_status refuse_offsets(const struct joining *joining, int64_t row) {
  return FAIL_AT(joining->plan->work->error, &joining->paths[row / joining->rows], COLXCHG_INVALID,
                 "from row %" PRId64 " on, its lists reach outside their values; fix the data at "
                 "its producer",
                 joining->plan->work->first_row + row % joining->rows);
}

static colxchg_status write_offsets(struct joining *joining, int64_t *offsets) {
  TRY(list_pieces(joining));
  TRY(run_step(joining, NULL));
  for (int64_t i = 0, index = 0, total = 0; i < joining->count; i++)
    for (int64_t chunk = 0; chunk < joining->columns[i]->chunk_count; chunk++, index++) {
      struct join_piece *piece = &joining->task.pieces[index];
      piece->first_item = total;
      if (piece->low < 0 || piece->low > piece->high ||
          piece->high > joining->columns[i]->chunks[chunk]->branches[0]->length ||
          (total += piece->high - piece->low) >= SIZE_LIMIT)
        return refuse_offsets(joining, joining->task.ends[index] - piece->rows);
    }
  TRY(run_step(joining, offsets));
  const int64_t null_row = joining->report.null_row;
  if (joining->report.bad_row != INT64_MAX) return refuse_offsets(joining, joining->report.bad_row);
  if (null_row == INT64_MAX) return COLXCHG_OK;
  return FAIL_AT(joining->plan->work->error, &joining->paths[null_row / joining->rows],
                 COLXCHG_HAS_NULLS, "row %" PRId64 " is null; give a fill",
                 joining->plan->work->first_row + null_row % joining->rows);
}

static colxchg_status plan_items(struct joining *joining) {
  struct matrix_plan *plan = joining->plan;
  struct work *work = plan->work;
  const struct join_piece *pieces = joining->task.pieces;
  int64_t *starts = NULL;
  TRY(matrix_plan_open(plan, 1, joining->task.piece_count, &starts));
  struct array **items = work_temporary(work, joining->task.piece_count, sizeof(struct array *));
  if (!items || !(plan->fields = work_temporary(work, joining->count, sizeof *plan->fields)))
    return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0, at = 0; i < joining->count; i++) {
    const colxchg_column *lists = joining->columns[i];
    const int64_t first = at;
    colxchg_column *column = NULL;
    for (; at < first + lists->chunk_count; at++) {
      const int64_t length = pieces[at].high - pieces[at].low;
      TRY(array_slice(work, lists->chunks[at - first]->branches[0], pieces[at].low, length,
                      &items[at]));
      starts[at + 1] = starts[at] + length;
    }
    struct path *path = &joining->paths[joining->count + i];
    *path = path_of_branch(&joining->paths[i], lists->type, 0);
    TRY(column_of_chunks(work, lists->type->children[0], lists->device, lists->chunk_count,
                         items + first, &column));
    TRY(reading_find_items(work, column, path, &plan->fields[i]));
    TRY(reading_plan_field(plan, (int32_t)i, first));
    if (plan->fields[i].places && joining->count > 1)
      return FAIL_AT(work->error, path, COLXCHG_UNSUPPORTED,
                     "the items are permuted tensors; give the column an output of its own");
  }
  plan->root = joining->paths;
  return matrix_plan_close(plan);
}

static colxchg_status check_items(const struct joining *joining, const int64_t *offsets) {
  const struct matrix_plan *plan = joining->plan;
  int64_t fault = 0, low = 0, high = joining->count * joining->rows - 1;
  TRY(matrix_find_fault(plan, &fault));
  if (fault == INT64_MAX) return COLXCHG_OK;
  const int64_t item = fault / LOSS_LIMIT / plan->task.column_count;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    int64_t end = 0;
    TRY(work_transfer_now(plan->work, plan->device, &end, offsets + middle + 1, sizeof end));
    if (end <= item)
      low = middle + 1;
    else
      high = middle;
  }
  /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a refused item lies in some row */
  return matrix_refuse_cell(plan, (int32_t)(low / joining->rows), low % joining->rows,
                            fault % LOSS_LIMIT);
}

static colxchg_status make_offsets(struct joining *joining, colxchg_column **out) {
  struct work *work = joining->plan->work;
  struct strided view = {.dtype = dtype_integer(8), .rank = 1, .element_size = 8};
  if (!multiply_within_limit(joining->count * view.element_size, joining->rows, view.shape))
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "%" PRId64 " columns of %" PRId64 " lists need 2^57 offsets or more; take a part",
                joining->count, joining->rows);
  view.shape[0] = joining->count * joining->rows + 1;
  TRY(tensor_allocate(work, &view, joining->plan->device, out));
  if (joining->rows == 0)
    return work_send(work, view.device, view.data, &(int64_t){0}, sizeof(int64_t));
  TRY(write_offsets(joining, (int64_t *)view.data));
  if (joining->report.hiding_row == INT64_MAX) return COLXCHG_OK;
  for (int64_t i = 0; i < joining->count; i++) TRY(lists_compact(work, &joining->columns[i]));
  return write_offsets(joining, (int64_t *)view.data);
}

colxchg_status lists_join(struct matrix_plan *plan, int64_t count, colxchg_column **columns,
                          colxchg_column **out) {
  struct work *work = plan->work;
  struct joining joining = {plan, count, columns[0]->length, columns,
                            work_temporary(work, 2 * count, sizeof(struct path))};
  if (!joining.paths) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < count; i++) {
    joining.paths[i] = path_of_root(columns[i]->type);
    TRY(lists_check_type(&joining.paths[i], columns[i]->type, work->error));
    if (columns[i]->type->format.layout == LAYOUT_LIST_VIEW) TRY(lists_compact(work, &columns[i]));
  }
  TRY(make_offsets(&joining, &out[1]));
  if (joining.rows) TRY(plan_items(&joining));
  struct strided view = {.dtype = plan->dtype,
                         .rank = 1 + plan->readings->rank,
                         .element_size = cell_size(plan->task.target),
                         .shape = {plan->task.end}};
  memcpy(view.shape + 1, plan->readings->shape, sizeof plan->readings->shape);
  TRY(tensor_allocate(work, &view, plan->device, &out[0]));
  if (view.count == 0) return COLXCHG_OK;
  view.rank = 2;
  view.shape[1] = plan->task.column_count;
  strided_make_dense(&view);
  TRY(matrix_run(plan, &view));
  return check_items(&joining, out[1]->view.data);
}
