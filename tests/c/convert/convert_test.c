/* Between the tensor form and the Arrow form: every row of the type mapping, and nulls. */
#include "producers.h"

#define BOOL ((colxchg_dtype){COLXCHG_DTYPE_BOOL, 8, 1})

/* Sends a tensor through the Arrow structs, and checks how it went. */
static colxchg_column *through_arrow(colxchg_column *tensor, uint64_t flags, int32_t reason,
                                     const char *format, const char *metadata) {
  struct ArrowSchema schema, promised;
  struct ArrowDeviceArray array;
  colxchg_column *column = NULL;
  assert_int_equal(reason_for(tensor, COLXCHG_EXPORT_ARROW_DEVICE, OPTIONS(.flags = flags)),
                   reason);
  if (reason)
    REFUSED(colxchg_to_arrow_device(tensor, OPTIONS(.copy = COLXCHG_COPY_NEVER, .flags = flags),
                                    &schema, &array, &error),
            COLXCHG_WOULD_COPY, "never");
  OK(colxchg_to_arrow_device(tensor, OPTIONS(.flags = flags), &schema, &array, &error));
  OK(colxchg_column_schema(tensor, OPTIONS(.flags = flags), &promised, &error));
  const struct ArrowArray *values = array.array.n_children ? array.array.children[0] : &array.array;
  assert_int_equal(values->buffers[1] == colxchg_column_view(tensor)->data, !reason);
  for (const struct ArrowSchema *each = &schema; each; each = each == &schema ? &promised : NULL) {
    assert_string_equal(each->format, format);
    assert_int_equal(each->metadata != NULL, metadata != NULL);
    if (!metadata || !each->metadata) continue;
    /* The last of its four texts is the extension's own metadata. */
    const char *at = each->metadata + 4;
    int32_t size = 0;
    for (int i = 0; i < 4; i++, at += 4 + size) memcpy(&size, at, 4);
    assert_int_equal(size, strlen(metadata));
    assert_memory_equal(at - size, metadata, (size_t)size);
  }
  OK(colxchg_from_arrow_device(&schema, &array, NULL, &column, &error));
  schema.release(&schema);
  promised.release(&promised);
  colxchg_column_release(tensor);
  return column;
}

TEST_ON_BOTH(a_vector_is_a_primitive_array) {
  static const char *const formats[] = {"c", "s", "i",  "l", "C", "S",
                                        "I", "L", NULL, "e", "f", "g"};
  for (int i = 0; i < 12; i++) {
    if (!formats[i]) continue;
    const size_t size = (size_t)1 << i % 4;
    colxchg_column *tensor = column_of_view(
        (colxchg_view){NULL, device, 1, {(uint8_t)(i / 4), (uint8_t)(8 * size), 1}, LIST(8)},
        counting(16));
    expect_and_release(sliced(through_arrow(sliced(tensor, 1, 6), 0, 0, formats[i], NULL), 3, 2),
                       NEVER, I64(2),
                       (struct bytes){(const char *)counting(16).data + 4 * size, 2 * size});
  }
  expect_and_release(
      through_arrow(ints(device, 1, LIST(5), LIST(2)), 0, COLXCHG_REASON_LAYOUT, "i", NULL), NEVER,
      I64(5), I32(0, 2, 4, 6, 8));
  colxchg_column *ones =
      column_of_view((colxchg_view){NULL, device, 1, INT32, LIST(10), LIST(0)}, I32(1));
  expect_and_release(through_arrow(ones, 0, COLXCHG_REASON_LAYOUT, "i", NULL), NEVER, I64(10),
                     I32(1, 1, 1, 1, 1, 1, 1, 1, 1, 1));
  expect_and_release(through_arrow(ints(device, 0, NULL, NULL), 0, 0, "i", NULL), NEVER, I64(1),
                     I32(0));
}

TEST_ON_BOTH(a_matrix_is_a_fixed_size_list) {
  expect_and_release(
      sliced(through_arrow(sliced(ints(device, 2, LIST(4, 2), NULL), 1, 3), 0, 0, "+w:2", NULL), 1,
             2),
      NEVER, I64(2, 2), I32(4, 5, 6, 7));
  expect_and_release(through_arrow(ints(device, 2, LIST(2, 2), LIST(1, 2)), 0,
                                   COLXCHG_REASON_LAYOUT, "+w:2", NULL),
                     NEVER, I64(2, 2), I32(0, 2, 1, 3));
  expect_and_release(through_arrow(ints(device, 2, LIST(2, 2), LIST(3, 1)), 0,
                                   COLXCHG_REASON_LAYOUT, "+w:2", NULL),
                     NEVER, I64(2, 2), I32(0, 1, 3, 4));
  expect_and_release(through_arrow(ints(device, 2, LIST(3, 0), NULL), 0, 0, "+w:0", NULL), NEVER,
                     I64(3, 0), NONE);
}

TEST_ON_BOTH(a_permuted_tensor_is_a_fixed_shape_tensor) {
  colxchg_column *column = through_arrow(ints(device, 4, LIST(3, 4, 2, 3), LIST(24, 1, 12, 4)), 0,
                                         0, "+w:24", "{\"shape\":[2,3,4],\"permutation\":[2,0,1]}");
  int32_t expected[24];
  for (int i = 0; i < 24; i++) expected[i] = 24 + i / 6 + i / 3 % 2 * 12 + i % 3 * 4;
  expect_and_release(sliced(column, 1, 1), NEVER, I64(1, 4, 2, 3),
                     (struct bytes){expected, sizeof expected});
  column = column_of_node(TENSOR(" { \"dim_names\": [\"a\\\"\", null, {}], \"permutation\": [2, 0, "
                                 "1], \"shape\": [2, 3, 4] } "),
                          device);
  expect_and_release(sliced(column, 1, 1), OPTIONS(.copy = COLXCHG_COPY_ALWAYS), I64(1, 4, 2, 3),
                     (struct bytes){expected, sizeof expected});
  column = through_arrow(ints(device, 3, LIST(2, 1, 2), LIST(1, 1, 2)), 0, COLXCHG_REASON_LAYOUT,
                         "+w:2", "{\"shape\":[1,2]}");
  expect_and_release(column, NEVER, I64(2, 1, 2), I32(0, 2, 1, 3));
}

TEST_ON_BOTH(bools_are_bits_or_bool8) {
  const struct bytes flags = U8(1, 0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 0);
  const colxchg_view vector = {NULL, device, 1, BOOL, LIST(12)},
                     transposed = {NULL, device, 2, BOOL, LIST(6, 2), LIST(1, 6)};
  colxchg_column *bits =
      sliced(through_arrow(column_of_view(vector, flags), 0, COLXCHG_REASON_BITS, "b", NULL), 6, 5);
  assert_int_equal(reason_for(bits, COLXCHG_EXPORT_DLPACK_V1, NULL), COLXCHG_REASON_BITS);
  expect_and_release(bits, NULL, I64(5), U8(0, 1, 0, 1, 1));
  expect_and_release(
      sliced(through_arrow(column_of_view(vector, flags), COLXCHG_FLAG_BOOL8, 0, "c", ""), 6, 2),
      NEVER, I64(2), U8(0, 1));
  expect_and_release(sliced(through_arrow(column_of_view(transposed, flags), 0,
                                          COLXCHG_REASON_LAYOUT, "+w:2", NULL),
                            1, 2),
                     NULL, I64(2, 2), U8(0, 1, 0, 0));
  expect_and_release(
      column_of_node(NODE("b", 1, 2, {U8(3), U8(3)}, .offset = 1, .null_count = -1), device), NULL,
      I64(1), U8(1));
}

TEST_ON_BOTH(other_dtypes_are_an_extension) {
  const colxchg_dtype dtypes[] = {
      {kDLBfloat, 16, 2}, {kDLComplex, 32, 1}, {kDLFloat8_e4m3fn, 8, 4}, {kDLFloat4_e2m1fn, 4, 8}};
  static const char *const settings[] = {
      "{\"code\":4,\"bits\":16,\"lanes\":2}", "{\"code\":5,\"bits\":32,\"lanes\":1}",
      "{\"code\":10,\"bits\":8,\"lanes\":4}", "{\"code\":17,\"bits\":4,\"lanes\":8}"};
  for (int i = 0; i < 8; i++) {
    const bool matrix = i >= 4;
    colxchg_column *column = column_of_view(
        (colxchg_view){NULL, device, 1 + matrix, dtypes[i % 4], LIST(3, 2)}, counting(6));
    column = sliced(
        through_arrow(column, 0, 0, matrix ? "+w:2" : "w:4", matrix ? NULL : settings[i]), 1, 2);
    DLManagedTensorVersioned *tensor = NULL;
    OK(colxchg_to_dlpack_v1(column, NEVER, &tensor, &error));
    assert_memory_equal(&tensor->dl_tensor.dtype, &dtypes[i % 4], sizeof(DLDataType));
    tensor->deleter(tensor);
    expect_and_release(column, NEVER, matrix ? I64(2, 2) : I64(2),
                       matrix ? I32(2, 3, 4, 5) : I32(1, 2));
  }
}

TEST(times_are_their_storage) {
  static const char *const formats[] = {"tdD", "tts",     "ttm",  "tdm",
                                        "ttn", "tsu:UTC", "tss:", "tDm"};
  for (int i = 0; i < 8; i++)
    expect_and_release(
        sliced(column_of_node(NODE(formats[i], 2, 2, {NONE, counting(4)}), CPU), 1, 1), NEVER,
        I64(1), i < 3 ? I32(1) : I32(2, 3));
}

TEST_ON_BOTH(nested_and_even_lists_are_shared_tensors) {
  const struct node *values = NODE("i", 20, 2, {NONE, counting(21)}, .offset = 1),
                    *pairs = NODE("+w:2", 9, 1, {NONE}, {values}, .offset = 1);
  expect_and_release(
      sliced(column_of_node(NODE("+w:2", 3, 1, {NONE}, {pairs}, .offset = 1), device), 1, 1), NEVER,
      I64(1, 2, 2), I32(11, 12, 13, 14));
  expect_and_release(
      sliced(column_of_node(NODE("+l", 4, 2, {NONE, I32(0, 1, 3, 5, 9)}, {pairs}), device), 1, 2),
      NEVER, I64(2, 2, 2), I32(5, 6, 7, 8, 9, 10, 11, 12));
  expect_and_release(column_of_node(NODE("+L", 2, 2, {NONE, I64(1, 2, 3)},
                                         {NODE("+l", 3, 2, {NONE, I32(0, 1, 3, 5)}, {values})}),
                                    device),
                     NEVER, I64(2, 1, 2), I32(2, 3, 4, 5));
  expect_and_release(
      column_of_node(NODE("+vl", 2, 3, {NONE, I32(3, 5), I32(2, 2)}, {values}), device), NEVER,
      I64(2, 2), I32(4, 5, 6, 7));
  colxchg_column *scattered =
      column_of_node(NODE("+vl", 2, 3, {NONE, I32(5, 0), I32(2, 2)}, {values}), device);
  assert_int_equal(reason_for(scattered, COLXCHG_EXPORT_DLPACK_V1, NULL), COLXCHG_REASON_LAYOUT);
  expect_and_release(scattered, NULL, I64(2, 2), I32(6, 7, 1, 2));
  expect_no_tensor(column_of_node(NODE("+l", 3, 2, {NONE, I32(0, 2, 3, 6)}, {values}), device),
                   NULL, COLXCHG_UNSUPPORTED, "1 to 3 entries");
  expect_no_tensor(column_of_node(NODE("+l", 2, 2, {NONE, I32(0, 11, 22)}, {values}), device), NULL,
                   COLXCHG_INVALID, "row 1");
}

TEST_ON_BOTH(only_visible_nulls_are_refused_and_a_fill_replaces_them) {
  const struct node *pairs =
      NODE("+w:2", 5, 1, {U8(0x17)},
           {NODE("i", 10, 2, {U8(0xfe, 0x03), I32(0, 0, 1, 2, 3, 4, 9, 9, 7, 8)}, .null_count = 1,
                 .name = "item")},
           .null_count = 1);
  expect_and_release(sliced(column_of_node(pairs, device), 1, 2), NEVER, I64(2, 2),
                     I32(1, 2, 3, 4));
  expect_no_tensor(sliced(column_of_node(pairs, device), 1, 3), NULL, COLXCHG_HAS_NULLS, "fill");
  expect_no_tensor(sliced(column_of_node(pairs, device), 0, 2), NULL, COLXCHG_HAS_NULLS,
                   "column \"item\"");
  colxchg_column *column = sliced(column_of_node(pairs, device), 1, 3);
  assert_int_equal(reason_for(column, COLXCHG_EXPORT_DLPACK_V1, FILL(-1)), COLXCHG_REASON_NULLS);
  expect_part(column, COLXCHG_PART_VALIDITY, I64(3), U8(1, 1, 0));
  expect_and_release(column, FILL(-1), I64(3, 2), I32(1, 2, 3, 4, -1, -1));
  column = column_of_node(pairs, device);
  expect_part(column, COLXCHG_PART_MASK, I64(5, 2), U8(0, 1, 1, 1, 1, 1, 0, 0, 1, 1));
  expect_and_release(
      column, OPTIONS(.device = CPU, .fill = &(colxchg_scalar){COLXCHG_SCALAR_FLOAT, .real = 5}),
      I64(5, 2), I32(5, 0, 1, 2, 3, 4, 5, 5, 7, 8));
  column = column_of_node(NODE("+l", 3, 2, {U8(5), I32(0, 2, 2, 4)}, {INTS(4)}, .null_count = 1),
                          device);
  expect_and_release(column, FILL(9), I64(3, 2), I32(0, 1, 9, 9, 2, 3));
}

TEST_ON_BOTH(a_child_is_null_wherever_its_parent_is) {
  const struct node *own_nulls =
      NODE("i", 4, 2, {U8(0x1a), counting(5)}, .offset = 1, .null_count = 1);
  const struct node *runs =
      NODE("+r", 4, 0, .children = {NODE("i", 1, 2, {NONE, I32(4)}), INTS(1)});
  colxchg_column *table = sliced(column_of_node(NODE("+s", 4, 1, {U8(0x0b)},
                                                     {INTS(4), own_nulls, runs}, .null_count = 1),
                                                device),
                                 1, 3),
                 *child = NULL;
  OK(colxchg_column_child(table, 0, NEVER, &child, &error));
  expect_and_release(child, FILL(-1), I64(3), I32(1, -1, 3));
  REFUSED(colxchg_column_child(table, 1, NEVER, &child, &error), COLXCHG_WOULD_COPY, "bitmap");
  OK(colxchg_column_child(table, 1, NULL, &child, &error));
  expect_and_release(child, FILL(-1), I64(3), I32(-1, -1, 4));
  REFUSED(colxchg_column_child(table, 2, NULL, &child, &error), COLXCHG_HAS_NULLS,
          "parent has nulls");
  colxchg_column_release(table);
  colxchg_column *pairs =
      sliced(column_of_node(NODE("+w:2", 3, 1, {U8(5)}, {INTS(6)}, .null_count = 1), device), 1, 2);
  OK(colxchg_column_child(pairs, 0, NULL, &child, &error));
  colxchg_column_release(pairs);
  expect_and_release(child, FILL(-1), I64(4), I32(-1, -1, 4, 5));
}

TEST(a_column_is_filled_from_any_device_to_any_other) {
  NEEDS_GPU();
  const colxchg_device devices[] = {CPU, CUDA, PINNED, MANAGED};
  for (int pair = 0; pair < 16; pair++)
    expect_and_release(
        column_of_node(NODE("b", 3, 2, {U8(5), U8(4)}, .null_count = 1), devices[pair / 4]),
        OPTIONS(.device = devices[pair % 4],
                .fill = &(colxchg_scalar){COLXCHG_SCALAR_INT, .integer = 1}),
        I64(3), U8(0, 1, 1));
  OK(colxchg_trim(&error));
}

TEST(an_offset_is_never_added_to_a_handle) {
  const colxchg_device metal = {ARROW_DEVICE_METAL, 0};
  colxchg_column *column = column_of_node(INTS(8), metal);
  DLManagedTensorVersioned *whole = NULL, *rest = NULL;
  colxchg_explanation explanation;
  struct ArrowDeviceArray array;
  OK(colxchg_to_dlpack_v1(column, NULL, &whole, &error));
  column = sliced(column, 2, 3);
  OK(colxchg_to_dlpack_v1(column, NULL, &rest, &error));
  colxchg_column_release(column);
  assert_ptr_equal(rest->dl_tensor.data, whole->dl_tensor.data);
  assert_int_equal(rest->dl_tensor.byte_offset, 8);
  whole->deleter(whole);
  OK(colxchg_from_dlpack(rest, NULL, &column, &error));
  REFUSED(colxchg_to_arrow_device(column, NULL, NULL, &array, &error), COLXCHG_UNSUPPORTED,
          "handle");
  REFUSED(colxchg_column_explain(column, COLXCHG_EXPORT_ARROW, NULL, &explanation, &error),
          COLXCHG_UNSUPPORTED, "metal");
  column = sliced(column, 1, 0);
  assert_int_equal(reason_for(column, COLXCHG_EXPORT_ARROW_DEVICE, NULL), COLXCHG_REASON_NONE);
  colxchg_column_release(column);
}

TEST(tensors_in_different_orders_are_chunks_of_one_column) {
  colxchg_column *chunks[] = {ints(CPU, 3, LIST(1, 2, 2), LIST(4, 1, 2)),
                              ints(CPU, 3, LIST(1, 2, 2), NULL)},
                 *column = NULL;
  REFUSED(colxchg_from_chunks(2, chunks, NEVER, &column, &error), COLXCHG_WOULD_COPY,
          "another order");
  OK(colxchg_from_chunks(2, chunks, NULL, &column, &error));
  for (int i = 0; i < 2; i++) colxchg_column_release(chunks[i]);
  expect_and_release(column, NULL, I64(2, 2, 2), I32(0, 2, 1, 3, 0, 1, 2, 3));
}

TEST_ON_BOTH(a_column_is_copied_into_a_tensor) {
  colxchg_column *destination = ints(device, 2, LIST(2, 2), LIST(1, 2));
  colxchg_column *source =
      column_of_node(NODE("+w:2", 2, 1, {U8(2)}, {INTS(4)}, .null_count = 1), CPU);
  REFUSED(colxchg_column_copy(destination, source, NULL, &error), COLXCHG_HAS_NULLS, "fill");
  REFUSED(colxchg_column_copy(source, destination, NULL, &error), COLXCHG_UNSUPPORTED, "read-only");
  OK(colxchg_column_copy(destination, source, FILL(8), &error));
  colxchg_column_release(source);
  expect_and_release(destination, NEVER, I64(2, 2), I32(8, 8, 2, 3));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(a_vector_is_a_primitive_array),
      BOTH(a_matrix_is_a_fixed_size_list),
      BOTH(a_permuted_tensor_is_a_fixed_shape_tensor),
      BOTH(bools_are_bits_or_bool8),
      BOTH(other_dtypes_are_an_extension),
      cmocka_unit_test(times_are_their_storage),
      BOTH(nested_and_even_lists_are_shared_tensors),
      BOTH(only_visible_nulls_are_refused_and_a_fill_replaces_them),
      BOTH(a_child_is_null_wherever_its_parent_is),
      cmocka_unit_test(a_column_is_filled_from_any_device_to_any_other),
      cmocka_unit_test(an_offset_is_never_added_to_a_handle),
      cmocka_unit_test(tensors_in_different_orders_are_chunks_of_one_column),
      BOTH(a_column_is_copied_into_a_tensor),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
