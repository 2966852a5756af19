/* Describes a table's columns to the loops that make a matrix. */
#include <stdlib.h>
#include <string.h>

#include "convert/child.h"
#include "convert/fill.h"
#include "convert/matrix.h"
#include "convert/tensor_type.h"
#include "core/integer.h"

/* A decimal's digits times ten to this power still fit a double. */
enum { LARGEST_SCALE = 200 };

_Static_assert(LOSS_RANGE == (int)COLXCHG_ALLOW_RANGE && LOSS_TIME == (int)COLXCHG_ALLOW_TIME &&
                   LOSS_FRACTION == (int)COLXCHG_ALLOW_FRACTION &&
                   LOSS_CATEGORY == (int)COLXCHG_ALLOW_UNKNOWN,
               "a flag allows the loss of the same bit");

bool matrix_kind_of(colxchg_dtype dtype, int32_t *out) {
  for (*out = 0; *out <= CELL_BOOL; ++*out) {
    const uint8_t code = *out <= CELL_INT64      ? COLXCHG_DTYPE_INT
                         : *out <= CELL_UINT64   ? COLXCHG_DTYPE_UINT
                         : *out == CELL_BFLOAT16 ? COLXCHG_DTYPE_BFLOAT
                         : *out == CELL_BOOL     ? COLXCHG_DTYPE_BOOL
                                                 : COLXCHG_DTYPE_FLOAT;
    if (dtype_equal(dtype, (colxchg_dtype){code, (uint8_t)(8 * cell_size(*out)), 1})) return true;
  }
  return false;
}

/* Sets how a type's values are read. False if they are not numbers. */
static bool read_as_numbers(const struct type *type, struct matrix_source *out) {
  const struct format *format = &type->format;
  const char *text = type->field.format;
  struct tensor_type tensor;
  int32_t kind = format->layout == LAYOUT_NULL ? CELL_NULL : CELL_BIT;
  if (type->dictionary || format->layout > LAYOUT_FIXED) return false;
  if (text[0] == 'd') {
    kind = CELL_DECIMAL;
    out->scale = (int32_t)strtol(strchr(text, ',') + 1, NULL, 10);
    if (magnitude(out->scale) > LARGEST_SCALE) return false;
    out->power = 1;
    for (int64_t i = 0; i < magnitude(out->scale); i++) out->power *= 10;
  } else if (format->layout == LAYOUT_FIXED &&
             (tensor_type_read(type, &tensor, NULL) || !matrix_kind_of(tensor.dtype, &kind))) {
    return false;
  }
  out->kind = (uint8_t)kind;
  out->width = (uint8_t)format->width;
  const struct text extension = metadata_extension(type->field.metadata).name;
  if (text[0] != 't' && !text_equals(extension, text_of("pandas.period")))
    out->refused &= (uint8_t)~LOSS_TIME;
  return true;
}

static void point_at(const struct type *type, const struct array *array,
                     struct matrix_source *source) {
  source->values = source->kind == CELL_NULL ? NULL : array->buffers[1];
  source->validity = array_validity(type, array);
  source->first = array->offset;
  source->is_plain =
      source->kind == CELL_BIT || source->kind == CELL_TRUE ||
      (source->kind <= CELL_BOOL && ((uintptr_t)source->values & (source->width - 1U)) == 0);
}

/* What some value of the source could lose, as its extremes tell. */
static uint32_t possible_loss(const struct matrix_source *source, int32_t target) {
  static const uint64_t largest_floats[] = {0x7bff, 0x7f7f, 0x7f7fffff, 0x7fefffffffffffff};
  uint32_t loss = source->validity || source->kind == CELL_NULL ? LOSS_NULL : 0;
  if (source->entries) return loss | LOSS_INDEX;
  if (source->kind == CELL_DECIMAL)
    return loss | (target == CELL_FLOAT64 ? 0 : LOSS_RANGE | LOSS_FRACTION);
  if (cell_is_float(source->kind)) {
    if (!cell_is_float(target)) return loss | LOSS_RANGE | LOSS_FRACTION;
    cell_convert(largest_floats[source->kind - CELL_FLOAT16], source->kind, target, &loss);
  } else if (source->kind <= CELL_UINT64) {
    cell_convert(cell_highest(source->kind), source->kind, target, &loss);
    cell_convert((uint64_t)cell_lowest(source->kind), source->kind, target, &loss);
  }
  return loss;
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

/* Converts each value of the dictionaries once, on the host, for the chunks' indices to look up. */
static colxchg_status plan_dictionary(struct matrix_plan *plan, const struct matrix_field *field,
                                      colxchg_column *categories, struct matrix_source *sources) {
  struct work *work = plan->work;
  const colxchg_column *leaf = field->leaf;
  struct dictionaries dictionaries;
  struct matrix_source numbers = sources[0];
  int64_t *codes = NULL;
  TRY(dictionaries_fetch(work, leaf, &field->path, &dictionaries));
  const colxchg_column *values = dictionaries.values;
  if (categories || !read_as_numbers(values->type, &numbers))
    TRY(dictionaries_code(work, &dictionaries, categories, &field->path, &codes));
  if (plan->is_mask && numbers.kind != CELL_NULL) numbers.kind = CELL_TRUE;
  struct matrix_entry *entries = work_temporary(work, values->length + 1, sizeof *entries);
  int64_t *firsts = work_temporary(work, values->chunk_count, sizeof *firsts);
  if (!entries || !firsts) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0, at = 0; i < values->chunk_count; i++) {
    firsts[i] = at;
    if (!codes) point_at(values->type, values->chunks[i], &numbers);
    for (int64_t row = 0; row < values->chunks[i]->length; row++, at++) {
      uint32_t loss = 0;
      if (codes) {
        entries[at] = entry_of_code(plan, codes[at], numbers.fill);
      } else {
        entries[at].cell = matrix_cell(&numbers, numbers.first + row, plan->task.target, &loss);
        entries[at].loss = loss;
      }
    }
  }
  char *table = (char *)entries;
  if (!device_is_cpu(plan->device))
    TRY(work_upload(work, entries, (values->length + 1) * (int64_t)sizeof *entries, &table));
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
    source->entries = (const struct matrix_entry *)table + firsts[own];
    source->entry_count = smaller(values->chunks[own]->length, reach);
  }
  return COLXCHG_OK;
}

static colxchg_status find_leaf(struct work *work, colxchg_column *table, int64_t index,
                                struct matrix_field *field) {
  const bool is_table = table->type->format.layout == LAYOUT_STRUCT;
  const int64_t count = is_table ? table->type->child_count : 1;
  static const struct path root = {NULL, "", 0};
  if (index < 0 || index >= count)
    return FAIL(work->error, COLXCHG_INVALID,
                "the index %" PRId64 " is no column; the table has %" PRId64, index, count);
  *field = (struct matrix_field){table, table->type, path_of_root(table->type), 1};
  if (is_table) {
    field->path = path_of_branch(&root, table->type, index);
    TRY(column_branch(work, table, index, &field->leaf));
    field->type = field->leaf->type;
  }
  while (field->leaf->type->format.layout == LAYOUT_FIXED_LIST) {
    field->lanes = smaller(field->lanes * field->leaf->type->format.width, INT32_MAX);
    TRY(column_branch(work, field->leaf, 0, &field->leaf));
  }
  return COLXCHG_OK;
}

static colxchg_status refuse_type(const struct matrix_field *field, colxchg_error *error) {
  const struct type *type = field->leaf->type;
  const enum layout layout = type->format.layout;
  return FAIL_AT(error, &field->path, COLXCHG_UNSUPPORTED,
                 "the %s type \"%.80s\" cannot go into a matrix; %s, or leave the column out",
                 layouts[layout].name, type->field.format,
                 layout == LAYOUT_BINARY || layout == LAYOUT_VIEW      ? "dictionary-encode it"
                 : layout == LAYOUT_LIST || layout == LAYOUT_LIST_VIEW ? "pad it"
                                                                       : "cast it");
}

static colxchg_status plan_field(struct matrix_plan *plan, int32_t index,
                                 colxchg_matrix_field choice) {
  colxchg_error *error = plan->work->error;
  const struct matrix_field *field = &plan->fields[index];
  const colxchg_column *leaf = field->leaf;
  const colxchg_scalar *fill = choice.fill ? choice.fill : plan->work->options.fill;
  struct matrix_source model = {.step = (int32_t)field->lanes,
                                .refused = (uint8_t)((LOSS_LIMIT - 1) & ~plan->allow)},
                       *sources = plan->sources + index;
  if (fill || plan->is_mask) model.refused &= (uint8_t)~LOSS_NULL;
  if (fill && !plan->is_mask)
    TRY(path_blame(
        &field->path,
        fill_encode(fill, plan->dtype, plan->dtype.bits / 8, (uint8_t *)&model.fill, error),
        error));
  if (!leaf->type->dictionary) {
    if (!read_as_numbers(leaf->type, &model)) return refuse_type(field, error);
    if (choice.categories)
      return FAIL_AT(error, &field->path, COLXCHG_INVALID,
                     "it has categories, but is no dictionary; dictionary-encode it");
    if (plan->is_mask && model.kind != CELL_NULL) model.kind = CELL_TRUE;
  }
  for (int64_t i = 0; i < leaf->chunk_count; i++) sources[i * plan->task.field_count] = model;
  if (leaf->type->dictionary && leaf->chunk_count)
    TRY(plan_dictionary(plan, field, choice.categories, sources));
  for (int64_t i = 0; i < leaf->chunk_count; i++) {
    struct matrix_source *source = &sources[i * plan->task.field_count];
    point_at(leaf->type, leaf->chunks[i], source);
    plan->may_fault |= (possible_loss(source, plan->task.target) & source->refused) != 0;
  }
  return COLXCHG_OK;
}

/* A tensor's cells go in the order of their indices, however they are stored. */
static colxchg_status list_lanes(const struct matrix_plan *plan, int32_t index,
                                 struct matrix_column *out) {
  const struct matrix_field *field = &plan->fields[index];
  struct tensor_type row;
  int64_t strides[COLXCHG_MAX_RANK];
  TRY(path_blame(&field->path, tensor_type_read_row(field->type, &row, plan->work->error),
                 plan->work->error));
  if (!field->lanes) return COLXCHG_OK;
  for (int64_t axis = row.rank - 1, stride = 1; axis >= 0; stride *= row.shape[axis--])
    strides[axis] = stride;
  const int rank = tensor_type_is_permuted(&row) ? row.rank : 0;
  for (int32_t cell = 0; cell < field->lanes; cell++) {
    int64_t lane = 0, rest = cell;
    for (int i = rank - 1; i >= 0; i--) {
      const int axis = row.permutation[i];
      lane += rest % row.shape[axis] * strides[axis];
      rest /= row.shape[axis];
    }
    out[cell] = (struct matrix_column){index, rank ? (int32_t)lane : cell};
  }
  return COLXCHG_OK;
}

static colxchg_status list_columns(struct matrix_plan *plan, int64_t rows) {
  int64_t count = 0, cells = 0;
  for (int32_t i = 0; i < plan->task.field_count; i++) count += plan->fields[i].lanes;
  if (count > INT32_MAX / 2 || !multiply_within_limit(rows, count * LOSS_LIMIT, &cells))
    return FAIL(plan->work->error, COLXCHG_UNSUPPORTED,
                "a matrix of %" PRId64 " rows and %" PRId64 " columns is too large; take a part",
                rows, count);
  struct matrix_column *columns = work_temporary(plan->work, count, sizeof *columns);
  if (!columns) return COLXCHG_OUT_OF_MEMORY;
  plan->task.columns = columns;
  plan->task.column_count = (int32_t)count;
  for (int32_t i = 0; i < plan->task.field_count; columns += plan->fields[i++].lanes)
    TRY(list_lanes(plan, i, columns));
  return COLXCHG_OK;
}

colxchg_status matrix_plan_table(struct matrix_plan *plan, colxchg_column *table,
                                 const colxchg_matrix_options *options) {
  struct work *work = plan->work;
  const int64_t all = table->type->format.layout == LAYOUT_STRUCT ? table->type->child_count : 1,
                count = options->fields ? options->field_count : all;
  int64_t *starts = work_temporary(work, table->chunk_count + 1, sizeof *starts);
  plan->fields = work_temporary(work, count, sizeof *plan->fields);
  plan->sources = work_temporary(work, count * table->chunk_count, sizeof *plan->sources);
  if (!starts || !plan->fields || !plan->sources) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < table->chunk_count; i++)
    starts[i + 1] = starts[i] + table->chunks[i]->length;
  plan->task.sources = plan->sources;
  plan->task.starts = starts;
  plan->task.chunk_count = table->chunk_count;
  plan->task.field_count = (int32_t)count;
  plan->task.end = table->length;
  for (int32_t i = 0; i < count; i++) {
    const colxchg_matrix_field choice =
        options->fields ? options->fields[i] : (colxchg_matrix_field){.index = i};
    if (choice.reserved)
      return FAIL(work->error, COLXCHG_UNSUPPORTED,
                  "fields[%d].reserved is set; zero it, or upgrade the library", i);
    TRY(find_leaf(work, table, choice.index, &plan->fields[i]));
    TRY(plan_field(plan, i, choice));
  }
  return list_columns(plan, table->length);
}
