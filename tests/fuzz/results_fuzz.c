/* A row function of any steps, for results of any type. Nothing is written outside their buffers,
 * though its two runs differ or it is given the wrong room, and without a fault they are valid. */
#include <colxchg/results.h>

#include "core/integer.h"
#include "exercise.h"
#include "random_column.h"

enum { MOST_ROWS = 40, SLOTS = 4, MOST_STEPS = 16 };

static void put_number(colxchg_slot slot, uint8_t value) {
  const bool is_float = slot.node->kind == COLXCHG_NODE_FLOAT,
             is_signed = slot.node->kind == COLXCHG_NODE_INT;
  switch (slot.node->width) {
  case 0: colxchg_put_bool(slot, value & 1); break;
  case 1: is_signed ? colxchg_put_int8(slot, (int8_t)value) : colxchg_put_uint8(slot, value); break;
  case 2: is_signed ? colxchg_put_int16(slot, value) : colxchg_put_uint16(slot, value); break;
  case 4:
    is_float    ? colxchg_put_float32(slot, value)
    : is_signed ? colxchg_put_int32(slot, value)
                : colxchg_put_uint32(slot, value);
    break;
  default:
    is_float    ? colxchg_put_float64(slot, value)
    : is_signed ? colxchg_put_int64(slot, value)
                : colxchg_put_uint64(slot, value);
  }
}

/* Each step acts on one of a few slots, and may leave a new one in another. */
static void write_row(colxchg_slot row, struct input *steps) {
  colxchg_slot slots[SLOTS] = {row, row, row, row};
  for (int64_t left = take_below(steps, MOST_STEPS); left > 0; left--) {
    const uint8_t step = take_byte(steps), value = take_byte(steps);
    const colxchg_slot slot = slots[step % SLOTS];
    colxchg_slot *made = &slots[step / SLOTS % SLOTS];
    switch (step >> 4 & 7) {
    case 0: *made = colxchg_member(slot, value % 5 - 1); break;
    case 1: colxchg_put_null(slot); break;
    case 2: colxchg_put_string(slot, (colxchg_bytes){(uint8_t[]){value, 'b'}, value % 3}); break;
    case 3:
    case 4: put_number(slot, value); break;
    default: *made = colxchg_append(slot);
    }
  }
}

/* Gives the first fault. */
static int32_t write_rows(const colxchg_results *results, struct input *steps) {
  const colxchg_result_table *table = colxchg_results_table(results);
  int32_t fault = COLXCHG_FAULT_NONE;
  for (int64_t row = 0; row < table->row_count; row++) {
    colxchg_writer writer;
    write_row(colxchg_begin_row(&writer, table, row, &fault), steps);
    colxchg_end_row(&writer);
  }
  return fault;
}

static void fill(colxchg_results *results, uint8_t choice, struct input *input) {
  const colxchg_options options = {sizeof options, .allocator = &small_allocator};
  const bool has_own_room = choice >= 224, runs_differ = choice & 1;
  struct input again = *input;
  int64_t counts[COLXCHG_MAX_LEVELS] = {0};
  colxchg_column *column = NULL;
  write_rows(results, input);
  for (int64_t level = 0; level < colxchg_results_table(results)->level_count; level++)
    counts[level] = has_own_room ? take_hostile(input) : 0;
  if (!worked(
          colxchg_results_allocate(results, has_own_room ? counts : NULL, &options, &last_error)) ||
      write_rows(results, runs_differ ? input : &again) || has_own_room ||
      !worked(colxchg_results_finish(results, NULL, &options, &column, &last_error)))
    return;
  CHECK(!colxchg_column_validate(column, NULL, &last_error));
  exercise(column, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const uint8_t zeros[MOST_ROWS];
  struct input input = {data, size};
  const uint8_t choice = take_byte(&input);
  const int64_t count = (take_byte(&input) + 2) % MOST_ROWS;
  struct arena *arena = arena_new();
  colxchg_column *rows = NULL;
  colxchg_lookup *lookup = NULL;
  colxchg_results *results = NULL;
  CHECK(!colxchg_from_view(
      &(colxchg_view){(void *)zeros, {COLXCHG_DEVICE_CPU}, 1, {COLXCHG_DTYPE_UINT, 8, 1}, &count},
      NULL, NULL, NULL, &rows, &last_error));
  CHECK(!colxchg_lookup_from_column(rows, NULL, &lookup, &last_error));
  worked(colxchg_results_new(lookup, random_schema(arena, &input, 0), NULL, &results, &last_error));
  arena_free(arena);
  colxchg_lookup_release(lookup);
  colxchg_column_release(rows);
  if (results) fill(results, choice, &input);
  colxchg_results_release(results);
  expect_nothing_live();
  return 0;
}
