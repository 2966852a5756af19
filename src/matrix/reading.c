#include "matrix/reading.h"

#include "check/check.h"
#include "convert/extension_storage.h"
#include "core/integer.h"

/* On the host, a dictionary whose values each occur this often is converted once, to entries. */
enum { FEWEST_USES = 2 };

const char *reading_role_name(int32_t role) {
  static const char *const names[] = {"only nulls", "numbers", "strings", "dates or timestamps",
                                      "durations or times of day"};
  return names[role];
}

/* The COLXCHG_UNIT_ of a temporal type; 0 for any other. */
static int32_t unit_of(const struct type *type) {
  const char *format = type->field.format;
  if (format[0] != 't' || format[1] == 'i') return 0;
  switch (format[2]) {
  case 'D': return COLXCHG_UNIT_DAY;
  case 's': return COLXCHG_UNIT_SECOND;
  case 'm': return COLXCHG_UNIT_MILLISECOND;
  case 'u': return COLXCHG_UNIT_MICROSECOND;
  default: return COLXCHG_UNIT_NANOSECOND;
  }
}

/* Sets the kind and the width too. */
static colxchg_status read_values(const struct matrix_plan *plan, const struct path *path,
                                  const struct type *type, bool nan_is_null,
                                  struct matrix_source *out, int32_t *out_role) {
  const enum layout layout = type->format.layout;
  const char *format = type->field.format;
  if ((layout == LAYOUT_BINARY || layout == LAYOUT_VIEW) && !storage_differs(type)) {
    out->kind = layout == LAYOUT_VIEW ? CELL_VIEW : CELL_TEXT;
    out->width = (uint8_t)type->format.width;
    out->infinity = NO_NAN_IS_NULL;
    *out_role = COLXCHG_VALUES_TEXT;
    return COLXCHG_OK;
  }
  if (extension_kind_of(type) == EXTENSION_TIME)
    return FAIL_AT(plan->work->error, path, COLXCHG_UNSUPPORTED,
                   "it has periods, whose numbers depend on their frequency; make timestamps of "
                   "them, with to_timestamp()");
  if ((format[0] == 't' && format[1] == 'i') || !matrix_read_numbers(type, nan_is_null, out))
    return matrix_refuse_type(plan, path, type);
  *out_role = layout == LAYOUT_NULL                  ? COLXCHG_VALUES_NULLS
              : !unit_of(type)                       ? COLXCHG_VALUES_NUMBERS
              : format[1] == 'd' || format[1] == 's' ? COLXCHG_VALUES_INSTANTS
                                                     : COLXCHG_VALUES_DURATIONS;
  return COLXCHG_OK;
}

colxchg_status reading_role_of(const struct matrix_plan *plan, const struct path *path,
                               const struct type *type, int32_t *out) {
  return read_values(plan, path, type->dictionary ? type->dictionary : type, false,
                     &(struct matrix_source){0}, out);
}

colxchg_status reading_refuse_time(const struct path *path, colxchg_error *error) {
  return FAIL_AT(error, path, COLXCHG_INVALID,
                 "it is temporal, and readers differ in its unit; set `time_unit`");
}

static colxchg_status convert_unit(const struct matrix_reading *reading, const struct path *path,
                                   int32_t unit, struct matrix_source *source,
                                   colxchg_error *error) {
  static const int64_t nanoseconds[] = {0,          1,           1000,          1000000,
                                        1000000000, 60000000000, 3600000000000, 86400000000000};
  const int64_t from = nanoseconds[unit], to = nanoseconds[reading->time_unit];
  if (!from || !to) return reading_refuse_time(path, error);
  if (from != to) source->time_factor = from > to ? from / to : -(to / from);
  return COLXCHG_OK;
}

static colxchg_status make_model(const struct matrix_plan *plan,
                                 const struct matrix_reading *reading, const struct path *path,
                                 const struct type *type, struct reading_model *out) {
  const int32_t target = plan->task.target;
  int32_t role = 0;
  *out = (struct reading_model){
      {.step = 1,
       .fill = plan->is_mask ? 0 : reading->fill,
       .refused = (uint8_t)((LOSS_LIMIT - 1) & ~plan->allow &
                            ~(reading->has_fill || plan->is_mask ? (uint32_t)LOSS_NULL : 0U))},
      .is_plain = true};
  struct matrix_source *source = &out->source;
  TRY(read_values(plan, path, type, reading->nan_is_null, source, &role));
  if (role == COLXCHG_VALUES_NULLS) return COLXCHG_OK;
  if (plan->is_mask) {
    source->kind = CELL_TRUE;
    return COLXCHG_OK;
  }
  const bool is_other = role != reading->role && reading->role != COLXCHG_VALUES_NULLS;
  if (is_other) source->kind = CELL_OTHER;
  if (!is_other && unit_of(type))
    TRY(convert_unit(reading, path, unit_of(type), source, plan->work->error));
  const bool is_integer = source->kind <= CELL_UINT64,
             is_converted = is_integer && source->time_factor,
             is_looked_up = is_other || reading->has_codes || source_is_text(source);
  out->possible_loss = matrix_possible_loss(source, target);
  /* The quick loops do not see a uint64 being rounded. */
  const bool is_unseen = source->kind == CELL_UINT64 && cell_is_float(target) &&
                         !reading->has_terms && (source->refused & LOSS_TIME);
  if (is_unseen || is_converted || reading->has_terms)
    out->possible_loss |= LOSS_RANGE | LOSS_TIME | (cell_is_float(target) ? 0 : LOSS_FRACTION);
  if (reading->has_terms && cell_is_float(target)) source->refused &= (uint8_t)~LOSS_TIME;
  if (is_looked_up) out->possible_loss = LOSS_CATEGORY | LOSS_INDEX | LOSS_TYPE;
  out->has_rule = is_looked_up || is_converted || reading->has_terms ||
                  (is_integer && (out->possible_loss & source->refused & LOSS_TIME));
  out->is_plain = !is_looked_up && !is_converted && !is_unseen;
  return COLXCHG_OK;
}

/* Completes a source of values that points to its chunk. */
static colxchg_status finish_source(struct matrix_plan *plan, const struct matrix_reading *reading,
                                    const struct reading_model *model, const struct array *array,
                                    struct matrix_source *source) {
  if (model->has_rule) source->rule = plan->rules + reading->rule;
  source->has_terms = model->has_rule && reading->has_terms;
  source->is_plain &= model->is_plain && !plan->task.channels;
  plan->has_slow_source |= !source->is_plain;
  plan->may_fault |=
      ((matrix_may_be_null(source) * LOSS_NULL | model->possible_loss) & source->refused) != 0;
  if (source->kind == CELL_TEXT) {
    source->text = array->buffers[2];
    source->entry_count = array->declared_slots;
  }
  if (source->kind != CELL_VIEW || !(source->entry_count = array->buffer_count - FIXED_BUFFERS))
    return COLXCHG_OK;
  struct scan_entry *buffers = NULL;
  TRY(check_view_buffers(plan->work, plan->device, array, true, &buffers));
  source->buffers = buffers;
  return program_upload(
      plan->work, plan->device, 1,
      &(struct program_table){&source->buffers, source->entry_count * (int64_t)sizeof *buffers});
}

static colxchg_status make_entries(const struct matrix_plan *plan,
                                   const struct matrix_source *values,
                                   struct matrix_source *indices) {
  struct matrix_entry *entries = work_temporary(plan->work, indices->entry_count, sizeof *entries);
  if (!entries) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < indices->entry_count; i++) {
    uint32_t loss = 0;
    entries[i].cell = matrix_cell(values, values->first + i, 0, plan->task.target, &loss);
    entries[i].loss = loss;
  }
  indices->entries = entries;
  indices->through = 0;
  indices->rule = NULL;
  return COLXCHG_OK;
}

/* The rows look their values up, so that a batch costs the same whatever its dictionary's size. */
static colxchg_status plan_indices(struct matrix_plan *plan, int32_t index, int64_t chunk,
                                   const struct reading_model *model,
                                   struct matrix_source *source) {
  const struct matrix_field *field = &plan->fields[index];
  const struct type *type = field->leaf->type;
  const struct array *array = field->leaf->chunks[chunk], *dictionary = array->branches[0];
  const int64_t width = type->format.width;
  struct matrix_source *values = &plan->sources[plan->task.source_count++];
  *values = model->source;
  matrix_point_at(type->dictionary, dictionary, values);
  TRY(finish_source(plan, &plan->readings[index], model, dictionary, values));
  /* Indices are read as unsigned, so a negative one must fall outside. */
  const bool may_wrap = type->format.dtype.code == COLXCHG_DTYPE_INT && width < 8;
  *source = (struct matrix_source){
      .kind = (uint8_t)(CELL_UINT8 + __builtin_ctzll((uint64_t)width)),
      .width = (uint8_t)width,
      .refused = values->refused,
      .fill = values->fill,
      .infinity = NO_NAN_IS_NULL,
      .entry_count = smaller(dictionary->length, may_wrap ? 1LL << (8 * width - 1) : INT64_MAX),
      .through = (int32_t)(values - source),
      .rule = values->rule};
  matrix_point_at_field(field, chunk, source);
  plan->may_fault = plan->has_slow_source = true;
  if (device_is_cpu(plan->device) && !plan->is_learning && !plan->task.channels &&
      source->entry_count * FEWEST_USES <= array->length)
    return make_entries(plan, values, source);
  source->kind = CELL_INDEX;
  source->is_plain = false;
  return COLXCHG_OK;
}

colxchg_status reading_check_shape(const struct matrix_reading *reading,
                                   const struct matrix_field *field, const struct path *path,
                                   colxchg_error *error) {
  bool is_equal = field->rank == reading->rank;
  for (int axis = 0; is_equal && axis < field->rank; axis++)
    is_equal = field->shape[axis] == reading->shape[axis];
  if (is_equal) return COLXCHG_OK;
  return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                 "its values have the shape %s, and were learnt with %s; reshape them",
                 shape_label(field->rank, field->shape).text,
                 shape_label(reading->rank, reading->shape).text);
}

colxchg_status reading_find_items(struct work *work, colxchg_column *items, const struct path *path,
                                  struct matrix_field *out) {
  if (!matrix_is_table(items)) return matrix_field_of_table(work, items, path, 0, out);
  return FAIL_AT(work->error, path, COLXCHG_UNSUPPORTED,
                 "the items are structs, which have no tensor form; make a column of each field");
}

/* A column of only nulls has whatever shape was learnt. */
static colxchg_status plan_nulls(struct matrix_plan *plan, int32_t index, int64_t first) {
  const struct matrix_reading *reading = &plan->readings[index];
  struct matrix_field *field = &plan->fields[index];
  struct strided row = {.rank = reading->rank};
  memcpy(row.shape, reading->shape, sizeof reading->shape);
  strided_make_dense(&row);
  *field = (struct matrix_field){field->whole, field->whole, field->path, .step = row.count};
  TRY(matrix_place_lanes(plan->work, row.rank, row.shape, row.strides, field));
  const bool is_accepted = reading->has_fill || plan->is_mask;
  for (int64_t i = 0; i < field->whole->chunk_count; i++)
    plan->sources[first + i * plan->task.field_count] =
        (struct matrix_source){.step = (int32_t)field->lanes,
                               .kind = CELL_NULL,
                               .refused = is_accepted ? 0 : LOSS_NULL,
                               .fill = plan->is_mask ? 0 : reading->fill,
                               .infinity = NO_NAN_IS_NULL};
  plan->may_fault |= !is_accepted;
  return COLXCHG_OK;
}

colxchg_status reading_plan_field(struct matrix_plan *plan, int32_t index, int64_t first) {
  const struct matrix_reading *reading = &plan->readings[index];
  const struct matrix_field *field = &plan->fields[index];
  if (field->is_unmeasured || field->whole->length == 0 || matrix_is_all_null(field->whole))
    return plan_nulls(plan, index, first);
  const struct type *type = field->leaf->type;
  struct reading_model model;
  TRY(reading_check_shape(reading, field, &field->path, plan->work->error));
  TRY(make_model(plan, reading, &field->path, type->dictionary ? type->dictionary : type, &model));
  for (int64_t i = 0; i < field->leaf->chunk_count; i++) {
    struct matrix_source *source = &plan->sources[first + i * plan->task.field_count];
    if (type->dictionary) {
      TRY(plan_indices(plan, index, i, &model, source));
      continue;
    }
    *source = model.source;
    matrix_point_at_field(field, i, source);
    TRY(finish_source(plan, reading, &model, field->leaf->chunks[i], source));
  }
  return COLXCHG_OK;
}

static struct path path_of_column(const struct type *table, int64_t index) {
  static const struct path unnamed = {NULL, "", 0};
  return path_of_branch(&unnamed, table, index);
}

colxchg_status reading_bind(const struct matrix_plan *plan, int32_t field, const struct type *table,
                            int64_t index, struct reading_binding *out) {
  const struct type *type = table->children[index];
  const struct path path = path_of_column(table, index);
  out->index = index;
  out->is_flat = !type_branch_count(type) && !storage_differs(type) && !plan->readings[field].rank;
  return out->is_flat ? make_model(plan, &plan->readings[field], &path, type, &out->model)
                      : COLXCHG_OK;
}

static colxchg_status plan_flat(struct matrix_plan *plan, int32_t field,
                                const colxchg_column *table, int64_t index,
                                const struct reading_model *model) {
  plan->fields[field].path = path_of_column(table->type, index);
  plan->fields[field].lanes = plan->fields[field].step = 1;
  for (int64_t i = 0; i < table->chunk_count; i++) {
    const struct array *array = table->chunks[i]->branches[index];
    struct matrix_source *source = &plan->sources[i * plan->task.field_count + field];
    *source = model->source;
    matrix_point_at(table->type->children[index], array, source);
    source->first += table->chunks[i]->offset;
    TRY(finish_source(plan, &plan->readings[field], model, array, source));
  }
  return COLXCHG_OK;
}

colxchg_status reading_plan_table(struct matrix_plan *plan, colxchg_column *table, int64_t count,
                                  const struct reading_binding *bindings, const int64_t *indices) {
  int64_t *starts = NULL;
  bool has_null_rows = false;
  TRY(matrix_plan_open(plan, count, table->chunk_count, &starts));
  for (int64_t i = 0; i < table->chunk_count; i++) {
    starts[i + 1] = table->ends[i];
    has_null_rows |= array_validity(table->type, table->chunks[i]) != NULL;
  }
  for (int32_t i = 0; i < count; i++) {
    const int64_t index = indices ? indices[i] : bindings[i].index;
    if (bindings[i].is_flat && !has_null_rows) {
      TRY(plan_flat(plan, i, table, index, &bindings[i].model));
      continue;
    }
    TRY(matrix_field_of_table(plan->work, table, NULL, index, &plan->fields[i]));
    TRY(reading_plan_field(plan, i, i));
  }
  return COLXCHG_OK;
}

colxchg_status reading_permute(struct work *work, const int32_t *axes, struct matrix_field *field) {
  int64_t own[READING_RANK], shape[READING_RANK], strides[READING_RANK], inner = 1;
  for (int axis = field->rank - 1; axis >= 0; inner *= field->shape[axis--])
    own[axis] = field->places && inner < field->lanes ? field->places[inner] : inner;
  for (int axis = 0; axis < field->rank; axis++) {
    shape[axis] = field->shape[axes[axis]];
    strides[axis] = own[axes[axis]];
  }
  field->places = NULL;
  return matrix_place_lanes(work, field->rank, shape, strides, field);
}
