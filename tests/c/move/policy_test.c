/* The policy "always" makes one copy, also where a call has to copy for another reason. */
#include "producers.h"

#define ALWAYS OPTIONS(.copy = COLXCHG_COPY_ALWAYS)

/* The blocks allocated for results since the last call. */
static int64_t new_blocks(void) {
  static int64_t seen;
  const int64_t before = seen;
  seen = colxchg_counter(COLXCHG_COUNTER_ALLOCATIONS);
  return seen - before;
}

TEST(a_part_is_copied_once_whatever_its_chunks) {
  for (int64_t length = 0; length < 2; length++) {
    colxchg_column *chunks[] = {column_of_node(INTS(2), CPU),
                                sliced(column_of_node(INTS(2), CPU), 0, length)},
                   *column = NULL, *part = NULL;
    OK(colxchg_from_chunks(2, chunks, NULL, &column, &error));
    new_blocks();
    OK(colxchg_column_part(column, COLXCHG_PART_VALUES, ALWAYS, &part, &error));
    assert_int_equal(new_blocks(), 1);
    expect_and_release(part, NEVER, I64(2 + length), length ? I32(0, 1, 0) : I32(0, 1));
    for (int i = 0; i < 2; i++) colxchg_column_release(chunks[i]);
    colxchg_column_release(column);
  }
}

TEST(a_lookup_copies_a_tensor_once_whatever_its_strides) {
  for (int strided = 0; strided < 2; strided++) {
    colxchg_column *column = ints(CPU, 3, LIST(2, 2, 2), strided ? LIST(1, 2, 4) : NULL);
    colxchg_lookup *lookup = NULL;
    new_blocks();
    OK(colxchg_lookup_from_column(column, ALWAYS, &lookup, &error));
    assert_int_equal(new_blocks(), 1);
    colxchg_lookup_release(lookup);
    colxchg_column_release(column);
  }
}

TEST(serialized_data_is_copied_once_whatever_its_alignment) {
  colxchg_column *column = column_of_node(INTS(3), CPU), *header = NULL, *data = NULL;
  OK(colxchg_column_serialize(column, NULL, &header, &data, &error));
  colxchg_column_release(column);
  const int64_t size = colxchg_column_length(data);
  for (int shift = 0; shift < 2; shift++) {
    char bytes[256] = {0};
    assert_true(size < (int64_t)sizeof bytes);
    memcpy(bytes + shift, colxchg_column_view(data)->data, (size_t)size);
    colxchg_column *shifted =
        sliced(column_of_view((colxchg_view){NULL, CPU, 1, BYTES(1), LIST(sizeof bytes)},
                              (struct bytes){bytes, sizeof bytes}),
               shift, size);
    new_blocks();
    OK(colxchg_column_deserialize(header, shifted, ALWAYS, &column, &error));
    assert_int_equal(new_blocks(), 1);
    colxchg_column_release(shifted);
    expect_and_release(column, NEVER, I64(3), I32(0, 1, 2));
  }
  colxchg_column_release(header);
  colxchg_column_release(data);
}

TEST_ON_BOTH(a_requested_copy_of_permuted_chunks_is_row_major) {
  colxchg_column *chunk = column_of_node(TENSOR("{\"shape\":[4,6],\"permutation\":[1,0]}"), CPU),
                 *column = NULL;
  OK(colxchg_from_chunks(2, (colxchg_column *[]){chunk, chunk}, NULL, &column, &error));
  colxchg_column_release(chunk);
  DLManagedTensorVersioned *tensor = NULL;
  OK(colxchg_to_dlpack_v1(column, OPTIONS(.copy = COLXCHG_COPY_ALWAYS, .device = device), &tensor,
                          &error));
  const struct bytes shape = I64(4, 6, 4), strides = I64(24, 4, 1);
  assert_memory_equal(tensor->dl_tensor.shape, shape.data, shape.size);
  assert_memory_equal(tensor->dl_tensor.strides, strides.data, strides.size);
  tensor->deleter(tensor);
  colxchg_column_release(column);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_part_is_copied_once_whatever_its_chunks),
      cmocka_unit_test(a_lookup_copies_a_tensor_once_whatever_its_strides),
      cmocka_unit_test(serialized_data_is_copied_once_whatever_its_alignment),
      BOTH(a_requested_copy_of_permuted_chunks_is_row_major),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
