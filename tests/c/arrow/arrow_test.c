/* Arrow in and out: ownership, slices, composition, limits and bad input. */
#include "producers.h"

#define TABLE                                                                                      \
  NODE("+s", 4, 1, {NONE},                                                                         \
       {NODE("i", 4, 2, {NONE, counting(4)}, .name = "a"),                                         \
        NODE("u", 4, 3, {NONE, I32(0, 1, 3, 5, 5), TEXT("xaabb")}, .name = "b")})

static struct ArrowDeviceArray exported(colxchg_column *column, const colxchg_options *options) {
  struct ArrowDeviceArray array;
  memset(&array, 0xff, sizeof array);
  OK(colxchg_to_arrow_device(column, options, NULL, &array, &error));
  assert_memory_equal(array.reserved, LIST(0, 0, 0), sizeof array.reserved);
  colxchg_column_release(column);
  return array;
}

TEST(a_child_moved_out_outlives_its_parent) {
  const int before = releases;
  colxchg_column *column = column_of_node(TABLE, CPU);
  struct ArrowSchema schema;
  struct ArrowArray array;
  OK(colxchg_to_arrow(column, NULL, &schema, &array, &error));
  colxchg_column_release(column);
  struct ArrowSchema field = *schema.children[1];
  struct ArrowArray child = *array.children[1];
  schema.children[1]->release = NULL;
  array.children[1]->release = NULL;
  schema.release(&schema);
  array.release(&array);
  assert_null(schema.release);
  assert_null(array.release);
  assert_int_equal(releases, before);
  assert_string_equal(field.name, "b");
  assert_memory_equal(child.buffers[2], "xaabb", 5);
  field.release(&field);
  child.release(&child);
  assert_int_equal(releases, before + 1);
}

TEST(a_sliced_table_leaves_with_its_offset_in_the_columns) {
  struct ArrowDeviceArray table =
      exported(sliced(column_of_node(TABLE, CPU), 1, 2), OPTIONS(.copy = COLXCHG_COPY_NEVER));
  assert_int_equal(table.device_id, -1);
  assert_null(table.sync_event);
  assert_int_equal(table.array.offset, 0);
  assert_int_equal(table.array.children[1]->offset, 1);
  assert_int_equal(table.array.children[1]->length, 2);
  table.array.release(&table.array);
}

TEST(a_table_is_inspected_by_index_and_by_name) {
  colxchg_column *table = column_of_node(TABLE, CPU), *result = NULL;
  int64_t index = -1;
  assert_string_equal(colxchg_column_format(table), "+s");
  assert_string_equal(colxchg_column_name(table), "");
  assert_int_equal(colxchg_column_child_count(table), 2);
  assert_null(colxchg_column_child_name(table, 2));
  assert_null(colxchg_column_view(table));
  OK(colxchg_column_find_child(table, "b", &index, &error));
  assert_string_equal(colxchg_column_child_name(table, index), "b");
  REFUSED(colxchg_column_find_child(table, "c", &index, &error), COLXCHG_INVALID, "\"c\"");
  REFUSED(colxchg_column_child(table, 2, NULL, &result, &error), COLXCHG_INVALID, "index 2");
  REFUSED(colxchg_column_chunk(table, 1, &result, &error), COLXCHG_INVALID, "index 1");
  REFUSED(colxchg_column_slice(table, 3, 2, &result, &error), COLXCHG_INVALID, "4 rows");
  REFUSED(colxchg_column_slice(table, 1, INT64_MAX, &result, &error), COLXCHG_INVALID, "4 rows");
  colxchg_column_release(table);
}

TEST_ON_BOTH(an_empty_string_column_always_leaves_with_an_offset) {
  colxchg_column *columns[] = {
      sliced(column_of_node(NODE("u", 3, 3, {NONE, I32(0, 1, 3, 5), TEXT("xaabb")}), device), 1, 0),
      column_of_node(NODE("u", 0, 3, .offset = 5), device)};
  for (int i = 0; i < 2; i++) {
    OK(colxchg_column_validate(columns[i], NULL, &error));
    expect_part(columns[i], COLXCHG_PART_OFFSETS, I64(1), I32(i ? 0 : 1));
    struct ArrowDeviceArray array = exported(columns[i], NULL);
    assert_int_equal(array.array.length, 0);
    assert_non_null(array.array.buffers[1]);
    array.array.release(&array.array);
  }
}

TEST(the_null_type_may_come_with_a_buffer_and_leaves_with_none) {
  struct ArrowDeviceArray array = exported(column_of_node(NODE("n", 1, 1), CPU), NULL);
  assert_int_equal(array.array.n_buffers, 0);
  assert_int_equal(array.array.null_count, 1);
  array.array.release(&array.array);
}

TEST_ON_BOTH(an_unknown_null_count_stays_so_unless_asked) {
  for (int asked = 0; asked < 2; asked++) {
    colxchg_column *column =
        sliced(column_of_node(
                   NODE("i", 20, 2, {U8(0xf5, 0x7f, 0x0e), counting(20)}, .null_count = 4), device),
               2, 15);
    int64_t nulls = 0;
    OK(colxchg_column_null_count(column, NULL, &nulls, &error));
    assert_int_equal(nulls, 3);
    struct ArrowDeviceArray array =
        exported(column, OPTIONS(.flags = asked ? COLXCHG_FLAG_COUNT_NULLS : 0));
    assert_int_equal(array.array.null_count, asked ? 3 : -1);
    array.array.release(&array.array);
  }
}

TEST(the_event_of_an_unknown_device_is_forwarded_but_never_awaited) {
  struct ArrowSchema schema;
  struct ArrowDeviceArray input;
  colxchg_column *column = NULL;
  DLManagedTensorVersioned *tensor = NULL;
  int event = 0;
  arrow_of(INTS(4), ROCM, &schema, &input);
  input.sync_event = &event;
  OK(colxchg_from_arrow_device(&schema, &input, NULL, &column, &error));
  REFUSED(colxchg_to_dlpack_v1(column, NULL, &tensor, &error), COLXCHG_UNSUPPORTED, "rocm:1");
  REFUSED(colxchg_column_validate(column, NULL, &error), COLXCHG_UNSUPPORTED, "rocm:1");
  struct ArrowDeviceArray output = exported(column, NULL);
  assert_ptr_equal(output.sync_event, &event);
  output.array.release(&output.array);
  schema.release(&schema);
}

TEST_ON_BOTH(a_table_is_made_of_tensors_and_differently_chunked_columns) {
  colxchg_column *pieces[] = {column_of_node(INTS(1), device), column_of_node(INTS(0), device),
                              column_of_node(INTS(3), device)};
  colxchg_column *children[] = {NULL, column_of_view(
                                          (colxchg_view){NULL, device, 1, INT32, LIST(4), LIST(2)},
                                          counting(8))},
                 *table = NULL, *child = NULL;
  OK(colxchg_from_chunks(3, pieces, NULL, &children[0], &error));
  assert_int_equal(colxchg_column_chunk_count(children[0]), 3);
  REFUSED(
      colxchg_from_children(2, children, NULL, OPTIONS(.copy = COLXCHG_COPY_NEVER), &table, &error),
      COLXCHG_WOULD_COPY, "children[1]");
  REFUSED(colxchg_from_children(2, pieces, NULL, NULL, &table, &error), COLXCHG_INVALID,
          "children[1] has 0 rows");
  OK(colxchg_from_children(2, children, (const char *[]){"x", "y"}, NULL, &table, &error));
  REFUSED(colxchg_from_chunks(2, (colxchg_column *[]){table, pieces[0]}, NULL, &child, &error),
          COLXCHG_INVALID, "differs in type");
  assert_int_equal(colxchg_column_chunk_count(table), 2);
  assert_int_equal(reason_for(table, COLXCHG_EXPORT_ARROW_DEVICE, NULL), COLXCHG_REASON_CHUNKS);
  for (int i = 0; i < 2; i++) {
    OK(colxchg_column_child(table, i, NULL, &child, &error));
    assert_string_equal(colxchg_column_name(child), i ? "y" : "x");
    expect_tensor(child, NULL, I64(4), i ? I32(0, 2, 4, 6) : I32(0, 0, 1, 2));
    colxchg_column_release(child);
    colxchg_column_release(children[i]);
  }
  for (int i = 0; i < 3; i++) colxchg_column_release(pieces[i]);
  colxchg_column_release(table);
}

static void expect_refusal(const struct ArrowSchema *schema, struct ArrowDeviceArray *array,
                           colxchg_status status, const char *words) {
  const int before = releases;
  const struct ArrowArray original = array->array;
  colxchg_column *column = NULL;
  REFUSED(colxchg_from_arrow_device(schema, array, NULL, &column, &error), status, words);
  assert_null(column);
  assert_memory_equal(&array->array, &original, sizeof original);
  assert_int_equal(releases, before);
}

static void expect_bad_node(const struct node *node, colxchg_status status, const char *words) {
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  arrow_of(node, CPU, &schema, &array);
  expect_refusal(&schema, &array, status, words);
  schema.release(&schema);
  array.array.release(&array.array);
}

TEST(bad_formats_are_refused) {
  expect_bad_node(NODE(NULL), COLXCHG_INVALID, "schema.format is NULL");
  static const char *const unknown[] = {"", "q", "ii", "_pli256", "tsx:", "tss", "+x", "v"};
  for (int i = 0; i < 8; i++) expect_bad_node(NODE(unknown[i]), COLXCHG_UNSUPPORTED, "is unknown");
  static const char *const malformed[] = {"w:",      "w:-1",      "w:99999999999", "+w:2x",
                                          "d:5",     "d:5,2,100", "d:0,0",         "+us:1,1",
                                          "+ud:128", "+us:1,"};
  for (int i = 0; i < 10; i++)
    expect_bad_node(NODE(malformed[i]), COLXCHG_INVALID, "bad parameters");
  expect_bad_node(NODE("+l"), COLXCHG_INVALID, "schema.n_children is 0");
  expect_bad_node(NODE("+us:0,1", .children = {INTS(1)}), COLXCHG_INVALID, "needs 2");
  expect_bad_node(NODE("+m", .children = {INTS(1)}), COLXCHG_INVALID, "key and a value");
  expect_bad_node(NODE("+r", .children = {NODE("f"), INTS(1)}), COLXCHG_INVALID, "run ends");
  expect_bad_node(NODE("f", .dictionary = INTS(1)), COLXCHG_INVALID, "schema.dictionary");
}

TEST(bad_arrays_are_refused_by_their_path_and_field) {
  expect_bad_node(NODE("i", 1, 3, {NONE, I32(1)}), COLXCHG_INVALID, "array.n_buffers is 3");
  expect_bad_node(NODE("vu", 0, 2), COLXCHG_INVALID, "array.n_buffers is 2");
  expect_bad_node(NODE("vu", 0, 4), COLXCHG_INVALID, "sizes of the data buffers");
  expect_bad_node(NODE("i", -1, 2), COLXCHG_INVALID, "array.length is -1");
  expect_bad_node(NODE("l", 1, 2, {NONE, I64(1)}, .offset = INT64_MAX), COLXCHG_INVALID,
                  "overflow");
  expect_bad_node(NODE("i", 1, 2, {U8(0), I32(1)}, .null_count = 2), COLXCHG_INVALID,
                  "array.null_count is 2");
  expect_bad_node(NODE("i", 1, 2, {NONE, I32(1)}, .null_count = 1), COLXCHG_INVALID,
                  "no validity bitmap");
  expect_bad_node(NODE("+w:2", 2, 1, {NONE}, {INTS(5)}, .offset = 1), COLXCHG_INVALID,
                  "at least 6");
  expect_bad_node(
      NODE("+s", 1, 1, {NONE},
           {NODE("+l", 1, 2, {NONE, I32(0, 1)}, {NODE("i", 1, 2, .name = "item")}, .name = "a")}),
      COLXCHG_INVALID, "column \"a.item\": array.buffers[1] is NULL");
}

TEST(null_and_released_structs_are_refused) {
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  colxchg_column *column = NULL;
  arrow_of(TABLE, CPU, &schema, &array);
  REFUSED(colxchg_from_arrow(&schema, NULL, NULL, &column, &error), COLXCHG_INVALID,
          "array is NULL");
  expect_refusal(NULL, &array, COLXCHG_INVALID, "schema is NULL");
  expect_refusal(&(struct ArrowSchema){"i"}, &array, COLXCHG_INVALID, "schema.release is NULL");
  expect_refusal(&schema, &(struct ArrowDeviceArray){0}, COLXCHG_INVALID, "array.release is NULL");
  expect_refusal(&schema, &(struct ArrowDeviceArray){array.array, 0, 99}, COLXCHG_UNSUPPORTED,
                 "device type 99");
  expect_refusal(schema.children[0], &array, COLXCHG_INVALID, "array.n_buffers");
  schema.metadata = (const char *)(int32_t[]){1, -4};
  expect_refusal(&schema, &array, COLXCHG_INVALID, "schema.metadata");
  schema.metadata = (const char *)(int32_t[]){1, INT32_MAX};
  expect_refusal(&schema, &array, COLXCHG_UNSUPPORTED, "limit");
  schema.metadata = NULL;
  array.array.children[1]->release(array.array.children[1]);
  expect_refusal(&schema, &array, COLXCHG_INVALID, "column \"b\": array.release is NULL");
  schema.release(&schema);
  array.array.release(&array.array);
}

TEST_ON_BOTH(an_export_moves_an_offset_into_the_children_wherever_that_is_free) {
  const struct node *pairs = NODE("+w:2", 12, 1, {U8(0xff, 0xfd)}, {INTS(24)}, .null_count = 1);
  for (int64_t start = 7; start <= 8; start++) {
    colxchg_column *column = sliced(column_of_node(pairs, device), start, 3), *back = NULL;
    struct ArrowSchema schema;
    struct ArrowDeviceArray out;
    OK(colxchg_to_arrow_device(column, OPTIONS(.copy = COLXCHG_COPY_NEVER), &schema, &out, &error));
    assert_int_equal(out.array.offset, start % 8);
    assert_int_equal(out.array.children[0]->offset, start == 8 ? 16 : 0);
    OK(colxchg_from_arrow_device(&schema, &out, NULL, &back, &error));
    expect_part(back, COLXCHG_PART_VALIDITY, I64(3), start == 8 ? U8(1, 0, 1) : U8(1, 1, 0));
    schema.release(&schema);
    colxchg_column_release(back);
    colxchg_column_release(column);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_child_moved_out_outlives_its_parent),
      cmocka_unit_test(a_sliced_table_leaves_with_its_offset_in_the_columns),
      cmocka_unit_test(a_table_is_inspected_by_index_and_by_name),
      BOTH(an_empty_string_column_always_leaves_with_an_offset),
      cmocka_unit_test(the_null_type_may_come_with_a_buffer_and_leaves_with_none),
      BOTH(an_unknown_null_count_stays_so_unless_asked),
      cmocka_unit_test(the_event_of_an_unknown_device_is_forwarded_but_never_awaited),
      BOTH(a_table_is_made_of_tensors_and_differently_chunked_columns),
      cmocka_unit_test(bad_formats_are_refused),
      cmocka_unit_test(bad_arrays_are_refused_by_their_path_and_field),
      cmocka_unit_test(null_and_released_structs_are_refused),
      BOTH(an_export_moves_an_offset_into_the_children_wherever_that_is_free),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
