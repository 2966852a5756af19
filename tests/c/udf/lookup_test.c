/* The lookup and its accessors: in a host loop, and compiled for a GPU by colxchg_column_map_rows.
 */
#include <colxchg/lookup.h>

#include "producers.h"

enum { MISSING = -99 };

/* One text serves as a host function and as the source of a kernel. */
struct function {
  bool (*host)(colxchg_item row, int32_t *out);
  const char *source;
};
#define FUNCTION(name, ...)                                                                        \
  static bool name##_on_host(colxchg_item row, int32_t *out) { __VA_ARGS__ }                       \
  static const struct function name = {                                                            \
      name##_on_host,                                                                              \
      "COLXCHG_FUNCTION bool map_row(colxchg_item row, int32_t *out) {" #__VA_ARGS__ "}"};

FUNCTION(last_item, if (colxchg_is_null(row) || !colxchg_list(row).length) return false;
         *out = colxchg_int32(colxchg_at(colxchg_list(row), -1)); return true;)
FUNCTION(last_byte, if (row.node->kind == COLXCHG_NODE_DICTIONARY) row = colxchg_decode(row);
         if (colxchg_is_null(row)) return false; const colxchg_bytes text = colxchg_string(row);
         *out = text.length ? text.data[text.length - 1] : 0; return true;)
FUNCTION(chosen_item,
         const colxchg_range tail = colxchg_slice(colxchg_list(colxchg_field(row, 1)), 1, 1);
         *out = colxchg_int32(colxchg_at(tail, 0)); return colxchg_bool(colxchg_field(row, 0));)

static const colxchg_scalar missing = {COLXCHG_SCALAR_INT, .integer = MISSING};

/* Gives the first fault. */
static int32_t run_on_host(const struct function *function, colxchg_column *column,
                           colxchg_column **out) {
  colxchg_lookup *lookup = NULL;
  void *values = NULL, *validity = NULL;
  int32_t fault = COLXCHG_FAULT_NONE;
  /* The host reads a table in host or shared USM where it lies. */
  const bool is_remote = producers_usm == COLXCHG_FLAG_USM_DEVICE;
  const colxchg_options *options =
      is_remote ? OPTIONS(.device = CPU) : OPTIONS(.flags = producers_usm);
  OK(colxchg_lookup_from_column(column, options, &lookup, &error));
  OK(colxchg_lookup_allocate(lookup, INT32, options, out, &values, &validity, &error));
  const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
  memset(validity, 0, 64);
  for (int64_t row = 0; row < rows.length; row++)
    if (function->host(colxchg_at(rows, row), (int32_t *)values + row))
      ((uint8_t *)validity)[row / 8] |= 1 << row % 8;
  colxchg_lookup_release(lookup);
  return fault;
}

static void expect_rows(const struct function *function, const struct node *node,
                        colxchg_device device, struct bytes values) {
  colxchg_column *column = column_of_node(node, device), *result = NULL;
  if (device.type != COLXCHG_DEVICE_CUDA)
    assert_int_equal(run_on_host(function, column, &result), COLXCHG_FAULT_NONE);
  else
    OK(colxchg_column_map_rows(column, function->source, INT32, NULL, &result, &error));
  colxchg_column_release(column);
  expect_tensor(result, OPTIONS(.fill = &missing), I64(node->length), values);
  colxchg_column_release(result);
}

static void expect_fault(const struct function *function, const struct node *node,
                         colxchg_device device, int32_t fault, const char *words) {
  colxchg_column *column = column_of_node(node, device), *result = NULL;
  if (device.type != COLXCHG_DEVICE_CUDA)
    assert_int_equal(run_on_host(function, column, &result), fault);
  else
    REFUSED(colxchg_column_map_rows(column, function->source, INT32, NULL, &result, &error),
            COLXCHG_INVALID, words);
  colxchg_column_release(result);
  colxchg_column_release(column);
}

TEST_ON_BOTH(every_list_is_read_through_the_offsets_of_each_level) {
  const struct node *items = NODE("i", 8, 2, {NONE, counting(10)}, .offset = 2);
  expect_rows(
      &last_item,
      NODE("+l", 4, 2, {U8(0x1b), I32(0, 1, 3, 4, 4, 8)}, {items}, .offset = 1, .null_count = 1),
      device, I32(4, MISSING, MISSING, 9));
  expect_rows(&last_item, NODE("+L", 2, 2, {NONE, I64(0, 2, 5)}, {items}), device, I32(3, 6));
  expect_rows(&last_item,
              NODE("+vl", 2, 3, {NONE, I32(0, 5, 1), I32(0, 3, 2)}, {items}, .offset = 1), device,
              I32(9, 4));
  const struct node *pairs = NODE("+w:2", 3, 1, {NONE}, {items}, .offset = 1);
  expect_rows(&last_item, pairs, device, I32(5, 7, 9));
  const struct node *flags = NODE("b", 3, 2, {NONE, U8(0x10)}, .offset = 3);
  expect_rows(&chosen_item, NODE("+s", 2, 1, {NONE}, {flags, pairs}, .offset = 1), device,
              I32(7, MISSING));
}

#define WORDS                                                                                      \
  NODE("u", 3, 3, {U8(0x7), I32(0, 1, 3, 3, 3), TEXT("abc")}, .offset = 1, .null_count = 1)
#define VIEWS(...)                                                                                 \
  NODE("vz", 2, 4, {NONE, I32(1, 'x', 0, 0, __VA_ARGS__), TEXT("-0123456789abc"), I64(14)})

TEST_ON_BOTH(every_string_is_read_as_bytes) {
  expect_rows(&last_byte, WORDS, device, I32('c', 0, MISSING));
  expect_rows(&last_byte, NODE("w:2", 1, 2, {NONE, TEXT("abcd")}, .offset = 1), device, I32('d'));
  expect_rows(&last_byte, VIEWS(13, 0, 0, 1), device, I32('x', 'c'));
  expect_rows(&last_byte,
              NODE("c", 3, 2, {U8(0x3), I8(0, 2, 99)}, .dictionary = WORDS, .null_count = 1),
              device, I32('c', MISSING, MISSING));
}

TEST_ON_BOTH(corrupt_data_is_a_fault_and_is_not_followed) {
  /* The move to the host refuses it before any function runs. */
  if (device.type == COLXCHG_DEVICE_ONEAPI && producers_usm == COLXCHG_FLAG_USM_DEVICE) return;
  const struct node *lists[] = {NODE("+l", 2, 2, {NONE, I32(0, 1, 5)}, {INTS(4)}),
                                NODE("+vl", 2, 3, {NONE, I32(0, -1), I32(1, 2)}, {INTS(4)}),
                                NODE("+vL", 2, 3, {NONE, I64(0, 2), I64(1, INT64_MAX)}, {INTS(4)})};
  const struct node *strings[] = {NODE("u", 3, 3, {NONE, I32(0, 1, 900, 3), TEXT("abc")}),
                                  VIEWS(13, 0, 1, 0), VIEWS(13, 0, 0, 2), VIEWS(-1, 0, 0, 0),
                                  NODE("c", 2, 2, {NONE, I8(0, -1)}, .dictionary = WORDS)};
  for (int i = 0; i < 3; i++)
    expect_fault(&last_item, lists[i], device, COLXCHG_FAULT_CORRUPT, "row 1: an offset");
  for (int i = 0; i < 5; i++)
    expect_fault(&last_byte, strings[i], device, COLXCHG_FAULT_CORRUPT, "row 1: an offset");
}

TEST_ON_BOTH(a_mistake_of_the_function_is_a_fault) {
  const struct node *flag = NODE("b", 1, 2, {NONE, U8(1)}),
                    *null = NODE("i", 1, 2, {U8(0), I32(5)}, .null_count = 1);
  expect_fault(&last_item, INTS(2), device, COLXCHG_FAULT_TYPE, "does not suit");
  expect_fault(&last_item, NODE("+w:1", 1, 1, {NONE}, {null}), device, COLXCHG_FAULT_NULL,
               "a null was read");
  expect_fault(&chosen_item, NODE("+s", 1, 1, {NONE}, {flag}), device, COLXCHG_FAULT_INDEX,
               "out of range");
  expect_fault(&chosen_item,
               NODE("+s", 1, 1, {NONE}, {flag, NODE("+w:1", 1, 1, {NONE}, {INTS(1)})}), device,
               COLXCHG_FAULT_INDEX, "out of range");
}

FUNCTION(second_item, *out = colxchg_int32(colxchg_at(colxchg_list(row), 1)); return true;)

TEST_ON_BOTH(a_permuted_tensor_is_read_in_the_order_of_its_indices) {
  int32_t values[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const colxchg_view view = {values, CPU, 3, INT32, (int64_t[]){2, 2, 2}, (int64_t[]){4, 1, 2}};
  colxchg_column *column = NULL, *result = NULL;
  OK(colxchg_from_view(&view, NULL, NULL, NULL, &column, &error));
  if (device.type != COLXCHG_DEVICE_CUDA)
    assert_int_equal(run_on_host(&second_item, column, &result), COLXCHG_FAULT_NONE);
  else
    OK(colxchg_column_map_rows(column, second_item.source, INT32, OPTIONS(.device = device),
                               &result, &error));
  colxchg_column_release(column);
  expect_tensor(result, OPTIONS(.fill = &missing), I64(2), I32(2, 6));
  colxchg_column_release(result);
}

FUNCTION(quarters, *out = (int32_t)(4 * colxchg_decimal(colxchg_field(row, 0))); return true;)

#define INTERVALS NODE("tiD", 2, 2, {NONE, I64(1, 2)}, .name = "delay")

TEST_ON_BOTH(a_decimal_is_read_beside_a_field_that_cannot_be) {
  const struct node *decimals[] = {
      NODE("d:5,2", 2, 2, {NONE, I64(9, 0, 125, 0, -50, -1)}, .offset = 1),
      NODE("d:5,2,32", 2, 2, {NONE, I32(125, -50)}),
      NODE("d:40,2,256", 2, 2, {NONE, I64(125, 0, 0, 0, -50, -1, -1, -1)})};
  for (int i = 0; i < 3; i++)
    expect_rows(&quarters, NODE("+s", 2, 1, {NONE}, {decimals[i], INTERVALS}), device, I32(5, -2));
  expect_rows(&quarters, NODE("+s", 1, 1, {NONE}, {NODE("d:5,-2", 1, 2, {NONE, I64(3, 0)})}),
              device, I32(1200));
  expect_fault(&quarters, NODE("+s", 2, 1, {NONE}, {INTERVALS}), device, COLXCHG_FAULT_TYPE,
               "does not suit");
}

TEST(what_cannot_be_read_is_named) {
  colxchg_column *column = column_of_node(INTERVALS, CPU), *result = NULL;
  colxchg_lookup *lookup = NULL;
  REFUSED(colxchg_lookup_from_column(column, NULL, &lookup, &error), COLXCHG_UNSUPPORTED, "delay");
  assert_non_null(strstr(error.message, "interval"));
  REFUSED(colxchg_column_map_rows(column, "", INT32, NULL, &result, &error), COLXCHG_UNSUPPORTED,
          "only for CUDA");
  colxchg_column_release(column);
}

TEST(a_held_lookup_keeps_its_column_until_the_stream_is_done) {
  NEEDS_GPU();
  void *stream = gpu_stream();
  colxchg_column *column = column_of_node(INTS(4), CUDA);
  colxchg_lookup *lookup = NULL;
  OK(colxchg_lookup_from_column(column, NULL, &lookup, &error));
  OK(colxchg_trim(&error));
  const int before = releases;
  colxchg_node_table *seen = gpu_allocate(COLXCHG_DEVICE_CUDA_HOST, sizeof *seen);
  OK(colxchg_lookup_wait(lookup, OPTIONS(.stream = stream), &error));
  gpu_stream_delay(stream);
  gpu_stream_copy(stream, seen, colxchg_lookup_table(lookup), sizeof *seen);
  OK(colxchg_lookup_hold(lookup, OPTIONS(.stream = stream), &error));
  colxchg_lookup_release(lookup);
  colxchg_column_release(column);
  assert_int_equal(releases, before);
  OK(colxchg_trim(&error));
  assert_int_equal(releases, before + 1);
  assert_int_equal(seen->version, COLXCHG_LOOKUP_VERSION);
  assert_int_equal(seen->root.length, 4);
  gpu_free(COLXCHG_DEVICE_CUDA_HOST, seen);
  gpu_stream_destroy(stream);
}

TEST(chunks_are_mapped_into_bits_by_one_kernel) {
  NEEDS_GPU();
  const char *source = "COLXCHG_FUNCTION bool map_row(colxchg_item row, bool *out) {"
                       "*out = colxchg_int32(row) % 3; return colxchg_int32(row) % 5; }";
  const colxchg_dtype boolean = {COLXCHG_DTYPE_BOOL, 8, 1};
  colxchg_column *chunks[] = {column_of_node(INTS(300), CPU), column_of_node(INTS(33), CPU)},
                 *column = NULL, *result = NULL;
  OK(colxchg_from_chunks(2, chunks, OPTIONS(.device = CUDA), &column, &error));
  OK(colxchg_column_map_rows(chunks[1], source, boolean, OPTIONS(.device = CUDA), &result, &error));
  colxchg_column_release(result);
  const int64_t compiles = colxchg_counter(COLXCHG_COUNTER_COMPILES);
  OK(colxchg_column_map_rows(column, source, boolean, NULL, &result, &error));
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_COMPILES), compiles);
  assert_int_equal(colxchg_column_chunk_count(result), 2);
  uint8_t expected[333];
  for (int i = 0; i < 333; i++) expected[i] = i % 300 % 3 || i % 300 % 5 == 0;
  expect_tensor(result, OPTIONS(.fill = &(colxchg_scalar){COLXCHG_SCALAR_INT, .integer = 1}),
                I64(333), (struct bytes){expected, sizeof expected});
  colxchg_column_release(result);
  REFUSED(colxchg_column_map_rows(column, "?", boolean, NULL, &result, &error), COLXCHG_INVALID,
          "does not compile");
  REFUSED(colxchg_column_map_rows(column, source, BYTES(3), NULL, &result, &error),
          COLXCHG_UNSUPPORTED, "cannot give");
  colxchg_column_release(column);
  for (int i = 0; i < 2; i++) colxchg_column_release(chunks[i]);
  OK(colxchg_trim(&error));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(every_list_is_read_through_the_offsets_of_each_level),
      BOTH(every_string_is_read_as_bytes),
      BOTH(corrupt_data_is_a_fault_and_is_not_followed),
      BOTH(a_mistake_of_the_function_is_a_fault),
      BOTH(a_permuted_tensor_is_read_in_the_order_of_its_indices),
      BOTH(a_decimal_is_read_beside_a_field_that_cannot_be),
      cmocka_unit_test(what_cannot_be_read_is_named),
      cmocka_unit_test(a_held_lookup_keeps_its_column_until_the_stream_is_done),
      cmocka_unit_test(chunks_are_mapped_into_bits_by_one_kernel),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
