/* Serialized columns, their descriptions, and tensors of new memory. */
#include "producers.h"

#define WORDS NODE("u", 3, 3, {U8(5), I32(0, 1, 1, 3), TEXT("abc")}, .null_count = 1)
#define LONG_VIEW I32(13, 0x64636261, 0, 0)

/* Each is a column of one layout or more, and how it reads. */
static const char *sample(int index, colxchg_device device, colxchg_column **out) {
  const struct node *const nodes[] = {
      WORDS,
      NODE("+l", 2, 2, {NONE, I32(0, 1, 3, 3)}, {WORDS}, .offset = 1),
      NODE("vu", 1, 4, {NONE, LONG_VIEW, TEXT("abcdefghijklm"), I64(13)}),
      NODE("c", 2, 2, {NONE, I8(2, 0)}, .dictionary = WORDS),
      NODE("+ud:5,7", 2, 2, {I8(7, 5), I32(2, 1)}, {INTS(2), WORDS}),
      NODE("+r", 3, 0, .children = {NODE("i", 2, 2, {NONE, I32(2, 3)}), INTS(2)}),
      NODE("+vl", 2, 3, {NONE, I32(1, 0), I32(1, 2)}, {INTS(2)}),
      NODE("+s", 1, 1, {NONE},
           {NODE("b", 1, 2, {NONE, U8(1)}, .name = "x", .extension = "e", .settings = "")})};
  static const char *const texts[] = {"[\"a\", null, \"bc\"]",
                                      "[[null, \"bc\"], []]",
                                      "[\"abcdefghijklm\"]",
                                      "[\"bc\", \"a\"]",
                                      "[\"bc\", 1]",
                                      "[0, 0, 1]",
                                      "[[1], [0, 1]]",
                                      "[{x: true}]",
                                      "[[0, 2, 4], [1, 3, 5]]",
                                      NULL};
  if (!texts[index]) return NULL;
  *out = texts[index + 1]
             ? column_of_node(nodes[index], device)
             : column_of_view((colxchg_view){NULL, device, 2, INT32, LIST(2, 3), LIST(1, 2)},
                              counting(6));
  return texts[index];
}

static void expect_text(colxchg_column *column, const char *expected) {
  char text[200];
  OK(colxchg_column_describe_values(column, NULL, text, sizeof text, &error));
  assert_string_equal(text, expected);
}

static void round_trip(colxchg_device device) {
  colxchg_column *column = NULL, *header = NULL, *data = NULL, *loaded = NULL;
  const char *text = NULL;
  for (int index = 0; (text = sample(index, device, &column)); index++) {
    expect_text(column, text);
    OK(colxchg_column_serialize(column, NULL, &header, &data, &error));
    colxchg_column_release(column);
    OK(colxchg_column_deserialize(header, data, OPTIONS(.device = device), &loaded, &error));
    colxchg_column_release(header);
    colxchg_column_release(data);
    assert_int_equal(colxchg_column_device(loaded).type, device.type);
    expect_text(loaded, text);
    colxchg_column_release(loaded);
  }
}

TEST(each_layout_survives_on_the_host) { round_trip(CPU); }

TEST(each_layout_survives_from_a_gpu) {
  NEEDS_GPU();
  round_trip(CUDA);
  OK(colxchg_trim(&error));
}

/* A copy of exactly `size` bytes, so that the sanitizer sees any read past it. */
static colxchg_column *copy_of(const colxchg_column *bytes, int64_t size) {
  return column_of_view((colxchg_view){NULL, CPU, 1, BYTES(1), LIST(size)},
                        (struct bytes){colxchg_column_view(bytes)->data, (size_t)size});
}

/* Takes both parts. If they load, all that the column can reach is read. */
static colxchg_status load(colxchg_column *parts[2]) {
  colxchg_column *loaded = NULL, *copy = NULL;
  char text[100];
  const colxchg_status status =
      colxchg_column_deserialize(parts[0], parts[1], NULL, &loaded, &error);
  if (!status) {
    OK(colxchg_column_move(loaded, OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &copy, &error));
    OK(colxchg_column_describe_values(loaded, NULL, text, sizeof text, &error));
  }
  colxchg_column *const made[] = {loaded, copy, parts[0], parts[1]};
  for (int i = 0; i < 4; i++) colxchg_column_release(made[i]);
  return status;
}

TEST(damage_to_any_byte_is_refused_or_harmless_and_a_cut_is_refused) {
  colxchg_column *column = NULL, *whole[2], *parts[2];
  for (int index = 0; sample(index, CPU, &column); index++) {
    OK(colxchg_column_serialize(column, NULL, &whole[0], &whole[1], &error));
    for (int side = 0; side < 2; side++)
      for (int64_t size = colxchg_column_length(whole[side]), at = 0; at < size; at++) {
        static const uint8_t flips[] = {0x01, 0x40, 0x80, 0xFF};
        for (size_t flip = 0; flip < sizeof flips; flip++) {
          colxchg_column_retain(parts[!side] = whole[!side]);
          parts[side] = copy_of(whole[side], size);
          ((uint8_t *)colxchg_column_view(parts[side])->data)[at] ^= flips[flip];
          assert_true(load(parts) <= COLXCHG_UNSUPPORTED);
        }
        colxchg_column_retain(parts[!side] = whole[!side]);
        parts[side] = copy_of(whole[side], at);
        assert_int_equal(load(parts), COLXCHG_INVALID);
      }
    colxchg_column_release(whole[0]);
    colxchg_column_release(whole[1]);
    colxchg_column_release(column);
  }
}

TEST(a_header_must_be_bytes) {
  colxchg_column *column = column_of_node(WORDS, CPU);
  REFUSED(colxchg_column_deserialize(column, column, NULL, &column, &error), COLXCHG_INVALID,
          "header must be");
  colxchg_column_release(column);
}

TEST(a_new_tensor_is_writable_and_row_major) {
  colxchg_column *column = NULL;
  colxchg_view prototype = {NULL, CPU, 2, INT32, LIST(2, 3), LIST(1, 9)};
  OK(colxchg_column_allocate(&prototype, NULL, &column, &error));
  assert_false(colxchg_column_is_read_only(column));
  memcpy(colxchg_column_view(column)->data, counting(6).data, counting(6).size);
  expect_text(column, "[[0, 1, 2], [3, 4, 5]]");
  colxchg_column_release(column);
  prototype.shape = LIST(2, -1);
  REFUSED(colxchg_column_allocate(&prototype, NULL, &column, &error), COLXCHG_INVALID,
          "prototype.shape[1]");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_layout_survives_on_the_host),
      cmocka_unit_test(each_layout_survives_from_a_gpu),
      cmocka_unit_test(damage_to_any_byte_is_refused_or_harmless_and_a_cut_is_refused),
      cmocka_unit_test(a_header_must_be_bytes),
      cmocka_unit_test(a_new_tensor_is_writable_and_row_major),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
