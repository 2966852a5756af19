/* A colxchg_producer: order against its stream, warnings of writes, and its release. */
#include "producers.h"
#include "transpose.h"

enum { COUNT = TRANSPOSE_COUNT, SIZE = COUNT * sizeof(int32_t) };

static struct library {
  void *stream;
  colxchg_status stream_status, write_status;
  int writes, released;
} library;

static colxchg_status current_stream(void *context, colxchg_device device, void **out) {
  assert_int_equal(device.type, CUDA.type);
  *out = ((struct library *)context)->stream;
  return library.stream_status;
}

static colxchg_status will_write(void *context) {
  ((struct library *)context)->writes++;
  return library.write_status;
}

static void release(void *context) { ((struct library *)context)->released++; }

static const colxchg_producer producer = {&library, current_stream, will_write, release};

static colxchg_column *import(void *data, colxchg_device device) {
  const colxchg_view view = square_at(data, device, false);
  colxchg_column *column = NULL;
  OK(colxchg_from_view(&view, NULL, NULL, OPTIONS(.producer = &producer), &column, &error));
  return column;
}

static int32_t *filled_with(int32_t value) {
  int32_t values[COUNT], *data = gpu_allocate(CUDA.type, SIZE);
  for (int i = 0; i < COUNT; i++) values[i] = value;
  gpu_copy_now(data, values, SIZE);
  return data;
}

enum late { LATE_PRODUCER, LATE_READER };

/* The producer writes 1 over 0, a call reads, and the producer writes 2. Gives what was read. */
static int32_t read_between_writes(enum late late, uint64_t flags, colxchg_status stream_status) {
  int32_t *buffers[] = {filled_with(0), filled_with(1), filled_with(2), filled_with(-1)}, seen = 0;
  void *reader = gpu_stream();
  library = (struct library){gpu_stream(), stream_status};
  const colxchg_view view = square_at(buffers[3], CUDA, false);
  colxchg_column *column = import(buffers[0], CUDA), *result = NULL;
  OK(colxchg_from_view(&view, NULL, NULL, NULL, &result, &error));
  gpu_synchronize();
  gpu_stream_delay(late == LATE_PRODUCER ? library.stream : reader);
  gpu_stream_copy(library.stream, buffers[0], buffers[1], SIZE);
  OK(colxchg_column_copy(result, column, OPTIONS(.stream = reader, .flags = flags), &error));
  gpu_stream_copy(library.stream, buffers[0], buffers[2], SIZE);
  gpu_stream_synchronize(late == LATE_PRODUCER ? reader : library.stream);
  gpu_copy_now(&seen, buffers[3], sizeof seen);
  colxchg_column_release(column);
  colxchg_column_release(result);
  OK(colxchg_trim(&error));
  assert_int_equal(library.released, 1);
  assert_int_equal(library.writes, 0);
  for (int i = 0; i < 4; i++) gpu_free(CUDA.type, buffers[i]);
  gpu_stream_destroy(reader);
  gpu_stream_destroy(library.stream);
  return seen;
}

TEST(a_call_follows_the_producers_stream_and_precedes_its_later_work) {
  NEEDS_GPU();
  assert_int_equal(read_between_writes(LATE_PRODUCER, 0, COLXCHG_OK), 1);
  assert_int_equal(read_between_writes(LATE_READER, 0, COLXCHG_OK), 1);
}

TEST(with_the_ordering_switched_off_the_read_is_early_or_late) {
  NEEDS_GPU();
  if (!gpu_streams_race()) skip();
  assert_int_equal(read_between_writes(LATE_PRODUCER, COLXCHG_FLAG_NO_SYNC, COLXCHG_OK), 0);
  assert_int_equal(read_between_writes(LATE_READER, COLXCHG_FLAG_NO_SYNC, COLXCHG_OK), 2);
}

TEST(a_call_that_cannot_know_the_stream_is_done_when_it_returns) {
  NEEDS_GPU();
  assert_in_range(read_between_writes(LATE_READER, 0, COLXCHG_UNSUPPORTED), 0, 1);
}

TEST(a_failure_to_name_the_stream_fails_the_call) {
  NEEDS_GPU();
  int32_t *data = filled_with(0);
  library = (struct library){0};
  colxchg_column *column = import(data, CUDA), *result = NULL;
  library.stream_status = COLXCHG_DEVICE_FAILED;
  REFUSED(colxchg_to_matrix(column, NULL, NULL, &result, &error), COLXCHG_DEVICE_FAILED,
          "could not name its stream");
  colxchg_column_release(column);
  OK(colxchg_trim(&error));
  gpu_free(CUDA.type, data);
}

TEST(a_producer_hears_of_each_write_and_may_refuse_it) {
  int32_t data[COUNT] = {0};
  library = (struct library){.write_status = COLXCHG_INVALID};
  colxchg_column *column = import(data, CPU), *result = NULL,
                 *source = column_of_view(square_at(NULL, CPU, false), counting(COUNT));
  const colxchg_matrix_options into = {sizeof into, .into = column};
  REFUSED(colxchg_column_copy(column, source, NULL, &error), COLXCHG_INVALID, "refused a write");
  REFUSED(colxchg_to_matrix(source, &into, NULL, &result, &error), COLXCHG_INVALID, "refused");
  assert_int_equal(data[1], 0);
  library = (struct library){0};
  OK(colxchg_column_copy(column, source, NULL, &error));
  OK(colxchg_column_copy(source, column, NULL, &error));
  OK(colxchg_to_matrix(source, &into, NULL, &result, &error));
  assert_int_equal(library.writes, 2);
  assert_int_equal(data[1], 1);
  colxchg_column_release(result);
  colxchg_column_release(source);
  colxchg_column_release(column);
}

TEST(a_producer_is_taken_on_success_only_and_lives_with_its_memory) {
  int32_t data[COUNT] = {0};
  const colxchg_view view = square_at(data, CPU, false);
  colxchg_column *column = NULL;
  library = (struct library){0};
  REFUSED(colxchg_from_view(&view, NULL, NULL, OPTIONS(.device = ROCM, .producer = &producer),
                            &column, &error),
          COLXCHG_UNSUPPORTED, "rocm");
  column = sliced(import(data, CPU), 1, 2);
  assert_int_equal(library.released, 0);
  assert_ptr_equal(colxchg_column_producer(column)->context, &library);
  colxchg_column_release(column);
  assert_int_equal(library.released, 1);
}

TEST(options_of_release_0_1_have_no_producer) {
  int32_t data[COUNT] = {0};
  const colxchg_view view = square_at(data, CPU, false);
  const colxchg_options options = {offsetof(colxchg_options, producer), .producer = &producer};
  const colxchg_matrix_options matrix = {offsetof(colxchg_matrix_options, flags), .flags = 1 << 20};
  colxchg_column *column = NULL, *result = NULL;
  OK(colxchg_from_view(&view, NULL, NULL, &options, &column, &error));
  assert_null(colxchg_column_producer(column));
  OK(colxchg_to_matrix(column, &matrix, &options, &result, &error));
  colxchg_column_release(result);
  colxchg_column_release(column);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_call_follows_the_producers_stream_and_precedes_its_later_work),
      cmocka_unit_test(with_the_ordering_switched_off_the_read_is_early_or_late),
      cmocka_unit_test(a_call_that_cannot_know_the_stream_is_done_when_it_returns),
      cmocka_unit_test(a_failure_to_name_the_stream_fails_the_call),
      cmocka_unit_test(a_producer_hears_of_each_write_and_may_refuse_it),
      cmocka_unit_test(a_producer_is_taken_on_success_only_and_lives_with_its_memory),
      cmocka_unit_test(options_of_release_0_1_have_no_producer),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
