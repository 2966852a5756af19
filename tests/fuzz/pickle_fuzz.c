/* The serialized form. An input is the header's size in two bytes, the header, and the data. */
#include "arena.h"
#include "core/integer.h"
#include "exercise.h"

static colxchg_column *take_byte_column(struct input *input, int64_t size, int shift) {
  struct arena *arena = arena_new();
  const colxchg_view view = {arena_block(arena, size, shift),
                             {COLXCHG_DEVICE_CPU, 0},
                             1,
                             {COLXCHG_DTYPE_UINT, 8, 1},
                             &size};
  colxchg_column *column = NULL;
  take_bytes(input, view.data, (size_t)size);
  CHECK(!colxchg_from_view(&view, arena_free, arena, NULL, &column, &last_error));
  return column;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct input input = {data, size};
  const int64_t claimed = take_below(&input, 1 << 16);
  /* The top bit misaligns both, which makes the library copy the data. */
  const int shift = (int)(claimed >> 15);
  colxchg_column *header =
      take_byte_column(&input, smaller(claimed & INT16_MAX, (int64_t)input.left), shift);
  colxchg_column *block = take_byte_column(&input, (int64_t)input.left, shift), *column = NULL;
  if (worked(colxchg_column_deserialize(header, block, NULL, &column, &last_error)))
    CHECK(!colxchg_column_validate(column, NULL, &last_error));
  else
    CHECK(!column);
  colxchg_column_release(header);
  colxchg_column_release(block);
  exercise_fully(column);
  expect_nothing_live();
  return 0;
}
