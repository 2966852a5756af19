/* Fails the Nth host allocation of each call, until none fails. Every failure must be a clean error
 * that leaves its input with the caller; LeakSanitizer checks the rest. */
#include <stdatomic.h>

#include "producers.h"

static _Atomic int64_t countdown = -1;

void *__real_malloc(size_t size);
void *__real_realloc(void *data, size_t size);

static bool fails(void) { return countdown >= 0 && countdown-- == 0; }
void *__wrap_malloc(size_t size) { return fails() ? NULL : __real_malloc(size); }
void *__wrap_realloc(void *data, size_t size) {
  return fails() ? NULL : __real_realloc(data, size);
}

#define UNTIL_IT_WORKS(call)                                                                       \
  for (int64_t nth = 0;; nth++) {                                                                  \
    countdown = nth;                                                                               \
    const colxchg_status result = (call);                                                          \
    countdown = -1;                                                                                \
    if (result == COLXCHG_OK) {                                                                    \
      assert_true(nth > 0);                                                                        \
      break;                                                                                       \
    }                                                                                              \
    assert_true(result == COLXCHG_OUT_OF_MEMORY ||                                                 \
                (result == COLXCHG_STREAM_FAILED && strstr(error.message, "memory")));             \
  }

static colxchg_column *import_table(colxchg_device device, int32_t word) {
  const struct node *views =
      NODE("vz", 2, 4, {NONE, I32(1, word, 0, 0, 13, 0, 0, 0), I32(0, 0, 0, 0), I64(16)});
  const struct node *table =
      NODE("+s", 2, 1, {U8(3)},
           {NODE("c", 2, 2, {U8(1), I8(1, 0)}, .null_count = 1, .dictionary = views),
            NODE("+l", 2, 2, {U8(2), I32(0, 0, 2)}, {INTS(2)}, .null_count = -1),
            NODE("+us:0", 2, 1, {I8(0, 0)}, {NODE("b", 2, 2, {NONE, U8(1)})})},
           .null_count = -1);
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  colxchg_column *column = NULL;
  arrow_of(table, CPU, &schema, &array);
  UNTIL_IT_WORKS(
      colxchg_from_arrow_device(&schema, &array, OPTIONS(.device = device), &column, &error))
  schema.release(&schema);
  return column;
}

TEST_ON_BOTH(arrow_calls_survive_every_failed_allocation) {
  const int before = releases;
  const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
  colxchg_column *made[8] = {import_table(device, 1), import_table(device, 2)};
  colxchg_stream *stream = NULL;
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  struct ArrowDeviceArrayStream out;
  DLManagedTensorVersioned *tensor = NULL;
  UNTIL_IT_WORKS(colxchg_from_chunks(2, made, NULL, &made[2], &error))
  UNTIL_IT_WORKS(colxchg_column_slice(made[2], 1, 3, &made[3], &error))
  UNTIL_IT_WORKS(colxchg_column_validate(made[3], NULL, &error))
  UNTIL_IT_WORKS(colxchg_to_arrow_device(made[3], OPTIONS(.flags = COLXCHG_FLAG_CUDF), &schema,
                                         &array, &error))
  schema.release(&schema);
  array.array.release(&array.array);
  UNTIL_IT_WORKS(colxchg_column_child(made[3], 1, NULL, &made[4], &error))
  UNTIL_IT_WORKS(colxchg_column_part(made[4], COLXCHG_PART_MASK, NULL, &made[5], &error))
  UNTIL_IT_WORKS(colxchg_to_dlpack_v1(
      made[4], OPTIONS(.device = CPU, .fill = &(colxchg_scalar){COLXCHG_SCALAR_INT, .integer = 9}),
      &tensor, &error))
  assert_memory_equal(tensor->dl_tensor.data, ((int32_t[]){0, 1, 9, 9, 0, 1}), 24);
  tensor->deleter(tensor);
  UNTIL_IT_WORKS(colxchg_from_children(2, made + 4, NULL, NULL, &made[6], &error))
  UNTIL_IT_WORKS(colxchg_stream_from_column(made[6], NULL, &stream, &error))
  UNTIL_IT_WORKS(colxchg_stream_to_arrow_device(stream, NULL, &out, &error))
  UNTIL_IT_WORKS(colxchg_stream_from_arrow_device(&out, &stream, &error))
  colxchg_stream_release(stream);
  UNTIL_IT_WORKS(colxchg_stream_from_column(made[6], NULL, &stream, &error))
  UNTIL_IT_WORKS(colxchg_stream_collect(stream, OPTIONS(.device = CPU), &made[7], &error))
  colxchg_stream_release(stream);
  assert_int_equal(colxchg_column_length(made[7]), 3);
  for (int i = 0; i < 8; i++) colxchg_column_release(made[i]);
  OK(colxchg_trim(&error));
  assert_int_equal(releases, before + 2);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES), live);
}

TEST_ON_BOTH(a_small_copy_allocates_nothing) {
  /* Device USM needs its windows. */
  if (device.type == COLXCHG_DEVICE_ONEAPI && producers_usm == COLXCHG_FLAG_USM_DEVICE) return;
  char *memory = gpu_allocate(device.type, 8192);
  const colxchg_view dst = {memory, device, 2, INT32, LIST(32, 32)},
                     src = {memory + 4096, device, 2, INT32, LIST(32, 32), LIST(1, 32)};
  OK(colxchg_copy_prepare(&dst, &src, NULL, &error));
  countdown = 0;
  const colxchg_status status = colxchg_copy(&dst, &src, NULL, &error);
  assert_int_equal(atomic_exchange(&countdown, -1), 0);
  OK(status);
  gpu_free(device.type, memory);
}

TEST_ON_BOTH(tensor_calls_survive_every_failed_allocation) {
  const int before = releases;
  DLManagedTensorVersioned *tensor =
      tensor_of((colxchg_view){NULL, device, 3, INT32, LIST(2, 1, 2), LIST(1, 1, 2)}, counting(4));
  colxchg_column *column = NULL;
  DLManagedTensor *legacy = NULL;
  struct ArrowSchema schema;
  struct ArrowArray array;
  UNTIL_IT_WORKS(colxchg_from_dlpack(tensor, OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &column, &error))
  colxchg_view transposed = *colxchg_column_view(column);
  transposed.strides = LIST(1, 1, 2);
  UNTIL_IT_WORKS(colxchg_copy(colxchg_column_view(column), &transposed, NULL, &error))
  UNTIL_IT_WORKS(colxchg_to_dlpack_legacy(column, NULL, &legacy, &error))
  UNTIL_IT_WORKS(colxchg_to_arrow(column, NULL, &schema, &array, &error))
  assert_memory_equal(array.children[0]->buffers[1], counting(4).data, 16);
  legacy->deleter(legacy);
  schema.release(&schema);
  array.release(&array);
  colxchg_column_release(column);
  OK(colxchg_trim(&error));
  assert_int_equal(releases, before + 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(arrow_calls_survive_every_failed_allocation),
      BOTH(a_small_copy_allocates_nothing),
      BOTH(tensor_calls_survive_every_failed_allocation),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
