/* Finds the rows of lists and the cells of their items. */
#include "ragged/lists.h"

#include "check/check.h"
#include "convert/extension_storage.h"
#include "core/integer.h"
#include "matrix/reading.h"
#include "move/gather.h"
#include "type/tensor_type.h"

/* Rows that differ in their first axis are lists of items with the other axes. */
static colxchg_status open_tensors(struct lists *lists, colxchg_column **column) {
  struct work *work = lists->padding.work;
  struct row_shape row;
  int64_t shape[COLXCHG_MAX_RANK], strides[COLXCHG_MAX_RANK], dense[COLXCHG_MAX_RANK];
  const struct type *type = (*column)->type;
  TRY(storage_read_shapes(work, &lists->path, 1, column, &row));
  extension_fill_uniform_shape(type, &row);
  if (row.rank == 0 || row.permutation[0] != 0)
    return FAIL_AT(work->error, &lists->path, COLXCHG_UNSUPPORTED,
                   "its tensors have no axis, or their first is not the outermost in memory; take "
                   "its children");
  for (int64_t axis = row.rank - 1, stride = 1; axis > 0; axis--) {
    dense[axis] = stride;
    stride = smaller(stride * smaller(row.extents[axis], INT32_MAX), INT32_MAX);
  }
  for (int axis = 1; axis < row.rank; axis++) {
    shape[axis - 1] = row.extents[row.permutation[axis]];
    strides[axis - 1] = dense[row.permutation[axis]];
  }
  TRY(matrix_place_lanes(work, row.rank - 1, shape, strides, &lists->row));
  if (lists->row.lanes == 0 || (*column)->type->children[0]->child_count)
    return FAIL_AT(work->error, &lists->path, COLXCHG_UNSUPPORTED,
                   "its tensors have an axis that is empty or that no row shows, or elements that "
                   "are not numbers; declare a uniform_shape, or take its children");
  lists->padding.task.entries = lists->row.lanes;
  return COLXCHG_OK;
}

colxchg_status lists_check_type(const struct path *path, const struct type *type,
                                colxchg_error *error) {
  struct row_shape row = {0};
  if (!type || layouts[type->format.layout].children != 1)
    return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                   "the column is of the %s type; pass a list, a large list or a list view",
                   type ? layouts[type->format.layout].name : "tensor");
  if (extension_kind_of(type) == EXTENSION_FLAT_TENSOR)
    TRY(path_blame(path, extension_shape(type, &row, error), error));
  if (row.rank <= 1) return COLXCHG_OK;
  return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                 "its extension makes each row a tensor of one shape; take its tensor form");
}

/* Planning nested items reads them, so they are first cut to what the rows reach. */
static colxchg_status cut_items(struct lists *lists, struct array **items,
                                struct padded_chunk *chunks) {
  struct work *work = lists->padding.work;
  const colxchg_column *column = lists->column;
  struct scanner *scanner = NULL;
  TRY(scanner_new(work, column->device, &scanner));
  /* Until the scan has run, `low` holds its ticket. */
  for (int64_t i = 0; i < column->chunk_count; i++)
    TRY(check_reach(scanner, column->type, column->chunks[i], 0, column->chunks[i]->length,
                    &chunks[i].low));
  TRY(scanner_run(scanner));
  for (int64_t i = 0; i < column->chunk_count; i++) {
    const struct array *array = column->chunks[i];
    const int64_t size = lists->padding.task.list_size;
    struct scan_result reach = {.low = array->offset * size,
                                .high = (array->offset + array->length) * size};
    TRY(check_verdict(scanner, chunks[i].low, &lists->path, column->ends[i] - array->length));
    if (chunks[i].low != NO_TICKET) reach = *scanner_result(scanner, chunks[i].low);
    if (reach.low >= reach.high) reach.low = reach.high = 0;
    chunks[i].low = reach.low;
    TRY(array_slice(work, items[i], reach.low, reach.high - reach.low, &items[i]));
  }
  return COLXCHG_OK;
}

static bool has_open_lists(const struct type *type) {
  for (int64_t i = 0; i < type->child_count; i++)
    if (has_open_lists(type->children[i])) return true;
  return type_is_list(type) && type->format.layout != LAYOUT_FIXED_LIST;
}

/* Inner lists are measured, so those that views skip or null rows hide are first left out. */
static colxchg_status drop_unreached(const struct lists *lists, colxchg_column **column) {
  struct work *work = lists->padding.work;
  const colxchg_column *old = *column;
  const struct type *type = old->type;
  if (type->format.layout == LAYOUT_FIXED_LIST || !has_open_lists(type->children[0]))
    return COLXCHG_OK;
  struct array **chunks = work_temporary(work, old->chunk_count, sizeof(struct array *));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < old->chunk_count; i++) {
    chunks[i] = old->chunks[i];
    if (type->format.layout == LAYOUT_LIST_VIEW || array_validity(type, chunks[i]))
      TRY(gather_rows(work,
                      &(struct gathering){type, NULL, &lists->path, old->device, old->device, 1,
                                          &old->chunks[i], .picks = {chunks[i]->length, .step = 1}},
                      &chunks[i]));
  }
  return column_of_chunks(work, old->type, old->device, old->chunk_count, chunks, column);
}

static colxchg_status describe_chunks(struct lists *lists) {
  struct work *work = lists->padding.work;
  struct padded_task *task = &lists->padding.task;
  const colxchg_column *column = lists->column;
  const struct type *type = column->type;
  const int64_t count = column->chunk_count;
  struct padded_chunk *chunks =
      work_temporary(work, count, sizeof *chunks + sizeof(struct array *));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  struct array **items = (struct array **)(chunks + count);
  for (int64_t i = 0; i < count; i++) items[i] = column->chunks[i]->branches[0];
  if (type->children[0]->child_count || storage_differs(type->children[0]))
    TRY(cut_items(lists, items, chunks));
  for (int64_t i = 0; i < count; i++) {
    const struct array *array = column->chunks[i];
    task->only = chunks[i] = (struct padded_chunk){
        .validity = array_validity(type, array),
        .offsets = array->buffer_count > 1 ? array->buffers[1] : NULL,
        .sizes = array->buffer_count > 2 ? array->buffers[2] : NULL,
        .item_validity = lists->row.rank ? NULL : array_validity(type->children[0], items[i]),
        .shift = array->offset + array->length - column->ends[i],
        .low = chunks[i].low,
        .item_first = items[i]->offset,
        .item_count = items[i]->length};
  }
  task->chunk_count = count;
  task->chunks = count > 1 ? chunks : NULL;
  task->ends = count > 1 ? column->ends : NULL;
  task->report = &lists->report;
  lists->report = (struct padded_report){0, INT64_MAX, INT64_MAX, INT64_MAX};
  const struct program_table tables[] = {{&task->chunks, count * (int64_t)sizeof *chunks},
                                         {&task->ends, count * (int64_t)sizeof *column->ends},
                                         {&task->report, sizeof lists->report}};
  TRY(program_upload(work, column->device, COUNT_OF(tables), tables));
  return column_of_chunks(work, type->children[0], column->device, count, items, &lists->items);
}

colxchg_status lists_open(struct lists *lists, colxchg_column *column, enum intent intent) {
  struct padding *padding = &lists->padding;
  struct work *work = padding->work;
  const bool holds_tensors = column->type && storage_has_row_shapes(column->type);
  if (column->type) lists->path = path_of_root(column->type);
  if (!holds_tensors) TRY(lists_check_type(&lists->path, column->type, work->error));
  TRY(column_move(work, column, padding->device, intent, &column));
  TRY(work_bind(work, padding->device, padding->device));
  TRY(column_read(work, column));
  padding->task.entries = 1;
  if (holds_tensors) TRY(open_tensors(lists, &column));
  TRY(drop_unreached(lists, &column));
  const struct type *type = column->type;
  lists->column = column;
  lists->item_path = path_of_branch(&lists->path, type, 0);
  lists->has_flat_items = !lists->row.rank && !type->children[0]->child_count;
  padding->task.rows = column->length;
  if (type->format.layout == LAYOUT_FIXED_LIST)
    padding->task.list_size = type->format.width;
  else
    padding->task.offset_width = (int32_t)type->format.width;
  return describe_chunks(lists);
}

/* The type of the numbers that a field holds, beneath any lists. */
static const struct type *numbers_of(const struct type *type) {
  if (storage_has_row_shapes(type) && type->child_count) type = type->children[0];
  while (type_is_list(type)) type = type->children[0];
  return type;
}

/* The dtype in which a field's values can keep their bytes; zero if there is none. */
static colxchg_dtype own_dtype(const struct type *type, int64_t *out_size) {
  struct tensor_type tensor;
  colxchg_dtype dtype = {0};
  if (extension_kind_of(type) == EXTENSION_DTYPE)
    return extension_dtype(type, &dtype, out_size, NULL) ? (colxchg_dtype){0} : dtype;
  if (type_is_list(type) || tensor_type_read(type, &tensor, NULL)) return dtype;
  *out_size = tensor.element_size;
  return tensor.dtype;
}

static colxchg_status choose_dtype(const colxchg_list_field *field, const struct type *leaf,
                                   struct list_output *out) {
  struct matrix_plan *plan = &out->plan;
  const colxchg_scalar *fill = field->fill ? field->fill : plan->work->options.fill;
  const struct type *values = leaf->dictionary ? leaf->dictionary : leaf;
  int64_t size = 0;
  const colxchg_dtype own = field->categories ? (colxchg_dtype){0} : own_dtype(values, &size);
  const bool is_real = !field->categories &&
                       (values->format.is_decimal || (values->format.layout == LAYOUT_NULL &&
                                                      fill && fill->kind == COLXCHG_SCALAR_FLOAT));
  plan->dtype = field->dtype;
  if (!plan->dtype.bits && field->into) plan->dtype = field->into->view.dtype;
  if (!plan->dtype.bits) plan->dtype = own;
  if (!plan->dtype.bits)
    plan->dtype = (colxchg_dtype){is_real ? COLXCHG_DTYPE_FLOAT : COLXCHG_DTYPE_INT, 64, 1};
  out->keeps_dtype = dtype_equal(plan->dtype, own) && !leaf->dictionary;
  plan->is_raw = dtype_equal(plan->dtype, own) && !dtype_equal(own, DTYPE_BOOL);
  if (plan->is_raw ? (plan->task.target = padding_raw_kind(size)) >= 0
                   : cell_kind_of(plan->dtype, &plan->task.target))
    return COLXCHG_OK;
  return FAIL(plan->work->error, COLXCHG_UNSUPPORTED,
              plan->is_raw
                  ? "items of dtype %s cannot be padded; cast them to one of 1, 2, 4 or 8 bytes"
                  : "items cannot be converted to %s; choose an integer, a float, bfloat16 or bool",
              dtype_label(plan->dtype).text);
}

static void line_up_items(const struct lists *lists, struct matrix_plan *plan) {
  for (int64_t i = 0; i < lists->items->chunk_count; i++) {
    struct matrix_source *source = &plan->sources[i];
    /* An item's cells follow each other. */
    if (!source->levels) source->step = 1;
    if (lists->has_flat_items && !lists->padding.task.refuses_nulls)
      source->refused &= (uint8_t)~LOSS_NULL;
  }
}

colxchg_status lists_plan_reading(struct lists *lists, const struct matrix_plan *like,
                                  struct list_output *out) {
  struct work *work = like->work;
  struct matrix_plan *plan = &out->plan;
  *out = (struct list_output){*like};
  plan->root = &lists->item_path;
  plan->may_fault = lists->padding.task.refuses_nulls;
  if (lists->row.rank) {
    /* The elements of tensors are single numbers. */
    struct matrix_reading *element = work_temporary(work, 1, sizeof *element);
    if (!element) return COLXCHG_OUT_OF_MEMORY;
    TRY(reading_check_shape(like->readings, &lists->row, &lists->path, work->error));
    *element = *like->readings;
    element->rank = 0;
    plan->readings = element;
  }
  TRY(matrix_plan_open(plan, 1, lists->items->chunk_count, &(int64_t *){NULL}));
  TRY(reading_find_items(work, lists->items, plan->root, plan->fields));
  TRY(reading_plan_field(plan, 0, 0));
  out->item = lists->row.rank ? &lists->row : plan->fields;
  line_up_items(lists, plan);
  return COLXCHG_OK;
}

static colxchg_status plan_items(struct lists *lists, const colxchg_list_field *field,
                                 struct list_output *out) {
  const colxchg_matrix_field column = {field->index, field->fill, field->categories};
  struct matrix_plan *plan = &out->plan;
  TRY(matrix_plan_table(plan, lists->items,
                        &(colxchg_matrix_options){.field_count = 1, .fields = &column}));
  out->item = lists->row.rank ? &lists->row : plan->fields;
  /* Without an item to measure, the destination gives their shape. */
  const colxchg_view *into = field->into ? &field->into->view : NULL;
  if (into && !lists->row.rank && lists->items->length == 0 && plan->fields->lanes == 0 &&
      into->ndim > plan->fields->rank) {
    struct strided item = {.rank = plan->fields->rank};
    memcpy(item.shape, into->shape + into->ndim - item.rank, (size_t)item.rank * sizeof(int64_t));
    strided_make_dense(&item);
    TRY(matrix_place_lanes(plan->work, item.rank, item.shape, item.strides, plan->fields));
  }
  if (out->item->lanes > MATRIX_MOST_COLUMNS || out->item->rank > COLXCHG_MAX_RANK - 2)
    return FAIL_AT(
        plan->work->error, &plan->fields->path, COLXCHG_UNSUPPORTED,
        "an item has too many elements or axes; reshape it to under 2^30, in %d axes at most",
        COLXCHG_MAX_RANK - 2);
  line_up_items(lists, plan);
  return COLXCHG_OK;
}

colxchg_status lists_plan_field(struct lists *lists, const colxchg_list_field *field,
                                struct list_output *out) {
  struct work *work = lists->padding.work;
  const struct type *items = lists->items->type;
  const int64_t count = matrix_is_table(lists->items) ? items->child_count : 1;
  if (field->reserved || field->allow >= 2 * COLXCHG_ALLOW_ROUND)
    return FAIL(
        work->error, COLXCHG_UNSUPPORTED,
        "a field sets `reserved`, or an unknown flag of `allow`; zero it, or upgrade the library");
  if (field->index < 0 || field->index >= count)
    return FAIL(work->error, COLXCHG_INVALID,
                "the index %" PRId64 " is no field; the items have %" PRId64, field->index, count);
  *out = (struct list_output){{work, lists->padding.device, .allow = field->allow & MATRIX_ALLOWS,
                               .root = &lists->item_path},
                              .into = field->into};
  TRY(choose_dtype(
      field, numbers_of(matrix_is_table(lists->items) ? items->children[field->index] : items),
      out));
  return plan_items(lists, field, out);
}

/* Null items have no shape but the learnt one, and the mask has a cell for each. */
static colxchg_status plan_mask_reading(struct lists *lists, struct matrix_plan *like,
                                        struct list_output *out) {
  struct matrix_reading *scalar = work_temporary(like->work, 1, sizeof *scalar);
  if (!scalar) return COLXCHG_OUT_OF_MEMORY;
  scalar->nan_is_null = like->readings->nan_is_null;
  like->readings = scalar;
  return lists_plan_reading(lists, like, out);
}

colxchg_status lists_plan_mask(struct lists *lists, colxchg_dtype dtype,
                               const colxchg_list_field *first, const struct list_output *values,
                               struct list_output *out) {
  static const struct matrix_field scalar = {.lanes = 1};
  struct work *work = lists->padding.work;
  const struct type *items = lists->items->type;
  struct matrix_plan *plan = &out->plan;
  *out = (struct list_output){{work, lists->padding.device, dtype, first->allow & MATRIX_ALLOWS,
                               .is_mask = true, .root = &lists->item_path},
                              &scalar};
  if (!cell_kind_of(dtype, &plan->task.target))
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "a mask cannot have the dtype %s; choose bool, an integer or a float",
                dtype_label(dtype).text);
  /* Only these have nulls that their bitmap does not show. */
  const bool hides_nulls =
      lists->has_flat_items && (items->dictionary || items->format.layout == LAYOUT_NULL);
  const struct matrix_reading *reading = values->plan.readings;
  if (reading) {
    struct matrix_plan like = *plan;
    like.readings = reading;
    return hides_nulls || (lists->has_flat_items && reading->nan_is_null)
               ? plan_mask_reading(lists, &like, out)
               : COLXCHG_OK;
  }
  return hides_nulls ? plan_items(lists, first, out) : COLXCHG_OK;
}

colxchg_status lists_aim(struct lists *lists, const struct list_output *output) {
  struct padding *padding = &lists->padding;
  struct padded_task *task = &padding->task;
  const struct matrix_source *sources = output->plan.sources;
  task->target = output->plan.task.target;
  task->lanes = output->item->lanes;
  task->places = output->item->places;
  task->heeds_item_validity = !sources || !lists->has_flat_items;
  task->source =
      sources ? sources[0]
              : (struct matrix_source){
                    .step = 1, .kind = CELL_TRUE, .is_plain = true, .infinity = NO_NAN_IS_NULL};
  const int64_t count = output->plan.task.source_count;
  task->sources = count > 1 ? sources : NULL;
  padding->has_rules = task->source.rule || task->source.kind > CELL_NULL;
  const int32_t kind = task->source.kind;
  padding->kind = kind == CELL_DECIMAL || kind == CELL_NULL || task->source.entries ||
                          padding->has_rules || task->source.infinity != NO_NAN_IS_NULL
                      ? PADDED_ANY_KIND
                      : kind;
  for (int64_t i = 0; sources && i < task->chunk_count; i++)
    if (sources[i].levels) padding->kind = PADDED_ANY_KIND;
  const struct program_table tables[] = {
      {&task->sources, count * (int64_t)sizeof *sources},
      {&task->places, task->lanes * (int64_t)sizeof *task->places}};
  return task->sources || task->places
             ? program_upload(padding->work, padding->device, COUNT_OF(tables), tables)
             : COLXCHG_OK;
}

colxchg_status lists_check(struct lists *lists, const struct list_output *output) {
  const struct padding *padding = &lists->padding;
  colxchg_error *error = padding->work->error;
  struct padded_report *report = &lists->report;
  const int64_t first = padding->work->first_row;
  TRY(program_download(padding->work, padding->device, report, padding->task.report,
                       sizeof *report));
  if (report->bad_row != INT64_MAX)
    return FAIL_AT(error, &lists->path, COLXCHG_INVALID,
                   "row %" PRId64 " reaches outside its values%s; fix the data at its producer",
                   first + report->bad_row, lists->row.rank ? ", or does not suit its shape" : "");
  if (report->long_row != INT64_MAX)
    return FAIL_AT(error, &lists->path, COLXCHG_UNSUPPORTED,
                   "row %" PRId64 " is longer than the width %" PRId64
                   "; widen it, or ask to truncate",
                   first + report->long_row, padding->task.width);
  if (report->loss == INT64_MAX) return COLXCHG_OK;
  if (output && output->plan.fields)
    return matrix_refuse_cell(&output->plan, 0, report->loss / LOSS_LIMIT,
                              report->loss % LOSS_LIMIT);
  return FAIL_AT(error, &lists->path, COLXCHG_HAS_NULLS,
                 "row %" PRId64 " is null or holds a null; give a fill",
                 first + report->loss / LOSS_LIMIT);
}
