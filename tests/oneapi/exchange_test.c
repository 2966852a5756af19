/* Memory, events and queues pass between colxchg and a SYCL library that was built apart. */
#include "producer.h"
#include "producers.h"

enum { DELAY_MILLISECONDS = 40, ROWS = 4 };
static const int32_t stale[ROWS] = {0}, fresh[ROWS] = {1, 2, 3, 4};

/* A buffer that holds stale values until the gate opens. */
struct late {
  void *queue, *data, *event;
};

static struct late late_write(enum producer_memory memory) {
  struct late late = {producer_queue(), producer_allocate(memory, sizeof fresh), NULL};
  producer_wait(producer_copy(late.queue, late.data, stale, sizeof stale));
  late.event = producer_copy_after_gate(late.queue, late.data, fresh, sizeof fresh);
  return late;
}

static void release_array(struct ArrowArray *array) { array->release = NULL; }

static colxchg_column *import_array(struct late late, uint64_t flags) {
  const void *buffers[] = {NULL, late.data};
  struct ArrowSchema schema;
  struct ArrowDeviceArray array = {
      {.length = ROWS, .n_buffers = 2, .buffers = buffers, .release = release_array},
      .device_type = ARROW_DEVICE_ONEAPI,
      .sync_event = late.event};
  colxchg_column *column = NULL;
  arrow_of(INTS(ROWS), CPU, &schema, NULL);
  OK(colxchg_from_arrow_device(&schema, &array, OPTIONS(.flags = flags), &column, &error));
  schema.release(&schema);
  return column;
}

static colxchg_column *import_on_queue(struct late late) {
  colxchg_column *column = NULL;
  OK(colxchg_from_view(&(colxchg_view){late.data, ONEAPI, 1, INT32, LIST(ROWS)}, NULL, NULL,
                       OPTIONS(.flags = COLXCHG_FLAG_SYCL_QUEUE, .stream = late.queue), &column,
                       &error));
  return column;
}

static void expect_values(colxchg_column *column, const int32_t *values) {
  expect_tensor(column, OPTIONS(.device = CPU), I64(ROWS), (struct bytes){values, sizeof fresh});
  colxchg_column_release(column);
}

TEST(a_device_appears) {
  int32_t count = 0;
  if (!getenv("COLXCHG_TEST_REQUIRE_ONEAPI")) NEEDS_ONEAPI();
  OK(colxchg_device_count(COLXCHG_DEVICE_ONEAPI, &count, &error));
  assert_true(count > 0);
}

TEST(a_delayed_event_is_awaited_in_each_kind_of_usm) {
  NEEDS_ONEAPI();
  for (int kind = 0; kind < USM_KINDS; kind++) {
    const struct late late = late_write(kind);
    uint64_t kinds = 0;
    colxchg_column *column = import_array(late, 0);
    OK(colxchg_column_usm_kinds(column, &kinds, &error));
    assert_int_equal(kinds, usm_kinds[kind]);
    assert_false(producer_is_done(late.event));
    producer_open_gate(DELAY_MILLISECONDS);
    expect_values(column, fresh);
  }
}

TEST(the_data_is_stale_when_the_wait_is_switched_off) {
  NEEDS_ONEAPI();
  for (int kind = 0; kind < USM_KINDS; kind++) {
    const struct late late = late_write(kind);
    expect_values(import_array(late, COLXCHG_FLAG_NO_SYNC), stale);
    producer_open_gate(0);
    producer_wait(late.event);
  }
}

TEST(a_producers_queue_becomes_an_event_of_our_own) {
  NEEDS_ONEAPI();
  const struct late late = late_write(PRODUCER_SHARED);
  colxchg_column *column = import_on_queue(late);
  struct ArrowDeviceArray array;
  OK(colxchg_to_arrow_device(column, NULL, NULL, &array, &error));
  colxchg_column_release(column);
  assert_ptr_equal(array.array.buffers[1], late.data);
  assert_false(producer_is_done(array.sync_event));
  producer_open_gate(DELAY_MILLISECONDS);
  producer_wait(array.sync_event);
  assert_memory_equal(late.data, fresh, sizeof fresh);
  array.array.release(&array.array);
}

TEST(a_consumers_queue_waits_for_the_data) {
  NEEDS_ONEAPI();
  const struct late late = late_write(PRODUCER_DEVICE);
  colxchg_column *column = import_array(late, 0);
  DLManagedTensorVersioned *tensor = NULL;
  void *queue = producer_queue();
  int32_t read[ROWS] = {0};
  /* Behind a host task, the runtime itself blocks to queue a barrier. */
  producer_open_gate(DELAY_MILLISECONDS);
  OK(colxchg_to_dlpack_v1(column, OPTIONS(.flags = COLXCHG_FLAG_SYCL_QUEUE, .stream = queue),
                          &tensor, &error));
  producer_wait(producer_copy(queue, read, tensor->dl_tensor.data, sizeof read));
  assert_memory_equal(read, fresh, sizeof fresh);
  tensor->deleter(tensor);
  colxchg_column_release(column);
}

TEST(a_copy_of_views_follows_the_callers_queue) {
  NEEDS_ONEAPI();
  const struct late late = late_write(PRODUCER_DEVICE);
  int32_t read[ROWS] = {0};
  producer_open_gate(DELAY_MILLISECONDS);
  OK(colxchg_copy(&(colxchg_view){read, CPU, 1, INT32, LIST(ROWS)},
                  &(colxchg_view){late.data, ONEAPI, 1, INT32, LIST(ROWS)},
                  OPTIONS(.flags = COLXCHG_FLAG_SYCL_QUEUE, .stream = late.queue), &error));
  assert_memory_equal(read, fresh, sizeof fresh);
}

TEST(one_event_covers_a_table_of_several_sources) {
  NEEDS_ONEAPI();
  const struct late late = late_write(PRODUCER_SHARED);
  colxchg_column *children[] = {NULL, import_array(late, 0)}, *table = NULL;
  struct ArrowDeviceArray array;
  OK(colxchg_from_view(&(colxchg_view){(void *)fresh, CPU, 1, INT32, LIST(ROWS)}, NULL, NULL,
                       OPTIONS(.device = ONEAPI), &children[0], &error));
  OK(colxchg_from_children(2, children, NULL, NULL, &table, &error));
  producer_open_gate(DELAY_MILLISECONDS);
  OK(colxchg_to_arrow_device(table, NULL, NULL, &array, &error));
  producer_wait(array.sync_event);
  assert_memory_equal(late.data, fresh, sizeof fresh);
  array.array.release(&array.array);
  colxchg_column_release(table);
  colxchg_column_release(children[0]);
  colxchg_column_release(children[1]);
}

TEST(our_memory_and_event_serve_another_library) {
  NEEDS_ONEAPI();
  colxchg_column *column = column_of_node(INTS(ROWS), CPU);
  struct ArrowDeviceArray array;
  int32_t read[ROWS] = {0};
  OK(colxchg_to_arrow_device(column, OPTIONS(.device = ONEAPI), NULL, &array, &error));
  assert_int_equal(array.device_type, ARROW_DEVICE_ONEAPI);
  assert_non_null(array.sync_event);
  producer_wait(array.sync_event);
  producer_wait(producer_copy(producer_queue(), read, array.array.buffers[1], sizeof read));
  assert_memory_equal(read, counting(ROWS).data, sizeof read);
  array.array.release(&array.array);
  colxchg_column_release(column);
}

static void check_refused(enum producer_memory memory, const char *words) {
  int32_t read[ROWS];
  colxchg_column *moved = NULL;
  const struct late late = {NULL, producer_allocate(memory, sizeof read), NULL};
  if (!late.data) skip();
  REFUSED(colxchg_copy(&(colxchg_view){read, CPU, 1, INT32, LIST(ROWS)},
                       &(colxchg_view){late.data, ONEAPI, 1, INT32, LIST(ROWS)}, NULL, &error),
          COLXCHG_INVALID, words);
  colxchg_column *column = import_array(late, 0);
  REFUSED(colxchg_column_move(column, OPTIONS(.device = CPU), &moved, &error), COLXCHG_INVALID,
          words);
  colxchg_column_release(column);
}

TEST(memory_of_a_private_context_is_refused) {
  NEEDS_ONEAPI();
  check_refused(PRODUCER_PRIVATE_CONTEXT, "private context");
}

TEST(memory_of_a_sub_device_is_refused) {
  NEEDS_ONEAPI();
  check_refused(PRODUCER_SUB_DEVICE, "sub-device");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_device_appears),
      cmocka_unit_test(a_delayed_event_is_awaited_in_each_kind_of_usm),
      cmocka_unit_test(the_data_is_stale_when_the_wait_is_switched_off),
      cmocka_unit_test(a_producers_queue_becomes_an_event_of_our_own),
      cmocka_unit_test(a_consumers_queue_waits_for_the_data),
      cmocka_unit_test(a_copy_of_views_follows_the_callers_queue),
      cmocka_unit_test(one_event_covers_a_table_of_several_sources),
      cmocka_unit_test(our_memory_and_event_serve_another_library),
      cmocka_unit_test(memory_of_a_private_context_is_refused),
      cmocka_unit_test(memory_of_a_sub_device_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
