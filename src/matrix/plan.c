/* Describes a table's columns to the loops that make a matrix. */
#include "core/integer.h"
#include "matrix/entry_cache.h"
#include "type/extension.h"
#include "type/fill.h"
#include "type/tensor_type.h"

_Static_assert(LOSS_RANGE == (int)COLXCHG_ALLOW_RANGE && LOSS_TIME == (int)COLXCHG_ALLOW_TIME &&
                   LOSS_FRACTION == (int)COLXCHG_ALLOW_FRACTION &&
                   LOSS_CATEGORY == (int)COLXCHG_ALLOW_UNKNOWN,
               "a flag allows the loss of the same bit");

/* By kind, from CELL_FLOAT16 on. For a float8 without one, it is the largest number. */
static const uint64_t infinities[] = {0x7c00,         0x7f80, 0x7f800000, 0x7ff0000000000000,
                                      NO_NAN_IS_NULL, 0x7e,   0x7c};

/* The dtype of fixed-width values; zero if they have none. */
static colxchg_dtype dtype_of(const struct type *type) {
  struct tensor_type tensor;
  return type->format.layout != LAYOUT_FIXED || tensor_type_read(type, &tensor, NULL)
             ? (colxchg_dtype){0}
             : tensor.dtype;
}

static void set_kind(int32_t kind, int64_t width, bool nan_is_null, struct matrix_source *out) {
  out->infinity =
      nan_is_null && cell_is_float(kind) ? infinities[kind - CELL_FLOAT16] : NO_NAN_IS_NULL;
  out->kind = (uint8_t)kind;
  out->width = (uint8_t)width;
}

bool matrix_read_numbers(const struct type *type, bool nan_is_null, struct matrix_source *out) {
  const struct format *format = &type->format;
  int32_t kind = format->layout == LAYOUT_NULL ? CELL_NULL : CELL_BIT;
  if (type->dictionary || format->layout > LAYOUT_FIXED) return false;
  if (format->is_decimal) {
    kind = CELL_DECIMAL;
    out->decimal = decimal_type_of(format->scale, format->is_unsigned);
  } else if (format->layout == LAYOUT_FIXED && !cell_kind_of(dtype_of(type), &kind)) {
    return false;
  }
  set_kind(kind, format->width, nan_is_null, out);
  return true;
}

/* Sets how a type's values are read. False if they are not numbers, or are float8. A mask reads
 * them only to look for NaN. */
static bool read_as_numbers(const struct matrix_plan *plan, const struct type *type,
                            struct matrix_source *out) {
  struct matrix_source numbers = *out;
  if (plan->is_raw && !type->dictionary && type->format.layout <= LAYOUT_FIXED)
    set_kind(plan->task.target, type->format.width, false, &numbers);
  else if (!matrix_read_numbers(type, plan->nan_is_null, &numbers) || cell_is_float8(numbers.kind))
    return false;
  if (plan->is_mask && numbers.kind != CELL_NULL) numbers.kind = CELL_TRUE;
  if (type->field.format[0] != 't' && extension_kind_of(type) != EXTENSION_TIME)
    numbers.refused &= (uint8_t)~LOSS_TIME;
  *out = numbers;
  return true;
}

void matrix_point_at(const struct type *type, const struct array *array,
                     struct matrix_source *source) {
  source->values = source->kind == CELL_NULL ? NULL : array->buffers[1];
  source->validity = array_validity(type, array);
  source->first = array->offset;
  source->is_plain =
      source->kind == CELL_BIT ||
      (source->kind == CELL_TRUE && source->infinity == NO_NAN_IS_NULL) ||
      (source->kind <= CELL_BOOL && ((uintptr_t)source->values & (source->width - 1U)) == 0);
}

void matrix_point_at_field(const struct matrix_field *field, int64_t chunk,
                           struct matrix_source *source) {
  matrix_point_at(field->leaf->type, field->leaf->chunks[chunk], source);
  source->first += field->first;
  source->step = (int32_t)field->step;
  if (!field->levels || !(source->levels = field->levels[chunk])) return;
  source->depth = (int16_t)field->depth;
  source->first = 0;
  source->is_plain = false;
}

bool matrix_may_be_null(const struct matrix_source *source) {
  return source->validity || source->levels || source->kind == CELL_NULL ||
         source->infinity != NO_NAN_IS_NULL;
}

/* The extremes of its type tell. */
uint32_t matrix_possible_loss(const struct matrix_source *source, int32_t target) {
  uint32_t loss = 0;
  if (source->entries) return LOSS_INDEX;
  if (source->kind == CELL_DECIMAL) {
    uint64_t largest[DECIMAL_LIMBS / 2];
    memset(largest, 0xff, sizeof largest);
    ((uint8_t *)largest)[source->width - 1] >>= !source->decimal.is_unsigned;
    cell_of_decimal((const uint8_t *)largest, source->width, &source->decimal, target, &loss);
    return cell_is_float(target) ? loss : loss | LOSS_RANGE | LOSS_FRACTION;
  }
  return source->kind < CELL_BIT ? cell_possible_loss(source->kind, target) : 0;
}

static struct matrix_entry entry_of_code(const struct matrix_plan *plan, int64_t code,
                                         uint64_t fill) {
  uint32_t loss = 0;
  if (code == CODE_UNKNOWN && !(plan->allow & LOSS_CATEGORY))
    return (struct matrix_entry){0, LOSS_CATEGORY};
  if (code < 0) return (struct matrix_entry){fill, LOSS_NULL};
  const uint64_t cell = cell_of_signed(plan->is_mask ? 1 : code, plan->task.target, &loss);
  /* Codes that saturate, or round to one float, would merge their categories. Nothing allows that.
   */
  return (struct matrix_entry){cell, loss ? LOSS_CODE : 0};
}

static struct matrix_entry entry_of_number(const struct matrix_plan *plan,
                                           const struct matrix_source *numbers, int64_t slot) {
  uint32_t loss = 0;
  const uint64_t cell = matrix_cell(numbers, slot, 0, plan->task.target, &loss);
  return (struct matrix_entry){cell, loss};
}

/* A float8 is read as the index of its value. */
static colxchg_status plan_float8(const struct matrix_plan *plan, const double *values,
                                  struct matrix_source *source) {
  struct matrix_entry *entries = work_temporary(plan->work, FLOAT8_VALUES, sizeof *entries);
  if (!entries) return COLXCHG_OUT_OF_MEMORY;
  struct matrix_source numbers = {.values = (const uint8_t *)values, .fill = source->fill};
  set_kind(CELL_FLOAT64, sizeof *values, plan->nan_is_null, &numbers);
  if (plan->is_mask) numbers.kind = CELL_TRUE;
  for (int64_t i = 0; i < FLOAT8_VALUES; i++) entries[i] = entry_of_number(plan, &numbers, i);
  source->kind = CELL_UINT8;
  source->width = 1;
  source->entries = entries;
  source->entry_count = FLOAT8_VALUES;
  return program_upload(plan->work, plan->device, 1,
                        &(struct program_table){&source->entries, FLOAT8_VALUES * sizeof *entries});
}

/* Categories of no type come from a batch of nulls, which could not tell whether it has any. */
static bool are_untyped(const colxchg_column *categories) {
  return categories->type && categories->type->format.layout == LAYOUT_NULL && !categories->length;
}

/* Converts each value of the dictionaries, on the host: to its code, or as `numbers` reads it. */
static colxchg_status make_entries(const struct matrix_plan *plan, const struct matrix_field *field,
                                   struct dictionaries dictionaries, colxchg_column *categories,
                                   struct matrix_source numbers, bool are_codes,
                                   const struct matrix_entry **out) {
  struct work *work = plan->work;
  int64_t *codes = NULL;
  TRY(dictionaries_fetch(work, &field->path, &dictionaries.values));
  const colxchg_column *values = dictionaries.values;
  if (are_codes) TRY(dictionaries_code(work, &dictionaries, categories, &field->path, &codes));
  struct matrix_entry *entries = work_temporary(work, values->length + 1, sizeof *entries);
  if (!(*out = entries)) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0, at = 0; i < values->chunk_count; i++) {
    if (!codes) matrix_point_at(values->type, values->chunks[i], &numbers);
    for (int64_t row = 0; row < values->chunks[i]->length; row++, at++)
      entries[at] = codes ? entry_of_code(plan, codes[at], numbers.fill)
                          : entry_of_number(plan, &numbers, numbers.first + row);
  }
  return COLXCHG_OK;
}

/* The chunks' indices look up what the values become. */
static colxchg_status plan_dictionary(struct matrix_plan *plan, const struct matrix_field *field,
                                      colxchg_column *categories, struct matrix_source *sources) {
  const colxchg_column *leaf = field->leaf;
  struct dictionaries dictionaries;
  struct matrix_source numbers = sources[0];
  const struct matrix_entry *table = NULL;
  TRY(dictionaries_find(plan->work, leaf, &field->path, &dictionaries));
  const colxchg_column *values = dictionaries.values;
  const bool are_codes =
      (categories && !are_untyped(categories)) || !read_as_numbers(plan, values->type, &numbers);
  struct entry_cache cache = {plan,
                              {plan->task.target, plan->allow, (int64_t)numbers.fill,
                               are_codes ? -1 : numbers.kind, (int64_t)numbers.infinity,
                               plan->is_mask},
                              dictionaries.values,
                              categories};
  TRY(entry_cache_find(&cache, &table));
  if (!table) {
    TRY(make_entries(plan, field, dictionaries, categories, numbers, are_codes, &table));
    TRY(entry_cache_store(&cache, &table));
  }
  const struct format *format = &leaf->type->format;
  /* Indices are read as unsigned, so a negative one must fall outside. */
  const int64_t reach = format->dtype.code == COLXCHG_DTYPE_INT && format->width < 8
                            ? INT64_C(1) << (8 * format->width - 1)
                            : INT64_MAX;
  for (int64_t i = 0; i < leaf->chunk_count; i++) {
    struct matrix_source *source = &sources[i * plan->task.field_count];
    const int64_t own = dictionaries.of_chunk[i];
    source->kind = (uint8_t)(CELL_UINT8 + __builtin_ctzll((uint64_t)format->width));
    source->width = (uint8_t)format->width;
    source->refused = numbers.refused;
    source->entries = table + values->ends[own] - values->chunks[own]->length;
    source->entry_count = smaller(values->chunks[own]->length, reach);
  }
  return COLXCHG_OK;
}

static const char *remedy_for(const struct type *type) {
  switch (type->format.layout) {
  case LAYOUT_BINARY:
  case LAYOUT_VIEW: return "give its values codes with an Encoder, or dictionary-encode it";
  case LAYOUT_STRUCT: return "pass its children as columns";
  case LAYOUT_RUNS: return "decode it";
  case LAYOUT_FIXED:
    return type->field.format[0] == 't' ? "make a duration of the interval" : "make numbers of it";
  default: return "take its children";
  }
}

colxchg_status matrix_refuse_type(const struct matrix_plan *plan, const struct path *path,
                                  const struct type *type) {
  colxchg_error *error = plan->work->error;
  const char *result = plan->root ? "a tensor" : "a matrix";
  const colxchg_dtype dtype = dtype_of(type);
  if (dtype.bits)
    return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                   "the dtype %s cannot go into %s; cast it to a real number, or leave the "
                   "column out",
                   dtype_label(dtype).text, result);
  return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                 "the %s type \"%.80s\" cannot go into %s; %s, or leave the column out",
                 type->format.is_map ? "map" : layouts[type->format.layout].name,
                 type->field.format, result, remedy_for(type));
}

bool matrix_is_all_null(const colxchg_column *column) {
  for (int64_t i = 0; i < column->chunk_count; i++)
    if (column->chunks[i]->null_count != column->chunks[i]->length) return false;
  return column->length > 0 || column->type->format.layout == LAYOUT_NULL;
}

static colxchg_status plan_values(const struct matrix_plan *plan, const struct matrix_field *field,
                                  const colxchg_column *categories, struct matrix_source *model) {
  const struct type *type = field->leaf->type;
  double float8s[FLOAT8_VALUES];
  if (matrix_is_all_null(field->leaf) && categories) {
    set_kind(CELL_NULL, 0, false, model);
    return COLXCHG_OK;
  }
  if (!read_as_numbers(plan, type, model))
    TRY(float8_values(dtype_of(type), float8s) ? plan_float8(plan, float8s, model)
                                               : matrix_refuse_type(plan, &field->path, type));
  if (!categories || are_untyped(categories)) return COLXCHG_OK;
  return FAIL_AT(plan->work->error, &field->path, COLXCHG_INVALID,
                 "it has categories, but is no dictionary; dictionary-encode it");
}

static colxchg_status plan_field(struct matrix_plan *plan, int32_t index,
                                 colxchg_matrix_field choice) {
  colxchg_error *error = plan->work->error;
  const struct matrix_field *field = &plan->fields[index];
  const colxchg_column *leaf = field->leaf;
  const colxchg_scalar *fill = choice.fill ? choice.fill : plan->work->options.fill;
  struct matrix_source model = {.refused = (uint8_t)((LOSS_LIMIT - 1) & ~plan->allow),
                                .infinity = NO_NAN_IS_NULL},
                       *sources = plan->sources + index;
  if (field->is_unmeasured)
    return FAIL_AT(error, &field->path, COLXCHG_UNSUPPORTED,
                   "all its lists are null, so their length is unknown; cast it to a fixed-size "
                   "list, or leave the column out");
  if (fill || plan->is_mask) model.refused &= (uint8_t)~LOSS_NULL;
  if (fill && !plan->is_mask)
    TRY(path_blame(
        &field->path,
        fill_encode(fill, plan->dtype, cell_size(plan->task.target), (uint8_t *)&model.fill, error),
        error));
  if (!leaf->type->dictionary) TRY(plan_values(plan, field, choice.categories, &model));
  for (int64_t i = 0; i < leaf->chunk_count; i++) sources[i * plan->task.field_count] = model;
  if (leaf->type->dictionary && leaf->chunk_count)
    TRY(plan_dictionary(plan, field, choice.categories, sources));
  for (int64_t i = 0; i < leaf->chunk_count; i++) {
    struct matrix_source *source = &sources[i * plan->task.field_count];
    matrix_point_at_field(field, i, source);
    plan->may_fault |= ((matrix_may_be_null(source) * LOSS_NULL |
                         matrix_possible_loss(source, plan->task.target)) &
                        source->refused) != 0;
  }
  return COLXCHG_OK;
}

colxchg_status matrix_plan_close(struct matrix_plan *plan) {
  const int64_t rows = plan->task.end = plan->task.starts[plan->task.chunk_count];
  int64_t count = 0, cells = 0;
  for (int32_t i = 0; i < plan->task.field_count; i++) count += plan->fields[i].lanes;
  if (count > MATRIX_MOST_COLUMNS || !multiply_within_limit(rows, count * LOSS_LIMIT, &cells))
    return FAIL(plan->work->error, COLXCHG_UNSUPPORTED,
                "a matrix of %" PRId64 " rows and %" PRId64
                " columns is too large; take a part of %s",
                rows, count, count > MATRIX_MOST_COLUMNS ? "under 2^30 columns" : "its rows");
  plan->task.column_count = (int32_t)count;
  return COLXCHG_OK;
}

colxchg_status matrix_plan_open(struct matrix_plan *plan, int64_t fields, int64_t chunks,
                                int64_t **out_starts) {
  struct work *work = plan->work;
  if (fields * chunks > MATRIX_MOST_COLUMNS)
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "%" PRId64 " columns of %" PRId64
                " chunks make 2^30 arrays or more; combine the chunks",
                fields, chunks);
  plan->task.starts = *out_starts = work_temporary(work, chunks + 1, sizeof **out_starts);
  plan->fields = work_temporary(work, fields, sizeof *plan->fields);
  plan->task.sources = plan->sources =
      work_temporary(work, fields * chunks * (plan->readings ? 2 : 1), sizeof *plan->sources);
  plan->task.chunk_count = chunks;
  plan->task.field_count = (int32_t)fields;
  plan->task.source_count = (int32_t)(fields * chunks);
  return *out_starts && plan->fields && plan->sources ? COLXCHG_OK : COLXCHG_OUT_OF_MEMORY;
}

colxchg_status matrix_plan_table(struct matrix_plan *plan, colxchg_column *table,
                                 const colxchg_matrix_options *options) {
  struct work *work = plan->work;
  const int64_t all = matrix_is_table(table) ? table->type->child_count : 1,
                count = options->fields ? options->field_count : all,
                chunks = colxchg_column_chunk_count(table);
  int64_t *starts = NULL;
  TRY(matrix_plan_open(plan, count, chunks, &starts));
  for (int64_t i = 0; i < chunks; i++) starts[i + 1] = table->type ? table->ends[i] : table->length;
  for (int32_t i = 0; i < count; i++) {
    const colxchg_matrix_field choice =
        options->fields ? options->fields[i] : (colxchg_matrix_field){.index = i};
    if (choice.reserved)
      return FAIL(work->error, COLXCHG_UNSUPPORTED,
                  "fields[%d].reserved is set; zero it, or upgrade the library", i);
    if (choice.index < 0 || choice.index >= all)
      return FAIL(work->error, COLXCHG_INVALID,
                  "the index %" PRId64 " is no column; the table has %" PRId64, choice.index, all);
    TRY(table->type ? matrix_field_of_table(work, table, plan->root, choice.index, &plan->fields[i])
                    : matrix_field_of_tensor(work, table, &plan->fields[i]));
    TRY(plan_field(plan, i, choice));
  }
  return plan->root ? COLXCHG_OK : matrix_plan_close(plan);
}
