/* A column as text. */
#include "producers.h"

TEST(a_description_is_cut_to_its_room) {
  const struct node *words = NODE("u", 2, 3, {NONE, I32(0, 1, 3), TEXT("abc")});
  colxchg_column *column = column_of_node(NODE("+l", 1, 2, {NONE, I32(0, 2)}, {words}), CPU);
  char text[13];
  OK(colxchg_column_describe_type(column, text, sizeof text, &error));
  assert_string_equal(text, "list<string>");
  OK(colxchg_column_describe_type(column, text, 8, &error));
  assert_string_equal(text, "list...");
  REFUSED(colxchg_column_describe_values(column, NULL, text, 3, &error), COLXCHG_INVALID, "size");
  colxchg_column_release(column);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_description_is_cut_to_its_room),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
