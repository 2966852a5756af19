/* The metadata of tensor types, and fills as each dtype holds them. */
#include <math.h>

#include "producers.h"

TEST(bad_tensor_metadata_is_refused) {
  static const char *const bad[] = {"",
                                    "{}",
                                    "{\"shape\":[2,3,5]}",
                                    "{\"shape\":[24]",
                                    "{\"shape\":[-24]}",
                                    "{\"shape\":[24]}x",
                                    "{\"shape\":24}",
                                    "{\"shape\":[2,12],\"permutation\":[1,1]}",
                                    "{\"shape\":[2,12],\"permutation\":[0,64]}",
                                    "{\"shape\":[2,12],\"permutation\":[0]}"};
  for (int i = 0; i < 10; i++)
    expect_no_tensor(column_of_node(TENSOR(bad[i]), CPU), NULL, COLXCHG_INVALID,
                     "arrow.fixed_shape_tensor");
  expect_no_tensor(
      column_of_node(NODE("w:4", 1, 2, {NONE, I32(0)}, .extension = "colxchg.dlpack_dtype",
                          .settings = "{\"code\":4,\"bits\":16,\"lanes\":1}"),
                     CPU),
      NULL, COLXCHG_INVALID, "as wide as");
}

static colxchg_column *one_null(const char *format) {
  return column_of_node(NODE(format, 1, 2, {U8(0), I64(0)}, .null_count = 1), CPU);
}

#define REAL(value) OPTIONS(.fill = &(colxchg_scalar){COLXCHG_SCALAR_FLOAT, .real = (value)})
#define NEAR(value, side)                                                                          \
  OPTIONS(.fill = &(colxchg_scalar){COLXCHG_SCALAR_ROUNDED, .real = (value), .integer = (side)})

TEST(a_fill_is_rounded_to_a_float_and_must_fit_anything_else) {
  expect_and_release(one_null("g"), REAL(0.1), I64(1), OF(double, 0.1));
  expect_and_release(one_null("f"), REAL(0.1), I64(1), OF(float, 0.1F));
  expect_and_release(one_null("f"), REAL(-1e-42), I64(1), OF(float, -1e-42F));
  expect_and_release(one_null("f"), FILL(0), I64(1), OF(float, 0));
  expect_and_release(one_null("e"), FILL(-2049), I64(1), OF(uint16_t, 0xe800));
  expect_and_release(one_null("e"), NEAR(2049, 1), I64(1), OF(uint16_t, 0x6801));
  expect_and_release(one_null("e"), NEAR(2051, -1), I64(1), OF(uint16_t, 0x6801));
  expect_and_release(one_null("g"), NEAR(0.1, -1), I64(1), OF(double, 0.1));
  expect_no_tensor(one_null("l"), NEAR(1, 1), COLXCHG_INVALID, "does not fit");
  expect_and_release(one_null("e"), REAL(NAN), I64(1), OF(uint16_t, 0x7e00));
  expect_and_release(one_null("c"), FILL(-128), I64(1), I8(-128));
  expect_and_release(one_null("b"), FILL(1), I64(1), U8(1));
  expect_and_release(one_null("L"),
                     OPTIONS(.fill = &(colxchg_scalar){COLXCHG_SCALAR_UINT, .integer = -1}), I64(1),
                     I64(-1));
  expect_and_release(one_null("s"),
                     OPTIONS(.fill = &(colxchg_scalar){COLXCHG_SCALAR_BYTES, 2, .bytes = "ab"}),
                     I64(1), TEXT("ab"));
  expect_no_tensor(one_null("e"), REAL(65520), COLXCHG_INVALID, "does not fit");
  expect_no_tensor(one_null("c"), FILL(128), COLXCHG_INVALID, "int8");
  expect_no_tensor(one_null("L"), FILL(-1), COLXCHG_INVALID, "uint64");
  expect_no_tensor(one_null("b"), FILL(2), COLXCHG_INVALID, "bool");
  expect_no_tensor(one_null("l"), REAL(0.5), COLXCHG_INVALID, "does not fit");
  expect_no_tensor(one_null("l"), REAL(NAN), COLXCHG_INVALID, "does not fit");
  expect_no_tensor(one_null("l"),
                   OPTIONS(.fill = &(colxchg_scalar){COLXCHG_SCALAR_BYTES, 2, .bytes = "ab"}),
                   COLXCHG_INVALID, "needs 8");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bad_tensor_metadata_is_refused),
      cmocka_unit_test(a_fill_is_rounded_to_a_float_and_must_fit_anything_else),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
