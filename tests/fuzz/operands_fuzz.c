/* Calls that read a second column as indices, offsets, lengths, codes, a mask or categories. Both
 * may be of any type and contents. */
#include <stdlib.h>
#include <string.h>

#include "core/integer.h"
#include "exercise.h"
#include "random_column.h"
#include "rows.h"

enum { MOST_ENTRIES = 12, MOST_FIELDS = 2 };

struct trial {
  struct input *input;
  colxchg_options options;
  colxchg_column *column, *operands[2];
  int64_t length;
  bool valid;
  struct rows rows; /* of the column; their count is -1 if they are unknown */
};

/* Integers or bools of any width, stride and alignment, which mostly suit a column of `rows`. */
static colxchg_column *random_vector(struct input *input, int64_t rows) {
  const uint8_t style = take_byte(input), layout = take_byte(input);
  const bool is_bool = style % 16 == 15, rises = style & 16;
  const int64_t width = is_bool ? 1 : 8 >> style % 4,
                count = layout & 1 ? smaller(rows, MOST_ROWS) : take_below(input, MOST_ENTRIES),
                stride = layout & 2 ? layout / 4 % 5 - 2 : 1,
                span = count ? (count - 1) * magnitude(stride) + 1 : 0;
  struct arena *arena = arena_new();
  char *data = arena_block(arena, span * width, layout >> 7);
  if (stride < 0 && count) data += (span - 1) * width;
  for (int64_t i = 0, last = 0; i < count; i++) {
    const uint8_t choice = take_byte(input);
    last = choice >= 240 ? take_hostile(input)
           : rises       ? smaller(smaller(last, rows) + choice % 4, rows)
                         : choice % (smaller(rows, 64) + 2) - 1;
    memcpy(data + i * stride * width, &last, (size_t)width);
  }
  const colxchg_dtype dtype = {is_bool ? COLXCHG_DTYPE_BOOL : style / 4 % 2, 8 * width, 1};
  colxchg_column *vector = NULL;
  CHECK(!colxchg_from_view(&(colxchg_view){data, {COLXCHG_DEVICE_CPU}, 1, dtype, &count, &stride},
                           arena_free, arena, NULL, &vector, &last_error));
  return vector;
}

static colxchg_column *random_operand(struct input *input, int64_t rows) {
  colxchg_column *operand = take_byte(input) < 160 ? NULL : random_column(input);
  /* So many rows fit no memory, and must be refused at once. */
  if (is_quick_to_visit(operand) || colxchg_column_length(operand) > SIZE_LIMIT / 4) return operand;
  colxchg_column_release(operand);
  return random_vector(input, rows);
}

static bool is_valid(colxchg_column *column) {
  return worked(colxchg_column_validate(column, NULL, &last_error));
}

static colxchg_status take(struct trial *trial, colxchg_column **out) {
  return colxchg_column_take(trial->column, trial->operands[0], &trial->options, out, &last_error);
}

static colxchg_status take_range(struct trial *trial, colxchg_column **out) {
  const int64_t start = take_hostile(trial->input), step = take_hostile(trial->input),
                count = take_hostile(trial->input);
  const __int128 last = start + ((__int128)count - 1) * step;
  const bool inside = start >= 0 && start < trial->length && last >= 0 && last < trial->length;
  if (count > LARGEST_RESULT && count < SIZE_LIMIT / 4 && inside) return COLXCHG_OK;
  const colxchg_status status = colxchg_column_take_range(trial->column, start, step, count,
                                                          &trial->options, out, &last_error);
  CHECK((status == COLXCHG_OUT_OF_RANGE) == (step && count > 0 && !inside));
  if (status || trial->rows.count < 0) return status;
  struct rows expected = {count};
  for (int64_t i = 0; i < count; i++) expected.hashes[i] = trial->rows.hashes[start + i * step];
  CHECK(colxchg_column_length(*out) == count);
  rows_expect(*out, &expected, 0);
  return COLXCHG_OK;
}

static colxchg_status pick_columns(struct trial *trial, colxchg_column **out) {
  const int64_t indices[] = {take_hostile(trial->input), take_hostile(trial->input)};
  return colxchg_column_select(trial->column, take_below(trial->input, 3), indices, &trial->options,
                               out, &last_error);
}

static colxchg_status with_validity(struct trial *trial, colxchg_column **out) {
  return colxchg_column_with_validity(trial->column, trial->operands[0], &trial->options, out,
                                      &last_error);
}

static colxchg_status from_codes(struct trial *trial, colxchg_column **out) {
  return colxchg_from_codes(trial->operands[0], trial->column, 0, &trial->options, out,
                            &last_error);
}

static colxchg_status from_jagged(struct trial *trial, colxchg_column **out) {
  const uint8_t choice = take_byte(trial->input);
  const colxchg_jagged_options rows = {
      sizeof rows, choice / 8 % 3, choice & 1 ? NULL : trial->operands[0],
      choice & 3 ? trial->operands[~choice & 1] : NULL, choice & 4 ? trial->operands[1] : NULL};
  return colxchg_from_jagged(trial->column, &rows, &trial->options, out, &last_error);
}

static colxchg_status from_padded(struct trial *trial, colxchg_column **out) {
  if (!is_quick_to_visit(trial->column)) return COLXCHG_OK;
  return colxchg_from_padded(trial->column, trial->operands[0], &trial->options, out, &last_error);
}

static colxchg_status from_matrix(struct trial *trial, colxchg_column **out) {
  const uint8_t choice = take_byte(trial->input);
  const colxchg_table_options table = {
      sizeof table, choice & 1, .mask = choice & 2 ? trial->operands[0] : NULL,
      .dtype = random_number_dtype(trial->input), .allow = choice >> 3};
  if (!is_quick_to_visit(trial->column)) return COLXCHG_OK;
  return colxchg_from_matrix(trial->column, &table, &trial->options, out, &last_error);
}

static colxchg_status to_tensor(struct trial *trial, colxchg_column **out) {
  const uint32_t allow = take_byte(trial->input) >> 3;
  return colxchg_column_to_tensor(trial->column, random_number_dtype(trial->input), allow,
                                  &trial->options, out, &last_error);
}

static colxchg_status to_matrix(struct trial *trial, colxchg_column **out) {
  const uint8_t choice = take_byte(trial->input);
  const colxchg_matrix_field field = {choice & 1, NULL, trial->operands[0]};
  const colxchg_matrix_options matrix = {
      sizeof matrix, random_number_dtype(trial->input), 0, choice >> 4, 1,
      &field,        .flags = choice >> 1 & 1};
  return colxchg_to_matrix(trial->column, &matrix, &trial->options, out, &last_error);
}

/* An operand may also be a destination, so the column alone is read afterwards. */
static colxchg_status unpack_lists(struct trial *trial, colxchg_column **out) {
  const uint8_t choice = take_byte(trial->input);
  colxchg_list_field fields[MOST_FIELDS] = {0};
  colxchg_column *values[MOST_FIELDS] = {0};
  colxchg_padded_options padded = random_padding(trial->input);
  padded.field_count = choice % (MOST_FIELDS + 1);
  padded.fields = fields;
  for (int64_t i = 0; i < padded.field_count; i++) {
    const uint8_t detail = take_byte(trial->input);
    fields[i] = (colxchg_list_field){detail % 2, random_number_dtype(trial->input), detail >> 4};
    if (detail & 2) fields[i].categories = trial->operands[0];
    if (detail & 4) fields[i].into = trial->operands[1];
  }
  if (choice >= 224) padded.mask_into = trial->operands[0];
  const colxchg_status status =
      choice & 4
          ? colxchg_to_padded(trial->column, &padded, &trial->options, values, out, &last_error)
          : colxchg_to_jagged_fields(trial->column, padded.field_count, fields, &trial->options,
                                     values, out, &last_error);
  CHECK(status || colxchg_column_length(*out) == trial->length + !(choice & 4));
  for (int i = 0; i < MOST_FIELDS; i++) colxchg_column_release(values[i]);
  return status;
}

/* Batches in order are the column's rows, so this gives the second. */
static colxchg_status second_batch(struct trial *trial, colxchg_column **out) {
  const colxchg_source source = {sizeof source, .table = trial->column};
  const colxchg_batch_options choices = {sizeof choices, 0, 2,
                                         .memory = 16 * (int64_t)take_byte(trial->input)};
  colxchg_batches *batches = NULL;
  colxchg_epoch *epoch = NULL;
  colxchg_batch_state state;
  if (trial->length < 3 || !is_quick_to_visit(trial->column) ||
      !worked(colxchg_batches_new(&source, NULL, &choices, &trial->options, &batches, &last_error)))
    return COLXCHG_OK;
  CHECK(!colxchg_batches_state(batches, 0, &state, &last_error));
  state.batch = 1;
  CHECK(!colxchg_batches_open(batches, &state, &epoch, &last_error));
  const colxchg_status status = colxchg_epoch_next(epoch, out, &last_error);
  colxchg_epoch_release(epoch);
  colxchg_batches_release(batches);
  if (!status && trial->valid && !colxchg_column_view(trial->column))
    rows_expect(*out, &trial->rows, 2);
  return status;
}

/* A call that would take long gives no column. */
static colxchg_status (*const calls[])(struct trial *, colxchg_column **) = {
    take,        take_range,  pick_columns, with_validity, from_codes,   from_jagged,
    from_padded, from_matrix, to_tensor,    to_matrix,     unpack_lists, second_batch};

static void try_call(struct trial *trial, uint8_t choice) {
  colxchg_column *result = NULL;
  trial->length = colxchg_column_length(trial->column);
  trial->valid = is_valid(trial->column);
  if (trial->valid) rows_read(trial->column, &trial->rows);
  for (int i = 0; i < 2; i++) {
    trial->operands[i] = random_operand(trial->input, trial->length);
    trial->valid &= is_valid(trial->operands[i]);
  }
  if (!worked_in_range(calls[choice % COUNT_OF(calls)](trial, &result))) CHECK(!result);
  CHECK(!result || !trial->valid || !colxchg_column_validate(result, NULL, &last_error));
  for (int i = 0; i < 2; i++) colxchg_column_release(trial->operands[i]);
  exercise(result, trial->input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const colxchg_scalar one = {COLXCHG_SCALAR_INT, .integer = 1};
  struct input input = {data, size};
  const uint8_t call = take_byte(&input), choice = take_byte(&input);
  struct trial trial = {&input,
                        {sizeof trial.options, (choice & 3) % 3, .allocator = &small_allocator,
                         .fill = choice & 4 ? NULL : &one},
                        random_column(&input),
                        .rows.count = -1};
  if (trial.column) try_call(&trial, call);
  colxchg_column_release(trial.column);
  expect_nothing_live();
  return 0;
}
