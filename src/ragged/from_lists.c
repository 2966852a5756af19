/* Lists as padded rows or as values with offsets. */
#include "ragged/from_lists.h"

#include "column/slice.h"
#include "convert/extension_storage.h"
#include "convert/to_tensor.h"
#include "copy/copy.h"
#include "core/integer.h"
#include "core/options.h"
#include "move/operation.h"
#include "ragged/lists.h"

struct request {
  colxchg_padded_options choices;
  bool pads;
  int64_t count;                  /* of fields */
  struct list_output *outputs;    /* for each, and then the mask or the offsets */
  const struct matrix_plan *like; /* of an encoder, or NULL */
  struct lists lists;
};

static bool overlaps_input(const struct request *request, const struct strided *view) {
  const colxchg_column *column = request->lists.column, *items = request->lists.items;
  for (int64_t i = 0; i < column->chunk_count; i++)
    if (matrix_overlaps_node(view, column->type, column->chunks[i]) ||
        matrix_overlaps_node(view, items->type, items->chunks[i]))
      return true;
  for (int64_t i = 0; i < request->count; i++)
    if (matrix_overlaps_table(&request->outputs[i].plan, view)) return true;
  return false;
}

/* Gives an output its memory. Its first `rank` extents are `leading`, and the rest are its item's.
 */
static colxchg_status place_output(const struct request *request, struct list_output *output,
                                   int rank, const int64_t *leading) {
  const struct padding *padding = &request->lists.padding;
  struct work *work = padding->work;
  struct strided view = {.dtype = output->plan.dtype,
                         .rank = rank + output->item->rank,
                         .element_size = cell_size(output->plan.task.target)},
                 into;
  for (int axis = 0; axis < view.rank; axis++)
    view.shape[axis] = axis < rank ? leading[axis] : output->item->shape[axis - rank];
  if (!output->into) return padding_allocate(padding, &view, &output->made);
  if (!request->pads && output->into->length > view.shape[0])
    TRY(column_slice(work, output->into, 0, view.shape[0], &output->into));
  column_strided(output->into, &into);
  const colxchg_status status = copy_check(&into, &view, work->error);
  if (status) error_prefix(work->error, "the destination does not suit the result");
  TRY(status);
  if (!device_equal(into.device, padding->device) || !strided_is_dense(&into) ||
      (uintptr_t)into.data % sizeof(bytes16) || (into.count && overlaps_input(request, &into)))
    return padding_allocate(padding, &view, &output->made);
  output->made = output->into;
  return work_write(work, output->into->memory, padding->device);
}

/* Copies an output that could not be written in place. */
static colxchg_status deliver_output(struct work *work, struct list_output *output) {
  struct strided to, from;
  if (!output->into || output->made == output->into) return COLXCHG_OK;
  column_strided(output->into, &to);
  column_strided(output->made, &from);
  output->made = output->into;
  TRY(copy_bind(work, to.device, from.device));
  TRY(work_write(work, output->into->memory, device_for_copies(to.device)));
  return copy_views(work, &to, &from);
}

static colxchg_status choose_width(struct request *request) {
  const colxchg_padded_options *choices = &request->choices;
  struct lists *lists = &request->lists;
  struct padded_task *task = &lists->padding.task;
  bool is_given = choices->has_width;
  task->width = choices->width;
  for (int64_t i = 0;
       i <= request->count && !is_given && !choices->max_width && choices->multiple_of <= 1; i++) {
    const colxchg_column *into = request->outputs[i].into;
    if ((is_given = into && into->view.ndim >= 2)) task->width = into->view.shape[1];
  }
  /* With no cell to write, only a measurement visits the rows. */
  if (is_given && task->width) return COLXCHG_OK;
  /* Fixed-size lists need no buffer, so they can have more rows than could be visited. */
  if ((lists->is_measured = task->offset_width != 0)) {
    TRY(padding_run_step(&lists->padding, PADDED_MEASURE, task->rows, sizeof(int64_t)));
    TRY(lists_check(lists, NULL));
  } else if (task->rows) {
    lists->report.longest = task->list_size / task->entries;
  }
  if (!is_given) task->width = round_up(lists->report.longest, larger(choices->multiple_of, 1));
  if (choices->max_width) task->width = smaller(task->width, choices->max_width);
  if (task->width || !lists->report.longest || task->truncates) return COLXCHG_OK;
  return FAIL_AT(lists->padding.work->error, &lists->path, COLXCHG_UNSUPPORTED,
                 "a row is longer than the width 0; widen it, or ask to truncate");
}

/* On a GPU, a launch for the mask alone would find every row again. */
static bool first_field_writes_mask(const struct request *request) {
  const struct padding *padding = &request->lists.padding;
  const struct list_output *mask = &request->outputs[request->count];
  const int32_t target = mask->plan.task.target;
  return !device_is_cpu(padding->device) && padding->task.chunk_count == 1 &&
         !padding->task.only.item_validity && request->outputs->item->lanes == 1 &&
         !mask->plan.sources &&
         (target == CELL_BOOL || target == CELL_UINT8 || target == CELL_INT8);
}

static colxchg_status pad(struct request *request) {
  const colxchg_padded_options *choices = &request->choices;
  struct lists *lists = &request->lists;
  struct padded_task *task = &lists->padding.task;
  struct list_output *mask = &request->outputs[request->count];
  colxchg_dtype dtype = choices->mask_dtype;
  if (!dtype.bits) dtype = choices->mask_into ? choices->mask_into->view.dtype : DTYPE_BOOL;
  TRY(lists_plan_mask(lists, dtype, choices->fields, request->outputs, mask));
  mask->into = choices->mask_into;
  task->on_left = choices->side == COLXCHG_SIDE_LEFT;
  task->keeps_end = choices->truncate == COLXCHG_SIDE_LEFT;
  task->truncates = choices->truncate != 0;
  TRY(choose_width(request));
  for (struct list_output *output = request->outputs; output <= mask; output++)
    TRY(place_output(request, output, 2, (const int64_t[]){task->rows, task->width}));
  /* A measured width fits every row unless it was capped, and their offsets are checked. */
  const bool fits = lists->is_measured && (task->truncates || lists->report.longest <= task->width);
  const bool is_fused = first_field_writes_mask(request);
  for (struct list_output *output = request->outputs; output <= mask; output++) {
    if (!output->made->view.data) continue;
    TRY(lists_aim(lists, output));
    task->padded = output->made->view.data;
    task->byte_mask = is_fused && output == request->outputs ? mask->made->view.data : NULL;
    if (output != mask || !is_fused)
      TRY(padding_run_step(&lists->padding, PADDED_PAD, task->rows,
                           2 * task->width * task->lanes * cell_size(task->target)));
    if (output->plan.may_fault || (output == mask && !fits)) TRY(lists_check(lists, output));
  }
  return COLXCHG_OK;
}

static bool can_share(const struct lists *lists, const struct list_output *output) {
  const struct padded_task *task = &lists->padding.task;
  const struct matrix_source *source = output->plan.sources;
  return output->keeps_dtype && !output->into && !lists->row.rank && task->chunk_count == 1 &&
         !task->only.sizes && !task->only.validity && !task->only.item_validity &&
         !source->validity && !source->levels;
}

static colxchg_status share_items(const struct lists *lists, int64_t total,
                                  struct list_output *output) {
  const struct padding *padding = &lists->padding;
  const struct padded_chunk *chunk = &padding->task.only;
  const int32_t width = padding->task.offset_width;
  int64_t first = chunk->shift * padding->task.list_size;
  if (chunk->offsets)
    TRY(work_transfer_now(padding->work, padding->device, &first,
                          chunk->offsets + chunk->shift * width, width));
  TRY(column_slice(padding->work, output->plan.fields->whole, first - chunk->low, total,
                   &output->made));
  return column_to_tensor(padding->work, output->made, padding->device, MAY_SHARE, &output->made);
}

static colxchg_status flatten(struct request *request) {
  struct lists *lists = &request->lists;
  struct padding *padding = &lists->padding;
  struct padded_task *task = &padding->task;
  struct list_output *offsets = &request->outputs[request->count];
  int64_t total = 0;
  TRY(padding_count_offsets(padding, PADDED_MEASURE, task->rows, &total, &offsets->made));
  TRY(lists_check(lists, NULL));
  for (struct list_output *output = request->outputs; output < offsets; output++) {
    if (total && can_share(lists, output)) {
      TRY(share_items(lists, total, output));
      continue;
    }
    if (total)
      TRY(work_may_copy(padding->work, COLXCHG_REASON_LAYOUT,
                        "the lists have chunks, views or nulls, or their items are converted, so "
                        "they must be gathered"));
    TRY(place_output(request, output, 1, &total));
    if (!output->made->view.data) continue;
    TRY(lists_aim(lists, output));
    task->values = output->made->view.data;
    TRY(padding_run_step(padding, PADDED_GATHER, task->rows,
                         divide_up(2 * total * task->lanes * cell_size(task->target), task->rows)));
    TRY(lists_check(lists, output));
  }
  return COLXCHG_OK;
}

static colxchg_status pad_or_flatten(struct work *work, colxchg_column *column,
                                     struct destination destination, void *context,
                                     colxchg_column **out) {
  static const colxchg_list_field whole = {0};
  struct request *request = context;
  struct lists *lists = &request->lists;
  colxchg_padded_options *choices = &request->choices;
  lists->padding = (struct padding){work, destination.device};
  if (request->pads)
    TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "padded rows are a copy of their lists"));
  TRY(lists_open(lists, column, request->pads ? MAY_SHARE : destination.intent));
  if (!choices->field_count && !request->like && matrix_is_table(lists->items))
    return FAIL_AT(work->error, &lists->path, COLXCHG_UNSUPPORTED,
                   "its items are structs, which have no tensor form; list the fields to take");
  if (!choices->field_count) choices->fields = &whole;
  for (int64_t i = 0; i < request->count; i++)
    lists->padding.task.refuses_nulls |=
        !request->pads && !work->options.fill && !choices->fields[i].fill;
  if (request->like) lists->padding.task.refuses_nulls = !request->like->readings->has_fill;
  for (int64_t i = 0; i < request->count; i++)
    TRY(request->like ? lists_plan_reading(lists, request->like, request->outputs)
                      : lists_plan_field(lists, &choices->fields[i], &request->outputs[i]));
  TRY((request->pads ? pad : flatten)(request));
  for (int64_t i = 0; i <= request->count; i++) {
    TRY(deliver_output(work, &request->outputs[i]));
    out[i] = request->outputs[i].made;
  }
  return COLXCHG_OK;
}

colxchg_status lists_pad(const struct matrix_plan *like, colxchg_column *column,
                         const colxchg_padded_options *choices, colxchg_column **out) {
  struct list_output outputs[2] = {0};
  struct request request = {*choices, true, 1, outputs, like};
  return pad_or_flatten(like->work, column, (struct destination){like->device}, &request, out);
}

static enum reads lists_reads(struct work *work, const colxchg_column *column, enum intent intent,
                              const void *context) {
  (void)intent;
  const struct type *type = column->type;
  const bool has_lists =
      type && (layouts[type->format.layout].children == 1 || storage_has_row_shapes(type));
  return !has_lists || (((const struct request *)context)->pads && work_refuses_copies(work))
             ? READS_NOTHING
             : READS_ROWS;
}

/* The destinations decide the device. */
static colxchg_status find_device(const colxchg_padded_options *choices, colxchg_device named,
                                  colxchg_device *out, colxchg_error *error) {
  for (int64_t i = 0; i <= choices->field_count; i++) {
    const colxchg_column *into =
        i < choices->field_count ? choices->fields[i].into : choices->mask_into;
    if (!into) continue;
    if (into->read_only)
      return FAIL(error, COLXCHG_UNSUPPORTED,
                  "the destination is read-only; pass a writable tensor");
    if (named.type && !device_equal(named, into->device))
      return FAIL(error, COLXCHG_INVALID, "a destination is on %s, not on %s; keep to one device",
                  device_label(into->device).text, device_label(named).text);
    *out = named = into->device;
  }
  return COLXCHG_OK;
}

static colxchg_status run(struct work *work, colxchg_column *column, struct request *request,
                          colxchg_column **made) {
  const struct operation operation = {pad_or_flatten, lists_reads, request,
                                      (int)request->count + 1};
  struct destination destination = requested_destination(work, column);
  colxchg_device into = {0};
  TRY(find_device(&request->choices, work->options.device, &into, work->error));
  if (into.type) destination.device = device_needs_host(into) ? DEVICE_CPU : into;
  TRY(operation_run(work, operation, column, destination, made));
  for (int64_t i = 0; into.type && i <= request->count; i++)
    if (!request->outputs[i].into) TRY(column_move(work, made[i], into, MAY_SHARE, &made[i]));
  return COLXCHG_OK;
}

static colxchg_status convert_lists(colxchg_column *column, const colxchg_padded_options *choices,
                                    bool pads, const colxchg_options *options,
                                    colxchg_column **out_values, colxchg_column **out_other,
                                    colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out_values);
  if (choices->field_count < 0 || choices->field_count > COLXCHG_MAX_FIELDS ||
      (choices->field_count && !choices->fields))
    return FAIL(error, COLXCHG_INVALID,
                "field_count is %" PRId64 "; pass that many fields, at most %d",
                choices->field_count, COLXCHG_MAX_FIELDS);
  struct work work;
  struct request request = {*choices, pads, larger(choices->field_count, 1)};
  TRY(work_begin(&work, options, error));
  request.outputs =
      work_temporary(&work, request.count + 1, sizeof *request.outputs + sizeof(colxchg_column *));
  if (!request.outputs) return work_end(&work, COLXCHG_OUT_OF_MEMORY);
  colxchg_column **made = (colxchg_column **)(request.outputs + request.count + 1);
  const colxchg_status status = work_commit(&work, run(&work, column, &request, made));
  for (int64_t i = 0; !status && i < request.count; i++)
    colxchg_column_retain(out_values[i] = made[i]);
  if (!status) colxchg_column_retain(*out_other = made[request.count]);
  return work_end(&work, status);
}

static colxchg_status check_width(const char *name, int64_t width, colxchg_error *error) {
  if (width >= 0 && width < SIZE_LIMIT / BLOCK_ALIGNMENT) return COLXCHG_OK;
  return FAIL(error, COLXCHG_INVALID, "%s is %" PRId64 "; it must be at least 0, and under 2^54",
              name, width);
}

colxchg_status padded_read_options(const colxchg_padded_options *padded,
                                   colxchg_padded_options *out, colxchg_error *error) {
  *out = (colxchg_padded_options){0};
  if (padded)
    TRY(options_copy(padded, PADDED_OPTIONS_FIRST_SIZE, sizeof *out, "colxchg_padded_options", out,
                     error));
  if ((uint32_t)out->side > COLXCHG_SIDE_LEFT || (uint32_t)out->truncate > COLXCHG_SIDE_LEFT)
    return FAIL(error, COLXCHG_INVALID,
                "side is %d and truncate is %d; use 0 or a COLXCHG_SIDE_ value", out->side,
                out->truncate);
  if (out->reserved)
    return FAIL(error, COLXCHG_UNSUPPORTED, "reserved is set; zero it, or upgrade the library");
  TRY(check_width("width", out->width, error));
  TRY(check_width("max_width", out->max_width, error));
  TRY(check_width("multiple_of", out->multiple_of, error));
  if (out->width && !out->has_width)
    return FAIL(error, COLXCHG_INVALID, "width is %" PRId64 "; set has_width too", out->width);
  if (out->has_width && (out->max_width || out->multiple_of > 1))
    return FAIL(error, COLXCHG_INVALID,
                "the width is given; pass no max_width or multiple_of with it");
  return COLXCHG_OK;
}

colxchg_status colxchg_to_padded(colxchg_column *lists, const colxchg_padded_options *padded,
                                 const colxchg_options *options, colxchg_column **out_values,
                                 colxchg_column **out_mask, colxchg_error *error) {
  REQUIRE(error, out_mask);
  colxchg_padded_options choices;
  TRY(padded_read_options(padded, &choices, error));
  return convert_lists(lists, &choices, true, options, out_values, out_mask, error);
}

colxchg_status colxchg_to_jagged(colxchg_column *lists, const colxchg_options *options,
                                 colxchg_column **out_values, colxchg_column **out_offsets,
                                 colxchg_error *error) {
  return colxchg_to_jagged_fields(lists, 0, NULL, options, out_values, out_offsets, error);
}

colxchg_status colxchg_to_jagged_fields(colxchg_column *lists, int64_t field_count,
                                        const colxchg_list_field *fields,
                                        const colxchg_options *options, colxchg_column **out_values,
                                        colxchg_column **out_offsets, colxchg_error *error) {
  REQUIRE(error, out_offsets);
  return convert_lists(lists,
                       &(colxchg_padded_options){.field_count = field_count, .fields = fields},
                       false, options, out_values, out_offsets, error);
}
