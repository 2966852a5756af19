/* Lists as padded rows or as values with offsets, and padded rows as lists. */
#include "kernels/padded.h"

#include "column/move.h"
#include "column/stage.h"
#include "convert/extension_storage.h"
#include "convert/fill.h"
#include "convert/tensor_type.h"
#include "convert/to_arrow.h"
#include "convert/to_tensor.h"
#include "copy/copy.h"
#include "core/integer.h"
#include "core/options.h"
#include "core/threads.h"
#include "jit/kernel.h"

enum {
  BLOCK_BYTES = 256 << 10, /* that a host thread takes at once */
  GPU_LANES = 32           /* threads that gather one row */
};

struct padding {
  struct work *work;
  colxchg_device device;
  colxchg_dtype dtype;
  colxchg_column *lists;
  struct path path;
  struct padded_task task;
  struct padded_report report;
  int64_t block_items;
};

static void fill_cells(uint8_t *to, int64_t count, int32_t size, uint64_t fill) {
  if (fill == 0 || size == 1)
    memset(to, (int)(fill & UINT8_MAX), (size_t)(count * size));
  else
    for (int64_t i = 0; i < count; i++) integer_store(to + i * size, size, fill);
}

static void pad_row(const struct padded_task *task, int64_t row) {
  int64_t lead = 0;
  const struct padded_row found = padded_fit(task, row, true, &lead);
  const int32_t size = task->size;
  const int64_t padding = task->on_left ? 0 : found.length;
  uint8_t *to = task->padded + row * task->width * size, *mask = task->mask + row * task->width;
  if (found.validity || task->holds_bits) {
    for (int64_t i = 0; i < found.length; i++)
      mask[lead + i] = padded_put(task, &found, i, size, to + (lead + i) * size);
  } else if (found.length) {
    memcpy(to + lead * size, found.items + found.first * size, (size_t)(found.length * size));
    memset(mask + lead, 1, (size_t)found.length);
  }
  fill_cells(to + padding * size, task->width - found.length, size, task->fill);
  memset(mask + padding, 0, (size_t)(task->width - found.length));
}

static void run_block(void *context, int64_t block) {
  const struct padding *padding = context;
  const struct padded_task *task = &padding->task;
  const int64_t end = smaller((block + 1) * padding->block_items, task->items);
  for (int64_t item = block * padding->block_items; item < end; item++)
    if (task->step == PADDED_PAD)
      pad_row(task, item);
    else
      padded_item(task, item, task->size);
}

/* `count` rows or pieces, each of which moves about `bytes`. */
static colxchg_status run_step(struct padding *padding, int32_t step, int64_t count,
                               int64_t bytes) {
  struct padded_task *task = &padding->task;
  if (count == 0) return COLXCHG_OK;
  if (step == PADDED_MEASURE) {
    count = divide_up(count, PADDED_GROUP);
    bytes *= PADDED_GROUP;
  }
  task->step = step;
  task->items = count;
  task->lanes = device_is_cpu(padding->device) ? 1 : GPU_LANES;
  if (device_is_cpu(padding->device)) {
    padding->block_items = divide_up(BLOCK_BYTES, bytes);
    threads_run(divide_up(count, padding->block_items), count * bytes, run_block, padding);
    return COLXCHG_OK;
  }
  if (step == PADDED_GATHER) task->items *= GPU_LANES;
  if (step == PADDED_PAD)
    task->items = divide_up(count * task->width, padded_vector_cells(task->size) * PADDED_VECTORS);
  return kernel_launch(padding->work,
                       &(struct kernel_key){.family = KERNEL_PADDED, .word = task->size},
                       divide_up(task->items, BLOCK_THREADS), 0, (void *[]){task});
}

/* Host bytes, where the steps can reach them. */
static colxchg_status share(const struct padding *padding, void *data, int64_t size, char **out) {
  *out = data;
  return device_is_cpu(padding->device) ? COLXCHG_OK : work_upload(padding->work, data, size, out);
}

static colxchg_status check_report(struct padding *padding) {
  colxchg_error *error = padding->work->error;
  struct padded_report *report = &padding->report;
  if (padding->task.report != report)
    TRY(work_fetch(padding->work, padding->device, report, padding->task.report, sizeof *report));
  if (report->bad_row != INT64_MAX)
    return FAIL_AT(error, &padding->path, COLXCHG_INVALID,
                   "row %" PRId64 " reaches outside its values; mend the data at its producer",
                   report->bad_row);
  if (report->long_row != INT64_MAX)
    return FAIL_AT(error, &padding->path, COLXCHG_UNSUPPORTED,
                   "row %" PRId64 " is longer than the width %" PRId64
                   "; widen it, or ask to truncate",
                   report->long_row, padding->task.width);
  if (report->null_row != INT64_MAX)
    return FAIL_AT(error, &padding->path, COLXCHG_HAS_NULLS,
                   "row %" PRId64 " is null or holds a null; give a fill", report->null_row);
  return COLXCHG_OK;
}

static colxchg_status set_dtype(struct padding *padding, colxchg_dtype dtype, int64_t size) {
  padding->dtype = dtype;
  padding->task.size = (int32_t)size;
  if (size == 1 || size == 2 || size == 4 || size == 8) return COLXCHG_OK;
  return FAIL(padding->work->error, COLXCHG_UNSUPPORTED,
              "items of dtype %s cannot be padded; cast them to one of 1, 2, 4 or 8 bytes",
              dtype_label(dtype).text);
}

static colxchg_status describe_chunks(struct padding *padding) {
  const colxchg_column *lists = padding->lists;
  const struct type *type = lists->type;
  const int64_t count = lists->chunk_count, size = count * (int64_t)sizeof(struct padded_chunk);
  struct padded_chunk *chunks =
      work_temporary(padding->work, count, sizeof *chunks + sizeof(int64_t));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  int64_t *ends = (int64_t *)(chunks + count);
  for (int64_t i = 0, row = 0; i < count; i++) {
    const struct array *array = lists->chunks[i], *child = array->branches[0];
    padding->task.only = chunks[i] = (struct padded_chunk){
        .validity = array_validity(type, array),
        .offsets = array->buffers[1],
        .sizes = type->format.layout == LAYOUT_LIST_VIEW ? array->buffers[2] : NULL,
        .item_validity = array_validity(type->children[0], child),
        .items = child->buffers[1],
        .shift = array->offset - row,
        .item_first = child->offset,
        .item_count = child->length};
    ends[i] = row += array->length;
  }
  char *shared = NULL;
  if (count > 1) {
    TRY(share(padding, chunks, size + count * (int64_t)sizeof *ends, &shared));
    padding->task.chunks = (const struct padded_chunk *)shared;
    padding->task.ends = (const int64_t *)(shared + size);
  }
  padding->task.chunk_count = count;
  padding->report = (struct padded_report){0, INT64_MAX, INT64_MAX, INT64_MAX};
  TRY(share(padding, &padding->report, sizeof padding->report, &shared));
  padding->task.report = (struct padded_report *)shared;
  return COLXCHG_OK;
}

static colxchg_status open_lists(struct padding *padding, colxchg_column *lists) {
  struct work *work = padding->work;
  const struct type *type = lists->type;
  if (!type || (type->format.layout != LAYOUT_LIST && type->format.layout != LAYOUT_LIST_VIEW))
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "the column is of the %s type; pass a list, a large list or a list view",
                type ? layouts[type->format.layout].name : "tensor");
  struct tensor_type tensor;
  padding->path = path_of_root(type);
  if (storage_differs(type)) TRY(move_prepare(work, &lists, padding->device));
  TRY(storage_restore(work, &padding->path, &lists, &(bool){false}));
  type = lists->type;
  TRY(tensor_type_read(type, &tensor, work->error));
  if (tensor.depth != 1)
    return FAIL_AT(work->error, &padding->path, COLXCHG_UNSUPPORTED,
                   "its items are lists too; pass lists of numbers or bools");
  if (tensor.rank != 2)
    return FAIL_AT(work->error, &padding->path, COLXCHG_UNSUPPORTED,
                   "its extension makes each row a tensor of one shape; take its tensor form");
  TRY(set_dtype(padding, tensor.dtype, tensor.element_size));
  if (work->options.fill)
    TRY(fill_encode(work->options.fill, tensor.dtype, tensor.element_size,
                    (uint8_t *)&padding->task.fill, work->error));
  padding->task.rows = lists->length;
  padding->task.offset_width = (int32_t)type->format.width;
  padding->task.holds_bits = type->children[0]->format.layout == LAYOUT_BOOL;
  TRY(column_move(work, lists, padding->device, false, &padding->lists));
  TRY(work_bind(work, padding->device, padding->device));
  TRY(column_read(work, padding->lists));
  return describe_chunks(padding);
}

/* A vector of `rows`, or, with a width that is not negative, a matrix. */
static colxchg_status allocate(const struct padding *padding, colxchg_dtype dtype, int64_t rows,
                               int64_t width, colxchg_column **out) {
  struct strided view = {.dtype = dtype,
                         .rank = width < 0 ? 1 : 2,
                         .element_size = dtype.bits * dtype.lanes / 8,
                         .shape = {rows, width}};
  int64_t size = 0;
  if (dtype_equal(dtype, padding->dtype)) view.element_size = padding->task.size;
  if (!multiply_within_limit(rows, width < 0 ? 1 : width, &size) ||
      !multiply_within_limit(size, view.element_size, &size))
    return FAIL(padding->work->error, COLXCHG_UNSUPPORTED,
                "a result of shape %s is too large; take fewer rows, or a smaller width",
                shape_label(view.rank, view.shape).text);
  return tensor_allocate(padding->work, &view, padding->device, out);
}

static colxchg_status pad(struct padding *padding, colxchg_column *lists,
                          const colxchg_padded_options *choices, colxchg_column **out) {
  struct padded_task *task = &padding->task;
  TRY(work_may_copy(padding->work, COLXCHG_REASON_LAYOUT, "padded rows are a copy of their lists"));
  TRY(open_lists(padding, lists));
  task->on_left = choices->side == COLXCHG_SIDE_LEFT;
  task->keeps_end = choices->truncate == COLXCHG_SIDE_LEFT;
  task->truncates = choices->truncate != 0;
  task->width = choices->width;
  /* With no cell to write, only a measurement visits the rows. */
  if (task->width == 0) {
    TRY(run_step(padding, PADDED_MEASURE, task->rows, task->offset_width));
    TRY(check_report(padding));
    if (!choices->has_width) task->width = padding->report.longest;
    if (padding->report.longest > task->width && !task->truncates)
      return FAIL_AT(padding->work->error, &padding->path, COLXCHG_UNSUPPORTED,
                     "a row is longer than the width 0; widen it, or ask to truncate");
  }
  TRY(allocate(padding, padding->dtype, task->rows, task->width, &out[0]));
  TRY(allocate(padding, DTYPE_BOOL, task->rows, task->width, &out[1]));
  if (task->width == 0) return COLXCHG_OK;
  task->padded = out[0]->view.data;
  task->mask = out[1]->view.data;
  TRY(run_step(padding, PADDED_PAD, task->rows, task->width * (2 * task->size + 1)));
  /* A measured width fits every row, and their offsets are checked. */
  return choices->has_width ? check_report(padding) : COLXCHG_OK;
}

/* Runs a step that counts, and turns its counts into `count` + 1 offsets: in a new tensor, which
 * the task then uses, and in `on_host`. */
static colxchg_status count_offsets(struct padding *padding, int32_t step, int64_t count,
                                    int64_t **on_host, colxchg_column **out) {
  struct work *work = padding->work;
  const int64_t size = (int64_t)sizeof **on_host;
  const bool is_remote = !device_is_cpu(padding->device);
  TRY(allocate(padding, dtype_integer(size), count + 1, -1, out));
  int64_t *offsets = padding->task.offsets = (*out)->view.data, total = 0;
  TRY(run_step(padding, step, count, PADDED_PIECE));
  if (is_remote && !(offsets = work_temporary(work, count + 1, sizeof *offsets)))
    return COLXCHG_OUT_OF_MEMORY;
  if (is_remote)
    TRY(work_fetch(work, padding->device, offsets, padding->task.offsets, count * size));
  for (int64_t i = 0; i < count; i++) {
    const int64_t length = offsets[i];
    offsets[i] = total;
    total = smaller(total + length, SIZE_LIMIT);
  }
  offsets[count] = total;
  *on_host = offsets;
  return is_remote ? copy_plain(work, (*out)->view.data, padding->device, (char *)offsets,
                                DEVICE_CPU, (count + 1) * size)
                   : COLXCHG_OK;
}

static colxchg_status share_items(const struct padding *padding, int64_t total,
                                  colxchg_column **out) {
  struct work *work = padding->work;
  const struct padded_chunk *chunk = &padding->task.only;
  const int32_t width = padding->task.offset_width;
  struct array *items = NULL;
  int64_t first = 0;
  TRY(work_fetch(work, padding->device, &first, chunk->offsets + chunk->shift * width, width));
  TRY(array_slice(work, padding->lists->chunks[0]->branches[0], first, total, &items));
  TRY(column_of_chunks(work, padding->lists->type->children[0], padding->device, 1, &items, out));
  return column_to_tensor(work, *out, padding->device, out);
}

static colxchg_status flatten(struct padding *padding, colxchg_column *lists,
                              colxchg_column **out) {
  struct padded_task *task = &padding->task;
  int64_t *offsets = NULL;
  TRY(open_lists(padding, lists));
  task->refuses_nulls = !padding->work->options.fill;
  TRY(count_offsets(padding, PADDED_MEASURE, task->rows, &offsets, &out[1]));
  TRY(check_report(padding));
  const int64_t total = offsets[task->rows];
  if (total == 0) return allocate(padding, padding->dtype, 0, -1, &out[0]);
  if (task->chunk_count == 1 && !task->only.sizes && !task->only.validity &&
      !task->only.item_validity)
    return share_items(padding, total, &out[0]);
  TRY(work_may_copy(padding->work, COLXCHG_REASON_LAYOUT,
                    "the lists have chunks, views or nulls, so their items must be gathered"));
  TRY(allocate(padding, padding->dtype, total, -1, &out[0]));
  task->values = out[0]->view.data;
  TRY(run_step(padding, PADDED_GATHER, task->rows, divide_up(2 * total * task->size, task->rows)));
  return check_report(padding);
}

/* Pads with `choices`, and flattens without. */
static colxchg_status pad_or_flatten(struct work *work, colxchg_column *lists,
                                     colxchg_device target, void *choices, colxchg_column **out) {
  struct padding padding = {.work = work, .device = target};
  return choices ? pad(&padding, lists, choices, out) : flatten(&padding, lists, out);
}

static colxchg_status convert_lists(colxchg_column *lists, const colxchg_padded_options *choices,
                                    const colxchg_options *options, colxchg_column **out_values,
                                    colxchg_column **out_other, colxchg_error *error) {
  REQUIRE(error, lists);
  REQUIRE(error, out_values);
  struct work work;
  const struct stage stage = {pad_or_flatten, (void *)choices, 2};
  colxchg_column *made[2] = {NULL, NULL};
  TRY(work_begin(&work, options, error));
  const colxchg_status status =
      work_commit(&work, stage_to(&work, stage, lists, column_target(&work, lists), made));
  if (!status) {
    colxchg_column_retain(*out_values = made[0]);
    colxchg_column_retain(*out_other = made[1]);
  }
  return work_end(&work, status);
}

colxchg_status colxchg_to_padded(colxchg_column *lists, const colxchg_padded_options *padded,
                                 const colxchg_options *options, colxchg_column **out_values,
                                 colxchg_column **out_mask, colxchg_error *error) {
  REQUIRE(error, out_mask);
  colxchg_padded_options choices = {0};
  if (padded)
    TRY(options_copy(padded, sizeof choices, sizeof choices, "colxchg_padded_options", &choices,
                     error));
  if ((uint32_t)choices.side > COLXCHG_SIDE_LEFT || (uint32_t)choices.truncate > COLXCHG_SIDE_LEFT)
    return FAIL(error, COLXCHG_INVALID,
                "side is %d and truncate is %d; use 0 or a COLXCHG_SIDE_ value", choices.side,
                choices.truncate);
  if (choices.width < 0 || choices.width >= SIZE_LIMIT / BLOCK_ALIGNMENT ||
      (choices.width && !choices.has_width))
    return FAIL(error, COLXCHG_INVALID, "width is %" PRId64 "; %s", choices.width,
                choices.has_width ? "pass a number of items" : "set has_width too");
  return convert_lists(lists, &choices, options, out_values, out_mask, error);
}

colxchg_status colxchg_to_jagged(colxchg_column *lists, const colxchg_options *options,
                                 colxchg_column **out_values, colxchg_column **out_offsets,
                                 colxchg_error *error) {
  REQUIRE(error, out_offsets);
  return convert_lists(lists, NULL, options, out_values, out_offsets, error);
}

static colxchg_status read_dense(const struct padding *padding, colxchg_column **column,
                                 struct strided *view) {
  TRY(column_to_tensor(padding->work, *column, padding->device, column));
  column_strided(*column, view);
  if (!strided_is_dense(view)) TRY(tensor_copy(padding->work, *column, padding->device, column));
  return column_read(padding->work, *column);
}

static colxchg_status make_lists(struct work *work, const colxchg_column *offsets,
                                 colxchg_column *items, colxchg_column **out) {
  struct type *type = NULL;
  struct array *array = NULL;
  TRY(column_to_arrow(work, items, items->device, false, &items));
  TRY(type_rename(work, items->type, "item", ARROW_FLAG_NULLABLE, &type));
  struct type *const children[] = {type};
  TRY(type_new(work, (struct field){.format = "+L", .name = "", .flags = ARROW_FLAG_NULLABLE}, 1,
               children, NULL, &type));
  TRY(array_new(work, type, offsets->length - 1, layouts[LAYOUT_LIST].buffers, offsets->memory,
                &array));
  array->buffers[1] = offsets->view.data;
  array_set_branch(array, 0, items->chunks[0]);
  return column_of_chunks(work, type, items->device, 1, &array, out);
}

static colxchg_status unpad(struct work *work, colxchg_column *values, colxchg_device target,
                            void *context, colxchg_column **out) {
  colxchg_column *mask = context;
  struct padding padding = {.work = work, .device = target};
  struct strided view, kept;
  TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "lists are a copy of their padded rows"));
  TRY(read_dense(&padding, &values, &view));
  TRY(read_dense(&padding, &mask, &kept));
  if (view.rank != 2 || kept.rank != 2 || view.shape[0] != kept.shape[0] ||
      view.shape[1] != kept.shape[1] || !dtype_equal(kept.dtype, DTYPE_BOOL))
    return FAIL(work->error, COLXCHG_INVALID,
                "the values have the shape %s, and the mask is %s of shape %s; pass a matrix, and "
                "bools of its shape",
                shape_label(view.rank, view.shape).text, dtype_label(kept.dtype).text,
                shape_label(kept.rank, kept.shape).text);
  TRY(set_dtype(&padding, view.dtype, view.element_size));
  const int64_t rows = view.shape[0], pieces = divide_up(view.shape[1], PADDED_PIECE);
  colxchg_column *places = NULL, *items = NULL, *offsets = NULL;
  int64_t *starts = NULL;
  padding.task.width = view.shape[1];
  padding.task.padded = values->view.data;
  padding.task.mask = mask->view.data;
  TRY(count_offsets(&padding, PADDED_COUNT, rows * pieces, &starts, &places));
  TRY(allocate(&padding, view.dtype, starts[rows * pieces], -1, &items));
  padding.task.values = items->view.data;
  TRY(run_step(&padding, PADDED_COMPACT, rows * pieces, PADDED_PIECE * view.element_size));
  /* A row starts where its first piece does. */
  column_strided(places, &view);
  view.shape[0] = view.count = rows + 1;
  view.strides[0] = pieces;
  TRY(column_of_tensor(work, &view, places->memory, true, &offsets));
  if (pieces != 1) TRY(tensor_copy(work, offsets, padding.device, &offsets));
  return make_lists(work, offsets, items, out);
}

colxchg_status colxchg_from_padded(colxchg_column *values, colxchg_column *mask,
                                   const colxchg_options *options, colxchg_column **out,
                                   colxchg_error *error) {
  REQUIRE(error, values);
  REQUIRE(error, mask);
  REQUIRE(error, out);
  struct work work;
  colxchg_column *lists = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status =
      stage_to(&work, (struct stage){unpad, mask, 1}, values, column_target(&work, values), &lists);
  return column_deliver(&work, status, lists, out);
}
