/* The offsets, values, codes and validity of columns that have no tensor form. */
#include "producers.h"

TEST_ON_BOTH(strings_lists_and_decimals_reach_dlpack_by_their_parts) {
  const struct node *strings =
      NODE("u", 3, 3, {U8(5), I32(0, 1, 3, 5), TEXT("xaabb")}, .null_count = 1);
  colxchg_column *column = sliced(column_of_node(strings, device), 1, 2), *part = NULL;
  expect_part(column, COLXCHG_PART_OFFSETS, I64(3), I32(1, 3, 5));
  expect_part(column, COLXCHG_PART_VALUES, I64(5), TEXT("xaabb"));
  expect_part(column, COLXCHG_PART_VALIDITY, I64(2), U8(0, 1));
  REFUSED(colxchg_column_part(column, COLXCHG_PART_CODES, NULL, &part, &error), COLXCHG_UNSUPPORTED,
          "no codes");
  expect_no_tensor(column, NULL, COLXCHG_UNSUPPORTED, "offsets, values");
  column = sliced(
      column_of_node(NODE("+vL", 2, 3, {NONE, I64(0, 2), I64(3, 1)}, {INTS(3)}), device), 1, 1);
  expect_part(column, COLXCHG_PART_OFFSETS, I64(1), I64(2));
  expect_part(column, COLXCHG_PART_SIZES, I64(1), I64(1));
  expect_part(column, COLXCHG_PART_VALUES, I64(3), I32(0, 1, 2));
  colxchg_column_release(column);
  for (int wide = 0; wide < 2; wide++) {
    column = sliced(
        column_of_node(NODE(wide ? "d:20,2" : "d:10,2,64", 2, 2, {NONE, counting(8)}), device), 1,
        1);
    expect_part(column, COLXCHG_PART_VALUES, wide ? I64(1, 16) : I64(1),
                wide ? I32(4, 5, 6, 7) : I32(2, 3));
    expect_no_tensor(column, NULL, COLXCHG_UNSUPPORTED, "no tensor form");
  }
  column = ints(device, 2, LIST(2, 2), NULL);
  expect_part(column, COLXCHG_PART_VALIDITY, I64(2), U8(1, 1));
  expect_part(column, COLXCHG_PART_MASK, I64(2, 2), U8(1, 1, 1, 1));
  colxchg_column_release(column);
}

TEST_ON_BOTH(nulls_hidden_in_values_show_in_the_validity) {
  const struct node *values = NODE("i", 3, 2, {U8(5), I32(7, 8, 9)}, .null_count = 1);
  colxchg_column *column = sliced(column_of_node(NODE("c", 4, 2, {U8(0x0b), I8(0, 1, 99, 2)},
                                                      .null_count = 1, .dictionary = values),
                                                 device),
                                  1, 3),
                 *codes = NULL;
  expect_part(column, COLXCHG_PART_VALIDITY, I64(3), U8(0, 0, 1));
  OK(colxchg_column_part(column, COLXCHG_PART_CODES, NEVER, &codes, &error));
  expect_no_tensor(column, NULL, COLXCHG_UNSUPPORTED, "codes, values");
  expect_and_release(codes, FILL(-1), I64(3), I8(1, -1, 2));
  const struct node *nodes[] = {
      NODE("+r", 3, 0, .children = {NODE("i", 3, 2, {NONE, I32(2, 3, 9)}), values}, .offset = 1),
      NODE("+ud:5,7", 3, 2, {I8(7, 5, 5), I32(0, 1, 2)}, {values, INTS(1)}),
      NODE("+us:5,7", 3, 1, {I8(7, 5, 7)}, {values, INTS(3)}), NODE("n", 3)};
  for (int i = 0; i < 4; i++) {
    column = sliced(column_of_node(nodes[i], device), 1, 2);
    expect_part(column, COLXCHG_PART_VALIDITY, I64(2), U8(0, i < 3));
    colxchg_column_release(column);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(strings_lists_and_decimals_reach_dlpack_by_their_parts),
      BOTH(nulls_hidden_in_values_show_in_the_validity),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
