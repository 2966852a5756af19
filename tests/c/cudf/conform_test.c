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

static colxchg_status export_dtype(colxchg_dtype dtype, struct bytes values, colxchg_device device,
                                   colxchg_column **out) {
  colxchg_column *column = column_of_view((colxchg_view){NULL, device, 1, dtype, LIST(2)}, values);
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  const colxchg_status status = colxchg_to_arrow_device(
      column, OPTIONS(.flags = COLXCHG_FLAG_CUDF_TYPES), &schema, &array, &error);
  colxchg_column_release(column);
  if (status) return status;
  OK(colxchg_from_arrow_device(&schema, &array, NULL, out, &error));
  schema.release(&schema);
  return COLXCHG_OK;
}

TEST_ON_BOTH(floats_that_arrow_lacks_become_float32_and_other_dtypes_are_refused) {
  colxchg_column *column = NULL;
  OK(export_dtype((colxchg_dtype){kDLBfloat, 16, 1}, OF(uint16_t, 0x3fc0, 0xc000), device,
                  &column));
  expect_and_release(column, NULL, I64(2), OF(float, 1.5F, -2));
  OK(export_dtype((colxchg_dtype){kDLFloat8_e4m3fn, 8, 1}, U8(0x3c, 0xc0), device, &column));
  expect_and_release(column, NULL, I64(2), OF(float, 1.5F, -2));
  REFUSED(export_dtype((colxchg_dtype){kDLComplex, 64, 1}, I64(0, 0), device, &column),
          COLXCHG_UNSUPPORTED, "cuDF has no type that holds complex64");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_HOST_AND_GPU(what_lies_under_a_null_value_of_a_dictionary_is_not_exposed),
      BOTH(floats_that_arrow_lacks_become_float32_and_other_dtypes_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
