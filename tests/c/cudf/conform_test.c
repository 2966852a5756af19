/* cuDF's form of data that other libraries do not make. tests/ctypes has the rest. */
#include "producers.h"

/* The second value is null. */
static void expect_valid_dictionary(const struct node *values, colxchg_device device,
                                    const char *expected) {
  colxchg_column *column =
      column_of_node(NODE("i", 2, 2, {NONE, I32(1, 0)}, .dictionary = values), device);
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  char text[64];
  OK(colxchg_to_arrow_device(column, OPTIONS(.flags = COLXCHG_FLAG_CUDF), &schema, &array, &error));
  colxchg_column_release(column);
  assert_int_equal(array.array.null_count, 1);
  OK(colxchg_from_arrow_device(&schema, &array, NULL, &column, &error));
  schema.release(&schema);
  OK(colxchg_column_validate(column, NULL, &error));
  OK(colxchg_column_describe_values(column, NULL, text, sizeof text, &error));
  assert_string_equal(text, expected);
  colxchg_column_release(column);
}

TEST_ON_HOST_AND_GPU(what_lies_under_a_null_value_of_a_dictionary_is_not_exposed) {
  expect_valid_dictionary(
      NODE("vu", 2, 3, {U8(1), I32(1, 'a', 0, 0, 99, 0, 7, 1000), NONE}, .null_count = 1), device,
      "[null, \"a\"]");
  expect_valid_dictionary(
      NODE("c", 2, 2, {U8(1), I8(1, 99)}, .null_count = 1, .dictionary = INTS(2)), device,
      "[null, 1]");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_HOST_AND_GPU(what_lies_under_a_null_value_of_a_dictionary_is_not_exposed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
