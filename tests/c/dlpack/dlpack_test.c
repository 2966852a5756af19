/* DLPack in and out: ownership, flags, the copy policy and bad input. */
#include "producers.h"

static DLManagedTensorVersioned *exported(colxchg_column *column, const colxchg_options *options) {
  DLManagedTensorVersioned *tensor = NULL;
  OK(colxchg_to_dlpack_v1(column, options, &tensor, &error));
  return tensor;
}

static uint64_t flags_of(colxchg_column *column, const colxchg_options *options) {
  DLManagedTensorVersioned *tensor = exported(column, options);
  const uint64_t flags = tensor->flags;
  tensor->deleter(tensor);
  return flags;
}

TEST_ON_BOTH(an_export_shares_the_memory_and_outlives_its_column) {
  const int before = releases;
  DLManagedTensorVersioned *input =
      tensor_of((colxchg_view){NULL, device, 2, INT32, LIST(2, 2)}, counting(4));
  colxchg_column *column = NULL;
  OK(colxchg_from_dlpack(input, NULL, &column, &error));
  DLManagedTensorVersioned *output = exported(column, NEVER);
  colxchg_column_release(column);
  assert_int_equal(releases, before);
  assert_ptr_equal(output->dl_tensor.data, input->dl_tensor.data);
  assert_int_equal(output->version.major, 1);
  assert_int_equal(output->flags, 0);
  assert_memory_equal(output->dl_tensor.strides, LIST(2, 1), 2 * sizeof(int64_t));
  OK(colxchg_from_dlpack(output, NULL, &column, &error));
  expect_tensor(column, NULL, I64(2, 2), I32(0, 1, 2, 3));
  colxchg_column_release(column);
  assert_int_equal(releases, before + 1);
}

TEST_ON_BOTH(negative_strides_are_copied_unless_the_policy_is_never) {
  colxchg_column *column = column_of_view(
      (colxchg_view){NULL, device, 2, {COLXCHG_DTYPE_FLOAT, 64, 1}, LIST(3, 4), LIST(4, -1), 24},
      OF(double, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  /* dpctl and dpnp are at ease with them. */
  const bool always_shared = device.type == COLXCHG_DEVICE_ONEAPI;
  assert_int_equal(reason_for(column, COLXCHG_EXPORT_DLPACK_V1, NULL),
                   always_shared ? COLXCHG_REASON_NONE : COLXCHG_REASON_NEGATIVE_STRIDES);
  assert_int_equal(reason_for(column, COLXCHG_EXPORT_DLPACK_V1, NEVER), COLXCHG_REASON_NONE);
  DLManagedTensorVersioned *copied = exported(column, NULL), *shared = exported(column, NEVER);
  assert_int_equal(copied->flags, always_shared ? 0 : DLPACK_FLAG_BITMASK_IS_COPIED);
  assert_int_equal(copied->dl_tensor.strides[1], always_shared ? -1 : 1);
  assert_int_equal(shared->dl_tensor.strides[1], -1);
  copied->deleter(copied);
  shared->deleter(shared);
  column = sliced(column, 0, 1);
  expect_tensor(column, NULL, I64(1, 4), OF(double, 3, 2, 1, 0));
  colxchg_column_release(column);
}

TEST_ON_BOTH(a_byte_offset_is_added_into_the_data_but_on_oneapi) {
  for (int32_t rank = 0; rank < 2; rank++) {
    colxchg_column *column = column_of_view(
        (colxchg_view){NULL, device, rank, INT32, rank ? LIST(4) : NULL, NULL, 8}, counting(64));
    DLManagedTensorVersioned *tensor = exported(column, NEVER);
    assert_int_equal(tensor->dl_tensor.byte_offset, device.type == COLXCHG_DEVICE_ONEAPI ? 8 : 0);
    tensor->deleter(tensor);
    expect_tensor(column, NEVER, rank ? I64(4) : NONE, rank ? I32(2, 3, 4, 5) : I32(2));
    assert_int_equal(colxchg_column_length(column), rank ? 4 : 1);
    column = sliced(column, 1, 0);
    expect_tensor(column, NEVER, I64(0), NONE);
    colxchg_column_release(column);
  }
}

TEST(unit_and_empty_axes_may_have_any_stride) {
  static char pixels[768 * 768];
  const colxchg_view views[] = {
      {pixels, CPU, 4, BYTES(1), LIST(1, 1, 768, 768), LIST(1, 1, 768, 1)},
      {pixels, CPU, 3, BYTES(1), LIST(0, 0, 0), LIST(INT64_MIN, -7, 0)},
      {pixels, CPU, 2, BYTES(1), LIST(5, 1), LIST(1, INT64_MIN)}};
  for (int i = 0; i < 3; i++) {
    colxchg_column *column = NULL;
    OK(colxchg_from_view(&views[i], NULL, NULL, NULL, &column, &error));
    for (int32_t target = COLXCHG_EXPORT_DLPACK_V1; target <= COLXCHG_EXPORT_ARROW; target++)
      assert_int_equal(reason_for(column, target, NULL), COLXCHG_REASON_NONE);
    assert_ptr_equal(colxchg_column_view(column)->data, i == 1 ? NULL : pixels);
    colxchg_column_release(column);
  }
}

TEST(an_empty_cuda_tensor_stays_on_its_device_without_a_driver) {
  colxchg_column *column = column_of_view((colxchg_view){NULL, CUDA, 1, INT32, LIST(0)}, NONE);
  struct ArrowDeviceArray array;
  OK(colxchg_to_arrow_device(column, NEVER, NULL, &array, &error));
  assert_int_equal(array.device_type, ARROW_DEVICE_CUDA);
  assert_int_equal(array.array.length, 0);
  array.array.release(&array.array);
  colxchg_column_release(column);
}

TEST(read_only_is_kept_and_is_copied_is_not) {
  DLManagedTensorVersioned *input =
      tensor_of((colxchg_view){NULL, CPU, 1, INT32, LIST(4)}, counting(4));
  input->flags = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  input->version.minor = 99;
  colxchg_column *column = NULL;
  OK(colxchg_from_dlpack(input, NULL, &column, &error));
  column = sliced(column, 1, 2);
  assert_int_equal(flags_of(column, NULL), DLPACK_FLAG_BITMASK_READ_ONLY);
  assert_int_equal(flags_of(column, OPTIONS(.copy = COLXCHG_COPY_ALWAYS)),
                   DLPACK_FLAG_BITMASK_IS_COPIED);
  REFUSED(colxchg_column_copy(column, column, NULL, &error), COLXCHG_UNSUPPORTED, "read-only");
  colxchg_column_release(column);
}

TEST(a_write_through_an_export_reaches_the_source) {
  int32_t values[2] = {1, 2};
  colxchg_column *column = NULL;
  OK(colxchg_from_view(&(colxchg_view){values, CPU, 1, INT32, LIST(2)}, NULL, NULL, NULL, &column,
                       &error));
  DLManagedTensorVersioned *tensor = exported(column, NULL);
  ((int32_t *)tensor->dl_tensor.data)[1] = 9;
  assert_int_equal(values[1], 9);
  tensor->deleter(tensor);
  colxchg_column_release(column);
}

TEST(the_legacy_struct_is_read_only_in_and_copies_read_only_memory_out) {
  colxchg_column *writable =
                     column_of_view((colxchg_view){NULL, CPU, 1, INT32, LIST(4)}, counting(4)),
                 *column = NULL;
  const void *data = colxchg_column_view(writable)->data;
  DLManagedTensor *legacy = NULL;
  OK(colxchg_to_dlpack_legacy(writable, NEVER, &legacy, &error));
  OK(colxchg_from_dlpack_legacy(legacy, NULL, &column, &error));
  assert_true(colxchg_column_is_read_only(column));
  assert_int_equal(reason_for(column, COLXCHG_EXPORT_DLPACK_LEGACY, NULL),
                   COLXCHG_REASON_READ_ONLY);
  REFUSED(colxchg_to_dlpack_legacy(column, NEVER, &legacy, &error), COLXCHG_WOULD_COPY,
          "read-only");
  for (int share = 0; share < 2; share++) {
    OK(colxchg_to_dlpack_legacy(column, OPTIONS(.flags = share ? COLXCHG_FLAG_SHARE_READ_ONLY : 0),
                                &legacy, &error));
    assert_int_equal(legacy->dl_tensor.data == data, share);
    assert_memory_equal(legacy->dl_tensor.data, counting(4).data, 16);
    legacy->deleter(legacy);
  }
  colxchg_column_release(column);
  colxchg_column_release(writable);
}

TEST(padded_narrow_elements_keep_their_flag_through_arrow) {
  DLManagedTensorVersioned *input =
      tensor_of((colxchg_view){NULL, CPU, 1, {kDLFloat4_e2m1fn, 4, 1}, LIST(3)}, U8(1, 2, 3));
  colxchg_column *column = NULL, *arrow = NULL;
  DLManagedTensor *legacy = NULL;
  REFUSED(colxchg_from_dlpack(input, NULL, &column, &error), COLXCHG_UNSUPPORTED,
          "whole number of bytes");
  input->flags = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  OK(colxchg_from_dlpack(input, NULL, &column, &error));
  OK(colxchg_from_chunks(1, &column, NEVER, &arrow, &error));
  assert_int_equal(flags_of(arrow, NEVER),
                   DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED | DLPACK_FLAG_BITMASK_READ_ONLY);
  REFUSED(colxchg_to_dlpack_legacy(column, NULL, &legacy, &error), COLXCHG_UNSUPPORTED, "padded");
  colxchg_column_release(arrow);
  colxchg_column_release(column);
}

TEST(a_tensor_goes_to_every_other_device) {
  NEEDS_GPU();
  const colxchg_device devices[] = {CPU, CUDA, PINNED, MANAGED};
  for (int pair = 0; pair < 16; pair++) {
    const colxchg_device from = devices[pair / 4], to = devices[pair % 4];
    const bool shared = from.type == to.type || (from.type == PINNED.type && to.type == CPU.type) ||
                        (from.type == MANAGED.type && to.type != PINNED.type);
    colxchg_column *column =
        column_of_view((colxchg_view){NULL, from, 2, INT32, LIST(2, 3), LIST(1, 2)}, counting(6));
    DLManagedTensorVersioned *tensor = exported(column, OPTIONS(.device = to));
    assert_int_equal(tensor->dl_tensor.device.device_type, to.type);
    assert_int_equal(tensor->flags, shared ? 0 : DLPACK_FLAG_BITMASK_IS_COPIED);
    assert_int_equal(reason_for(column, COLXCHG_EXPORT_DLPACK_V1, OPTIONS(.device = to)),
                     shared ? COLXCHG_REASON_NONE : COLXCHG_REASON_DEVICE);
    tensor->deleter(tensor);
    expect_tensor(column, OPTIONS(.device = to), I64(2, 3), I32(0, 2, 4, 1, 3, 5));
    colxchg_column_release(column);
  }
  OK(colxchg_trim(&error));
}

TEST(an_import_that_copies_lets_its_input_go) {
  const int before = releases;
  colxchg_column *column = NULL;
  DLManagedTensorVersioned *input =
      tensor_of((colxchg_view){NULL, CPU, 1, INT32, LIST(2), LIST(2)}, counting(3));
  OK(colxchg_from_dlpack(input, OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &column, &error));
  assert_int_equal(releases, before + 1);
  expect_tensor(column, NEVER, I64(2), I32(0, 2));
  colxchg_column_release(column);
}

TEST(unknown_devices_pass_through_until_a_byte_is_needed) {
  DLManagedTensorVersioned *input =
                               tensor_of((colxchg_view){NULL, ROCM, 1, INT32, LIST(4), LIST(2), 4},
                                         counting(8)),
                           *tensor = NULL;
  colxchg_column *column = NULL;
  struct ArrowDeviceArray array;
  OK(colxchg_from_dlpack(input, NULL, &column, &error));
  REFUSED(colxchg_to_arrow_device(column, NULL, NULL, &array, &error), COLXCHG_UNSUPPORTED,
          "rocm:1");
  REFUSED(colxchg_to_dlpack_v1(column, OPTIONS(.device = CPU), &tensor, &error),
          COLXCHG_UNSUPPORTED, "rocm:1");
  column = sliced(column, 1, 1);
  tensor = exported(column, NULL);
  assert_ptr_equal(tensor->dl_tensor.data, input->dl_tensor.data);
  assert_int_equal(tensor->dl_tensor.byte_offset, 12);
  OK(colxchg_to_arrow_device(column, NULL, NULL, &array, &error));
  assert_int_equal(array.device_type, ARROW_DEVICE_ROCM);
  assert_int_equal(array.device_id, 1);
  array.array.release(&array.array);
  tensor->deleter(tensor);
  colxchg_column_release(column);
}

static void expect_refusal(DLManagedTensorVersioned *tensor, const colxchg_options *options,
                           colxchg_status status, const char *words) {
  const int before = releases;
  const DLManagedTensorVersioned original = *tensor;
  colxchg_column *column = (colxchg_column *)&column;
  REFUSED(colxchg_from_dlpack(tensor, options, &column, &error), status, words);
  assert_int_equal(colxchg_from_dlpack(tensor, options, &column, NULL), status);
  assert_ptr_equal(column, &column);
  assert_memory_equal(tensor, &original, sizeof original);
  assert_int_equal(releases, before);
}

TEST(a_bad_tensor_is_refused_by_its_field_and_stays_the_callers) {
  DLManagedTensorVersioned *good =
      tensor_of((colxchg_view){NULL, CPU, 2, INT32, LIST(2, 2)}, counting(4));
#define CHANGED(change, status, words)                                                             \
  do {                                                                                             \
    DLManagedTensorVersioned bad = *good;                                                          \
    bad.change;                                                                                    \
    expect_refusal(&bad, NULL, status, words);                                                     \
  } while (0)
  CHANGED(version.major = 2, COLXCHG_UNSUPPORTED, "tensor.version.major is 2");
  CHANGED(flags = 8, COLXCHG_UNSUPPORTED, "tensor.flags");
  CHANGED(dl_tensor.ndim = -1, COLXCHG_INVALID, "tensor.ndim");
  CHANGED(dl_tensor.ndim = 65, COLXCHG_INVALID, "0 to 64");
  CHANGED(dl_tensor.shape = NULL, COLXCHG_INVALID, "tensor.shape is NULL");
  CHANGED(dl_tensor.shape = LIST(2, -2), COLXCHG_INVALID, "tensor.shape[1]");
  CHANGED(dl_tensor.shape = LIST(INT64_C(1) << 32, INT64_C(1) << 32), COLXCHG_INVALID, "overflows");
  CHANGED(dl_tensor.shape = LIST(0, INT64_MAX), COLXCHG_INVALID, "overflows");
  CHANGED(dl_tensor.strides = LIST(INT64_MAX, 1), COLXCHG_INVALID, "tensor.strides[0]");
  CHANGED(dl_tensor.strides = LIST(1, INT64_MIN), COLXCHG_INVALID, "tensor.strides[1]");
  CHANGED(dl_tensor.byte_offset = UINT64_MAX, COLXCHG_INVALID, "tensor.byte_offset");
  CHANGED(dl_tensor.data = NULL, COLXCHG_INVALID, "tensor.data is NULL");
  CHANGED(dl_tensor.dtype.code = 99, COLXCHG_UNSUPPORTED, "dtype.code 99");
  CHANGED(dl_tensor.dtype.code = kDLFloat6_e2m3fn, COLXCHG_INVALID, "it must be 6");
  CHANGED(dl_tensor.dtype.lanes = 0, COLXCHG_INVALID, "dtype.lanes");
  CHANGED(dl_tensor.device.device_type = (DLDeviceType)5, COLXCHG_UNSUPPORTED, "device type 5");
  CHANGED(dl_tensor.device = ((DLDevice){kDLCUDA, -1}), COLXCHG_INVALID, "device id -1");
  expect_refusal(good, OPTIONS(.device = ROCM), COLXCHG_UNSUPPORTED, "rocm:1");
  expect_refusal(good, OPTIONS(.device = CUDA, .copy = COLXCHG_COPY_NEVER), COLXCHG_WOULD_COPY,
                 "wanted on cuda:0");
  expect_refusal(good, OPTIONS(.device = {COLXCHG_DEVICE_CUDA, 999}),
                 gpu_exists() ? COLXCHG_INVALID : COLXCHG_UNAVAILABLE,
                 gpu_exists() ? "cuda:999" : "install");
  colxchg_column *column = NULL;
  REFUSED(colxchg_from_dlpack(NULL, NULL, &column, &error), COLXCHG_INVALID, "tensor is NULL");
  REFUSED(colxchg_from_dlpack(good, NULL, NULL, &error), COLXCHG_INVALID, "out is NULL");
  good->deleter(good);
}

TEST(options_grow_at_the_end_and_unknown_ones_are_refused) {
  DLManagedTensorVersioned *tensor =
      tensor_of((colxchg_view){NULL, CPU, 1, INT32, LIST(4)}, counting(4));
  struct {
    colxchg_options known;
    uint64_t later;
  } newer = {{.size = sizeof newer}, 1};
  expect_refusal(tensor, &newer.known, COLXCHG_UNSUPPORTED, "byte 56");
  expect_refusal(tensor, &(colxchg_options){0}, COLXCHG_INVALID, "options.size");
  expect_refusal(tensor, OPTIONS(.copy = 3), COLXCHG_INVALID, "options.copy");
  expect_refusal(tensor, OPTIONS(.flags = 1 << 20), COLXCHG_UNSUPPORTED, "options.flags");
  expect_refusal(tensor, OPTIONS(.allocator = &(colxchg_allocator){0}), COLXCHG_INVALID,
                 "options.allocator");
  colxchg_column *column = NULL;
  newer.later = 0;
  OK(colxchg_from_dlpack(tensor, &newer.known, &column, &error));
  colxchg_column_release(column);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(an_export_shares_the_memory_and_outlives_its_column),
      BOTH(negative_strides_are_copied_unless_the_policy_is_never),
      BOTH(a_byte_offset_is_added_into_the_data_but_on_oneapi),
      cmocka_unit_test(unit_and_empty_axes_may_have_any_stride),
      cmocka_unit_test(an_empty_cuda_tensor_stays_on_its_device_without_a_driver),
      cmocka_unit_test(read_only_is_kept_and_is_copied_is_not),
      cmocka_unit_test(a_write_through_an_export_reaches_the_source),
      cmocka_unit_test(the_legacy_struct_is_read_only_in_and_copies_read_only_memory_out),
      cmocka_unit_test(padded_narrow_elements_keep_their_flag_through_arrow),
      cmocka_unit_test(a_tensor_goes_to_every_other_device),
      cmocka_unit_test(an_import_that_copies_lets_its_input_go),
      cmocka_unit_test(unknown_devices_pass_through_until_a_byte_is_needed),
      cmocka_unit_test(a_bad_tensor_is_refused_by_its_field_and_stays_the_callers),
      cmocka_unit_test(options_grow_at_the_end_and_unknown_ones_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
