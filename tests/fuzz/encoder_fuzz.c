/* A stored encoder. Its size and its checksum are made right, so that the rest is reached. */
#include <stdlib.h>
#include <string.h>

#include "core/hash.h"
#include "exercise.h"

enum { SIZE_AT = 16, WORD = 8, MOST_RESULTS = 16 };

static colxchg_column *tensor(const void *data, colxchg_dtype dtype, int32_t rank,
                              const int64_t *shape) {
  colxchg_column *column = NULL;
  CHECK(
      !colxchg_from_view(&(colxchg_view){(void *)data, {COLXCHG_DEVICE_CPU, 0}, rank, dtype, shape},
                         NULL, NULL, NULL, &column, &last_error));
  return column;
}

/* Two rows, with the names that the seeds use. */
static colxchg_column *make_table(void) {
  static const int64_t numbers[12] = {7, -5, 0, 1, 2}, offsets[] = {0, 1, 2};
  const colxchg_dtype wide = {COLXCHG_DTYPE_INT, 64, 1};
  colxchg_column *parts[] = {NULL,
                             tensor(numbers, wide, 1, (int64_t[]){2}),
                             tensor(numbers, wide, 3, (int64_t[]){2, 2, 3}),
                             NULL,
                             tensor("by", (colxchg_dtype){COLXCHG_DTYPE_UINT, 8, 1}, 1,
                                    (int64_t[]){2}),
                             tensor(offsets, wide, 1, (int64_t[]){3})},
                 *table = NULL;
  colxchg_jagged_options rows = {sizeof rows, COLXCHG_JAGGED_STRING, parts[5]};
  CHECK(!colxchg_from_jagged(parts[4], &rows, NULL, &parts[0], &last_error));
  rows.type = 0;
  CHECK(!colxchg_from_jagged(parts[0], &rows, NULL, &parts[3], &last_error));
  CHECK(!colxchg_from_children(4, parts, (const char *[]){"w", "n", "image", "l"}, NULL, &table,
                               &last_error));
  for (int i = 0; i < 6; i++) colxchg_column_release(parts[i]);
  return table;
}

static void use(colxchg_encoder *encoder, const uint8_t *stored, size_t size) {
  const int64_t count = colxchg_encoder_result_count(encoder);
  colxchg_column *again = NULL, *table = make_table(), *results[MOST_RESULTS] = {0};
  CHECK(!colxchg_encoder_serialize(encoder, &again, &last_error));
  CHECK(colxchg_column_length(again) == (int64_t)size &&
        !memcmp(colxchg_column_view(again)->data, stored, size));
  colxchg_column_release(again);
  for (int64_t output = 0; colxchg_encoder_output_info(encoder, output); output++) {
    const colxchg_input_info *input = colxchg_encoder_input_info(encoder, output, 0);
    if (input->category_count < 0) continue;
    CHECK(!colxchg_encoder_categories(encoder, output, 0, &again, &last_error));
    CHECK(colxchg_column_length(again) == input->category_count);
    colxchg_column_release(again);
  }
  const colxchg_status status =
      count > MOST_RESULTS
          ? COLXCHG_OK
          : (colxchg_encoder_apply(
                encoder, table,
                &(colxchg_options){sizeof(colxchg_options), .allocator = &small_allocator}, results,
                &last_error));
  worked_in_range(status);
  for (int i = 0; i < MOST_RESULTS; i++) colxchg_column_release(results[i]);
  colxchg_column_release(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint8_t *stored = exact_copy(data, size);
  colxchg_encoder *encoder = NULL;
  if (size >= SIZE_AT + 2 * WORD) {
    memcpy(stored + SIZE_AT, &size, WORD);
    memcpy(stored + size - WORD, &(uint64_t){hash_bytes(HASH_SEED, stored, size - WORD)}, WORD);
  }
  if (worked(colxchg_encoder_deserialize(stored, size, &encoder, &last_error)))
    use(encoder, stored, size);
  else
    CHECK(!encoder);
  colxchg_encoder_release(encoder);
  free(stored);
  expect_nothing_live();
  return 0;
}
