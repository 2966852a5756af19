/* Row functions that give lists, structs and strings: in a host loop, and compiled for a GPU by
 * colxchg_column_map_rows_nested. */
#include <colxchg/results.h>

#include "producers.h"

/* One text serves as a host function and as the source of a kernel. */
struct function {
  void (*host)(colxchg_item row, colxchg_slot out);
  const char *source;
};
#define FUNCTION(name, ...)                                                                        \
  static void name##_on_host(colxchg_item row, colxchg_slot out) { __VA_ARGS__ }                   \
  static const struct function name = {                                                            \
      name##_on_host,                                                                              \
      "COLXCHG_FUNCTION void map_row(colxchg_item row, colxchg_slot out) {" #__VA_ARGS__ "}"};

#define TYPE(format, ...) NODE(format, .flags = ARROW_FLAG_NULLABLE, .children = {__VA_ARGS__})
#define LEAF(format) TYPE(format, NULL)

/* Gives the first fault. */
static int32_t run_pass(const struct function *function, const colxchg_lookup *lookup,
                        const colxchg_results *results) {
  int32_t fault = COLXCHG_FAULT_NONE;
  const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
  for (int64_t row = 0; row < rows.length; row++) {
    colxchg_writer writer;
    function->host(colxchg_at(rows, row),
                   colxchg_begin_row(&writer, colxchg_results_table(results), row, &fault));
    colxchg_end_row(&writer);
  }
  return fault;
}

static colxchg_status new_results(const colxchg_lookup *lookup, const struct node *type,
                                  colxchg_results **out) {
  struct ArrowSchema schema;
  arrow_of(type, CPU, &schema, NULL);
  const colxchg_status status = colxchg_results_new(lookup, &schema, NULL, out, &error);
  schema.release(&schema);
  return status;
}

static int32_t host_fault;

/* Releases the column. On the host, a fault is left in `host_fault`. */
static colxchg_status map(const struct function *function, colxchg_column *column,
                          const struct node *type, colxchg_column **out) {
  colxchg_status status = COLXCHG_OK;
  if (colxchg_column_device(column).type == CPU.type) {
    colxchg_lookup *lookup = NULL;
    colxchg_results *results = NULL;
    OK(colxchg_lookup_from_column(column, NULL, &lookup, &error));
    status = new_results(lookup, type, &results);
    if (!status) {
      run_pass(function, lookup, results);
      OK(colxchg_results_allocate(results, NULL, NULL, &error));
      host_fault = run_pass(function, lookup, results);
      status =
          host_fault ? COLXCHG_INVALID : colxchg_results_finish(results, NULL, NULL, out, &error);
    }
    colxchg_results_release(results);
    colxchg_lookup_release(lookup);
  } else {
    struct ArrowSchema schema;
    arrow_of(type, CPU, &schema, NULL);
    status = colxchg_column_map_rows_nested(column, function->source, &schema, NULL, out, &error);
    schema.release(&schema);
  }
  colxchg_column_release(column);
  return status;
}

static colxchg_lookup *lookup_of_ints(int count, colxchg_device device) {
  colxchg_column *column = column_of_node(INTS(count), device);
  colxchg_lookup *lookup = NULL;
  OK(colxchg_lookup_from_column(column, NULL, &lookup, &error));
  colxchg_column_release(column);
  return lookup;
}

/* Releases the column. */
static void expect_values(colxchg_column *column, const char *expected) {
  char text[256];
  OK(colxchg_column_validate(column, NULL, &error));
  OK(colxchg_column_describe_values(column, NULL, text, sizeof text, &error));
  assert_string_equal(text, expected);
  colxchg_column_release(column);
}

#define RECORD                                                                                     \
  TYPE("+s", LEAF("u"), LEAF("b"), TYPE("+l", TYPE("+s", LEAF("s"), TYPE("+L", LEAF("g")))))

// clang-format off
FUNCTION(record,
  const int32_t n = colxchg_int32(row);
  const colxchg_slot name = colxchg_member(out, 0), even = colxchg_member(out, 1),
                     groups = colxchg_member(out, 2);
  const colxchg_bytes letters = {(const uint8_t *)"abc", n % 4};
  if (n % 7 == 6) { colxchg_put_null(out); return; }
  if (n % 5 == 4) colxchg_put_null(name); else colxchg_put_string(name, letters);
  if (n % 3 == 2) colxchg_put_null(even); else colxchg_put_bool(even, n % 2 == 0);
  if (n % 11 == 10) { colxchg_put_null(groups); return; }
  for (int32_t k = 0; k < n % 4; k++) {
    const colxchg_slot group = colxchg_append(groups), parts = colxchg_member(group, 1);
    if ((n + k) % 5 == 0) { colxchg_put_null(group); continue; }
    if (k > 0) colxchg_put_int16(colxchg_member(group, 0), (int16_t)-n);
    if (k == 2) { colxchg_put_null(parts); continue; }
    for (int32_t j = 0; j < (n + k) % 3; j++)
      if (j == 1) colxchg_put_null(colxchg_append(parts));
      else colxchg_put_float64(colxchg_append(parts), n + 0.5);
  })
// clang-format on

/* Checks whether the item is null, and gives whether it has a value. */
static bool present_unless(colxchg_item item, bool expected) {
  assert_int_equal(colxchg_is_null(item), expected);
  return !expected;
}

static void expect_group(colxchg_item group, int32_t n, int32_t k) {
  if (!present_unless(group, (n + k) % 5 == 0)) return;
  assert_int_equal(colxchg_int16(colxchg_field(group, 0)), k > 0 ? -n : 0);
  if (!present_unless(colxchg_field(group, 1), k == 2)) return;
  const colxchg_range parts = colxchg_list(colxchg_field(group, 1));
  assert_int_equal(parts.length, (n + k) % 3);
  for (int32_t j = 0; j < parts.length; j++)
    if (present_unless(colxchg_at(parts, j), j == 1))
      assert_true(colxchg_float64(colxchg_at(parts, j)) == n + 0.5);
}

static void expect_record(colxchg_item row, int32_t n) {
  if (!present_unless(row, n % 7 == 6)) return;
  if (present_unless(colxchg_field(row, 0), n % 5 == 4)) {
    const colxchg_bytes name = colxchg_string(colxchg_field(row, 0));
    assert_int_equal(name.length, n % 4);
    if (name.length) assert_memory_equal(name.data, "abc", (size_t)name.length);
  }
  if (present_unless(colxchg_field(row, 1), n % 3 == 2))
    assert_int_equal(colxchg_bool(colxchg_field(row, 1)), n % 2 == 0);
  if (!present_unless(colxchg_field(row, 2), n % 11 == 10)) return;
  const colxchg_range groups = colxchg_list(colxchg_field(row, 2));
  assert_int_equal(groups.length, n % 4);
  for (int32_t k = 0; k < groups.length; k++) expect_group(colxchg_at(groups, k), n, k);
}

/* The input counts up to 300, and then starts again. Releases the column. */
static void expect_records(colxchg_column *column, int64_t length) {
  colxchg_lookup *lookup = NULL;
  int32_t fault = COLXCHG_FAULT_NONE;
  OK(colxchg_column_validate(column, NULL, &error));
  OK(colxchg_lookup_from_column(column, OPTIONS(.device = CPU), &lookup, &error));
  const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
  assert_int_equal(rows.length, length);
  for (int32_t row = 0; row < length; row++) expect_record(colxchg_at(rows, row), row % 300);
  assert_int_equal(fault, COLXCHG_FAULT_NONE);
  colxchg_lookup_release(lookup);
  colxchg_column_release(column);
}

TEST_ON_HOST_AND_GPU(lists_structs_and_strings_may_be_null_at_each_level) {
  /* No rows, and one whose lists are all empty, leave levels without items. */
  const int lengths[] = {0, 1, 300};
  for (int i = 0; i < 3; i++) {
    colxchg_column *result = NULL;
    OK(map(&record, column_of_node(INTS(lengths[i]), device), RECORD, &result));
    assert_int_equal(colxchg_column_device(result).type, device.type);
    expect_records(result, lengths[i]);
  }
}

TEST_ON_HOST_AND_GPU(chunks_give_their_rows_in_order) {
  colxchg_column *chunks[] = {column_of_node(INTS(300), device), column_of_node(INTS(0), device),
                              column_of_node(INTS(33), device)},
                 *column = NULL, *result = NULL;
  OK(colxchg_from_chunks(3, chunks, NULL, &column, &error));
  for (int i = 0; i < 3; i++) colxchg_column_release(chunks[i]);
  OK(map(&record, column, RECORD, &result));
  expect_records(result, 333);
}

enum {
  NOTHING,
  ONE_NUMBER,
  ONE_ENTRY,
  A_NULL,
  NO_SUCH_FIELD,
  OUT_OF_ORDER,
  MORE_THE_SECOND_TIME,
  FEWER_THE_SECOND_TIME,
  HALF_A_CHARACTER
};

/* Each row says what to do, by its place in the list above. */
// clang-format off
FUNCTION(chosen,
  const int32_t choice = colxchg_int32(row);
  const bool is_counting = out.writer->table->is_counting;
  if (choice == 1) colxchg_put_int32(out, 7);
  if (choice == 2) colxchg_put_int32(colxchg_member(colxchg_append(out), 1), 7);
  if (choice == 3) colxchg_put_null(out);
  if (choice == 4) colxchg_member(out, 1);
  if (choice == 5) {
    const colxchg_slot first = colxchg_append(out);
    colxchg_append(out);
    colxchg_append(first);
  }
  if (choice == 6)
    for (int i = 0; i < (is_counting ? 1 : 5000); i++) colxchg_put_uint8(colxchg_append(out), 97);
  if (choice == 7 && is_counting) colxchg_append(out);
  if (choice == 8) colxchg_put_uint8(colxchg_append(out), 0xc3);)
// clang-format on

static colxchg_status map_choice(colxchg_device device, int32_t choice, const struct node *type,
                                 colxchg_column **out) {
  return map(&chosen, column_of_node(NODE("i", 2, 2, {NONE, I32(NOTHING, choice)}), device), type,
             out);
}

TEST_ON_HOST_AND_GPU(a_slot_starts_as_zero_or_empty) {
  const struct {
    int32_t choice;
    const struct node *type;
    const char *values;
  } cases[] = {{ONE_NUMBER, LEAF("i"), "[0, 7]"},
               {A_NULL, LEAF("n"), "[null, null]"},
               {A_NULL, LEAF("U"), "[\"\", null]"},
               {HALF_A_CHARACTER, LEAF("z"), "[0x, 0xc3]"},
               {ONE_ENTRY, TYPE("+m", NODE("+s", .children = {NODE("u"), LEAF("i")})),
                "[[], [{: \"\", : 7}]]"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    colxchg_column *result = NULL;
    OK(map_choice(device, cases[i].choice, cases[i].type, &result));
    expect_values(result, cases[i].values);
  }
}

TEST_ON_HOST_AND_GPU(a_mistake_of_the_function_is_a_fault) {
  const struct {
    int32_t choice, fault;
    const struct node *type;
    const char *words;
  } cases[] = {
      {ONE_NUMBER, COLXCHG_FAULT_TYPE, LEAF("l"), "row 1: an accessor does not suit"},
      {ONE_ENTRY, COLXCHG_FAULT_TYPE, LEAF("i"), "row 1: an accessor does not suit"},
      {A_NULL, COLXCHG_FAULT_TYPE, NODE("i"), "row 1: an accessor does not suit"},
      {NO_SUCH_FIELD, COLXCHG_FAULT_INDEX, TYPE("+s", LEAF("i")), "row 1: an index"},
      {OUT_OF_ORDER, COLXCHG_FAULT_ORDER, TYPE("+l", LEAF("u")), "row 1: it added to a list"},
      {MORE_THE_SECOND_TIME, COLXCHG_FAULT_ORDER, TYPE("+l", LEAF("C")), "two runs differed"},
      {MORE_THE_SECOND_TIME, COLXCHG_FAULT_ORDER, LEAF("u"), "two runs differed"},
      {FEWER_THE_SECOND_TIME, COLXCHG_FAULT_ORDER, LEAF("u"), "two runs differed"},
      {HALF_A_CHARACTER, COLXCHG_FAULT_NONE, LEAF("u"), "UTF-8"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    colxchg_column *result = NULL;
    const bool on_host = device.type == CPU.type;
    const char *words = on_host && cases[i].fault ? "" : cases[i].words;
    REFUSED(map_choice(device, cases[i].choice, cases[i].type, &result), COLXCHG_INVALID, words);
    assert_null(result);
    if (on_host) assert_int_equal(host_fault, cases[i].fault);
  }
}

TEST_ON_HOST_AND_GPU(a_type_that_cannot_be_written_is_named) {
  const struct node *types[] = {LEAF("e"),
                                LEAF("d:5,2"),
                                LEAF("w:3"),
                                LEAF("vu"),
                                TYPE("+w:2", LEAF("i")),
                                TYPE("+vl", LEAF("i")),
                                TYPE("+us:0", LEAF("i")),
                                NODE("i", .dictionary = LEAF("u"))};
  colxchg_column *result = NULL;
  for (size_t i = 0; i < sizeof types / sizeof(struct node *); i++) {
    struct node field = *types[i];
    field.name = "price";
    REFUSED(map_choice(device, NOTHING, TYPE("+s", &field), &result), COLXCHG_UNSUPPORTED, "price");
    assert_non_null(strstr(error.message, field.format));
  }
}

TEST(the_number_of_levels_is_limited) {
  const struct node *text = LEAF("u"), *three = TYPE("+s", text, text, text),
                    *nine = TYPE("+s", three, three, three), *many = TYPE("+s", nine, nine, nine),
                    *most = TYPE("+s", many, many, nine);
  colxchg_column *result = NULL;
  OK(map_choice(CPU, A_NULL, most, &result));
  colxchg_column_release(result);
  REFUSED(map_choice(CPU, A_NULL, TYPE("+l", most), &result), COLXCHG_UNSUPPORTED, "over 63");
}

TEST(source_is_refused_on_the_host_and_without_a_schema) {
  colxchg_column *column = column_of_node(INTS(2), CPU), *result = NULL;
  struct ArrowSchema schema;
  arrow_of(LEAF("u"), CPU, &schema, NULL);
  REFUSED(colxchg_column_map_rows_nested(column, "", &schema, NULL, &result, &error),
          COLXCHG_UNSUPPORTED, "only for CUDA");
  REFUSED(colxchg_column_map_rows_nested(column, "", NULL, NULL, &result, &error), COLXCHG_INVALID,
          "schema");
  schema.release(&schema);
  colxchg_column_release(column);
}

TEST_ON_HOST_AND_GPU(steps_out_of_order_and_bad_counts_are_refused) {
  colxchg_lookup *lookup = lookup_of_ints(2, device);
  colxchg_results *results = NULL;
  colxchg_column *result = NULL;
  OK(new_results(lookup, TYPE("+l", LEAF("i")), &results));
  REFUSED(colxchg_results_finish(results, NULL, NULL, &result, &error), COLXCHG_INVALID,
          "allocate and write them first");
  REFUSED(colxchg_results_allocate(results, LIST(0, -1), NULL, &error), COLXCHG_INVALID, "-1");
  REFUSED(colxchg_results_allocate(results, LIST(0, INT64_C(1) << 31), NULL, &error),
          COLXCHG_UNSUPPORTED, "32-bit offsets");
  OK(colxchg_results_allocate(results, LIST(0, 3), NULL, &error));
  REFUSED(colxchg_results_finish(results, LIST(0, 4), NULL, &result, &error), COLXCHG_INVALID,
          "allocate more");
  assert_null(result);
  colxchg_results_release(results);
  OK(new_results(lookup, TYPE("+L", LEAF("i")), &results));
  REFUSED(colxchg_results_allocate(results, LIST(0, INT64_MAX), NULL, &error),
          COLXCHG_OUT_OF_MEMORY, "fit no memory");
  colxchg_results_release(results);
  colxchg_lookup_release(lookup);
}

TEST(counted_items_that_overflow_the_offsets_are_refused) {
  colxchg_lookup *lookup = lookup_of_ints(2, CPU);
  colxchg_results *results = NULL;
  OK(new_results(lookup, LEAF("u"), &results));
  int64_t *totals = colxchg_results_table(results)->totals;
  totals[0] = totals[1] = INT64_C(1) << 30;
  REFUSED(colxchg_results_allocate(results, NULL, NULL, &error), COLXCHG_UNSUPPORTED,
          "2147483648 items");
  colxchg_results_release(results);
  colxchg_lookup_release(lookup);
}

TEST(a_code_generator_may_leave_room_unused) {
  colxchg_lookup *lookup = lookup_of_ints(2, CPU);
  colxchg_results *results = NULL;
  colxchg_column *result = NULL;
  const char *name = NULL;
  OK(new_results(lookup, TYPE("+l", NODE("u", .name = "word")), &results));
  assert_int_equal(colxchg_results_node(results, 1, &name)->kind, COLXCHG_NODE_BYTES);
  assert_string_equal(name, "word");
  assert_int_equal(colxchg_results_node(results, 2, &name)->level, 2);
  assert_string_equal(name, "");
  assert_null(colxchg_results_node(results, 3, NULL));
  OK(colxchg_results_allocate(results, LIST(0, 9, 9), NULL, &error));
  memset(colxchg_results_node(results, 0, NULL)->values, 0, 3 * sizeof(int32_t));
  memset(colxchg_results_node(results, 1, NULL)->values, 0xa5, sizeof(int32_t));
  OK(colxchg_results_finish(results, LIST(0, 0, 0), NULL, &result, &error));
  colxchg_results_release(results);
  colxchg_lookup_release(lookup);
  expect_values(result, "[[], []]");
}

TEST(memory_that_is_replaced_outlives_the_work_on_its_stream) {
  NEEDS_GPU();
  void *stream = gpu_stream();
  colxchg_lookup *lookup = lookup_of_ints(2, CUDA);
  colxchg_results *results = NULL;
  OK(new_results(lookup, LEAF("z"), &results));
  OK(colxchg_results_allocate(results, LIST(0, 1 << 16), OPTIONS(.stream = stream), &error));
  OK(colxchg_trim(&error));
  const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
  gpu_stream_delay(stream);
  OK(colxchg_results_allocate(results, LIST(0, 1), OPTIONS(.stream = stream), &error));
  if (gpu_streams_race()) assert_true(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES) > live);
  OK(colxchg_trim(&error));
  assert_true(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES) < live);
  colxchg_results_release(results);
  colxchg_lookup_release(lookup);
  gpu_stream_destroy(stream);
  OK(colxchg_trim(&error));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_HOST_AND_GPU(lists_structs_and_strings_may_be_null_at_each_level),
      ON_HOST_AND_GPU(chunks_give_their_rows_in_order),
      ON_HOST_AND_GPU(a_slot_starts_as_zero_or_empty),
      ON_HOST_AND_GPU(a_mistake_of_the_function_is_a_fault),
      ON_HOST_AND_GPU(a_type_that_cannot_be_written_is_named),
      cmocka_unit_test(the_number_of_levels_is_limited),
      cmocka_unit_test(source_is_refused_on_the_host_and_without_a_schema),
      ON_HOST_AND_GPU(steps_out_of_order_and_bad_counts_are_refused),
      cmocka_unit_test(counted_items_that_overflow_the_offsets_are_refused),
      cmocka_unit_test(a_code_generator_may_leave_room_unused),
      cmocka_unit_test(memory_that_is_replaced_outlives_the_work_on_its_stream),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
