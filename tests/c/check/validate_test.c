/* Each kind of buffer, corrupted, gives one error on the host and on the GPU, and no stray access.
 */
#include "producers.h"

#define STRINGS(offsets, text) NODE("u", 3, 3, {NONE, offsets, TEXT(text)})
/* An inline "ab", and then the view under test. */
#define VIEWS(...)                                                                                 \
  NODE("vu", 2, 4, {NONE, I32(2, 0x6261, 0, 0, __VA_ARGS__), TEXT("aaaaaaaaaaaaaa\xff"), I64(15)})
#define RUNS(rows, ...)                                                                            \
  NODE("+r", rows, 0,                                                                              \
       .children = {NODE("i", 3, 2, {NONE, I32(__VA_ARGS__)}, .name = "ends"), INTS(3)})

struct corruption {
  const struct node *node;
  const char *words;
  bool stops_a_move;
};

static void check_corruptions(colxchg_device device) {
  const int32_t aaaa = 0x61616161;
  const struct corruption corruptions[] = {
      {STRINGS(I32(-1, 1, 2, 3), "abc"), "\"t.x\": row 0 is bad: its offset is negative", true},
      {STRINGS(I32(0, 2, 1, 3), "abc"), "row 1 is bad: its end offset is less"},
      {STRINGS(I32(0, 1, 999999, 3), "abc"), "row 2 is bad: its end offset is less"},
      {NODE("u", 1, 3, {NONE, I32(0, 1)}), "row 0 is bad: its offset or size reaches past", true},
      {STRINGS(I32(0, 1, 2, 3), "a\xc3\xa9"), "row 1 is bad: its text is not valid UTF-8"},
      {STRINGS(I32(0, 0, 0, 3), "\xed\xa0\x80"), "row 2 is bad: its text"},
      {STRINGS(I32(0, 2, 2, 2), "\xc0\xaf"), "row 0 is bad: its text"},
      {NODE("U", 1, 3, {NONE, I64(0, 4), TEXT("\xf4\x90\x80\x80")}), "row 0 is bad: its text"},
      {NODE("+l", 2, 2, {NONE, I32(0, 2, 4)}, {INTS(3)}),
       "row 1 is bad: its offset or size reaches past", true},
      {NODE("+L", 1, 2, {NONE, I64(0, 1)}, {STRINGS(I32(0, 1, 2, 3), "ab\x80")}),
       "\"t.x.0\": row 2 is bad"},
      {NODE("+vl", 2, 3, {NONE, I32(0, 2), I32(1, 2)}, {INTS(3)}),
       "row 1 is bad: its offset or size reaches past", true},
      {NODE("+vL", 2, 3, {U8(1), I64(0, INT64_MAX), I64(1, INT64_MAX)}, {INTS(3)}, .null_count = 1),
       "row 1 is bad: its offset or size", true},
      {NODE("+vl", 1, 3, {NONE, I32(0), I32(-1)}, {INTS(3)}), "row 0 is bad: its size is negative",
       true},
      {VIEWS(13, aaaa, 1, 0), "row 1 is bad: its view names a data buffer", true},
      {VIEWS(13, aaaa, 0, 3), "row 1 is bad: its offset or size reaches past", true},
      {VIEWS(-13, aaaa, 0, 0), "row 1 is bad: its size is negative", true},
      {VIEWS(13, 0, 0, 0), "row 1 is bad: its view's prefix"},
      {VIEWS(1, aaaa, 0, 0), "row 1 is bad: its inline view is not padded"},
      {VIEWS(13, aaaa, 0, 2), "row 1 is bad: its text"},
      {NODE("c", 3, 2, {U8(6), I8(99, 2, -1)}, .null_count = 1, .dictionary = INTS(3)),
       "row 2 is bad: its index lies outside"},
      {NODE("L", 1, 2, {NONE, I64(INT64_MIN)}, .dictionary = INTS(3)), "row 0 is bad: its index"},
      {NODE("c", 1, 2, {NONE, I8(0)}, .dictionary = STRINGS(I32(0, 1, 2, 3), "a\xffz")),
       "\"t.x.<dictionary>\": row 1"},
      {NODE("+us:5", 2, 1, {I8(5, 6)}, {INTS(2)}), "row 1 is bad: its type id"},
      {NODE("+ud:5", 2, 2, {I8(5, -5), I32(0, 1)}, {INTS(2)}), "row 1 is bad: its type id", true},
      {NODE("+ud:5", 2, 2, {I8(5, 5), I32(0, 2)}, {INTS(2)}),
       "row 1 is bad: its offset or size reaches past", true},
      {NODE("+ud:5,6", 3, 2, {I8(5, 6, 5), I32(1, 0, 0)}, {INTS(2), INTS(1)}),
       "row 2 is bad: its offset is less than an earlier"},
      {RUNS(5, 2, 2, 5), "\"t.x.ends\": row 1 is bad: its run end"},
      {RUNS(5, 0, 2, 5), "\"t.x.ends\": row 0 is bad: its run end"},
      {RUNS(6, 1, 2, 4), "row 4 is bad: the run ends stop before it", true},
      {NODE("i", 3, 2, {U8(1), counting(3)}, .null_count = 1),
       "null_count is 1, but the bitmap has 2"},
      {NODE("i", 3, 2, {U8(1), counting(3)}), "null_count is 0, but the bitmap has 2"},
      {NODE("+m", 1, 2, {NONE, I32(0, 2)},
            {NODE("+s", 2, 1, {NONE},
                  {NODE("i", 2, 2, {U8(1), counting(2)}, .null_count = -1, .name = "key"),
                   INTS(2)})}),
       "\"t.x.0.key\": row 1 is bad: it is null"}};
  for (size_t i = 0; i < sizeof corruptions / sizeof *corruptions; i++) {
    struct node named = *corruptions[i].node;
    named.name = "x";
    const struct node *table = NODE("+s", named.length, 1, {NONE}, {&named}, .name = "t");
    colxchg_column *on_host = column_of_node(table, CPU), *column = column_of_node(table, device),
                   *moved = NULL;
    REFUSED(colxchg_column_validate(on_host, NULL, &error), COLXCHG_INVALID, corruptions[i].words);
    const colxchg_error first = error;
    assert_int_equal(colxchg_column_validate(column, NULL, &error), COLXCHG_INVALID);
    assert_string_equal(error.message, first.message);

    const colxchg_options *copying = OPTIONS(.copy = COLXCHG_COPY_ALWAYS, .device = CPU);
    if (corruptions[i].stops_a_move)
      REFUSED(colxchg_column_move(column, copying, &moved, &error), COLXCHG_INVALID,
              corruptions[i].words);
    else
      OK(colxchg_column_move(column, copying, &moved, &error));
    colxchg_column_release(moved);
    colxchg_column_release(column);
    colxchg_column_release(on_host);
  }
}

TEST_ON_BOTH(each_corruption_is_named_by_path_and_row) { check_corruptions(device); }

TEST_ON_BOTH(a_slice_is_bounded_by_the_last_offset_that_was_declared) {
  colxchg_column *column =
                     sliced(column_of_node(STRINGS(I32(0, 1, 999999, 3), "abc"), device), 0, 2),
                 *result = NULL;
  REFUSED(colxchg_column_validate(column, NULL, &error), COLXCHG_INVALID, "row 1 is bad");
  REFUSED(colxchg_column_move(column, OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &result, &error),
          COLXCHG_INVALID, "row 1 is bad");
  REFUSED(colxchg_column_part(column, COLXCHG_PART_VALUES, NULL, &result, &error), COLXCHG_INVALID,
          "row 1 is bad");
  column = sliced(column, 0, 1);
  OK(colxchg_column_validate(column, NULL, &error));
  colxchg_column_release(column);
}

TEST_ON_BOTH(the_first_bad_row_of_many_is_found_across_chunks) {
  enum { ROWS = 100000 };
  static int32_t indices[ROWS];
  const struct node *node =
      NODE("i", ROWS, 2, {NONE, {indices, sizeof indices}}, .dictionary = INTS(1));
  memset(indices, 0, sizeof indices);
  colxchg_column *chunks[2] = {column_of_node(node, device)}, *column = NULL, *result = NULL;
  for (int i = 54321; i < ROWS; i += 7) indices[i] = 1;
  chunks[1] = column_of_node(node, device);
  OK(colxchg_from_chunks(2, chunks, NULL, &column, &error));
  OK(colxchg_column_validate(chunks[0], NULL, &error));
  REFUSED(colxchg_column_validate(column, NULL, &error), COLXCHG_INVALID,
          "chunk 1: row 154321 is bad");
  REFUSED(colxchg_column_combine_chunks(column, NULL, &result, &error), COLXCHG_INVALID,
          "row 54321 is bad");
  REFUSED(colxchg_column_part(column, COLXCHG_PART_VALIDITY, NULL, &result, &error),
          COLXCHG_INVALID, "row 54321 is bad");
  for (int i = 0; i < 2; i++) colxchg_column_release(chunks[i]);
  colxchg_column_release(column);
}

TEST_ON_BOTH(good_text_and_anything_under_a_null_pass) {
  const struct node *nodes[] = {STRINGS(I32(0, 2, 5, 9), "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"),
                                VIEWS(13, 0x61616161, 0, 1),
                                NODE("u", 1, 3, {U8(0), I32(0, 1), TEXT("\xff")}, .null_count = 1),
                                NODE("z", 1, 3, {NONE, I32(0, 1), TEXT("\xff")}),
                                NODE("u", 2, 3, {NONE, I32(4, 4, 4)}),
                                NODE("vu", 1, 3, {U8(0), I32(-1, -1, -1, -1)}, .null_count = 1)};
  for (int i = 0; i < 6; i++) {
    colxchg_column *column = column_of_node(nodes[i], device), *moved = NULL;
    OK(colxchg_column_validate(column, NULL, &error));
    OK(colxchg_column_move(column, OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &moved, &error));
    OK(colxchg_column_validate(moved, NULL, &error));
    colxchg_column_release(moved);
    colxchg_column_release(column);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(each_corruption_is_named_by_path_and_row),
      BOTH(a_slice_is_bounded_by_the_last_offset_that_was_declared),
      BOTH(the_first_bad_row_of_many_is_found_across_chunks),
      BOTH(good_text_and_anything_under_a_null_pass),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
