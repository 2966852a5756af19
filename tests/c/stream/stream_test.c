/* Arrow streams in and out, and prefetching. */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "producers.h"

/* Batch i holds the one value i. */
static struct producer {
  int batches, fails_at;
  _Atomic int made, closed, released_elsewhere;
  _Atomic int stalls_at, is_stalled; /* it waits before this batch, unless that is 0 */
  pthread_t consumer;
  void (*release_batch)(struct ArrowArray *);
} producer;

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
  (void)stream;
  if (producer.fails_at == -2) return EIO;
  arrow_of(NODE("i"), CPU, out, NULL);
  return 0;
}

static void release_batch(struct ArrowArray *array) {
  producer.released_elsewhere += !pthread_equal(pthread_self(), producer.consumer);
  producer.release_batch(array);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
  (void)stream;
  if (producer.made == producer.fails_at) return EIO;
  for (; producer.made && producer.made == producer.stalls_at; usleep(1000))
    producer.is_stalled = 1;
  struct ArrowDeviceArray batch = {0};
  if (producer.made < producer.batches) {
    arrow_of(NODE("i", 1, 2, {NONE, I32(producer.made)}), CPU, NULL, &batch);
    if (producer.made == 0) producer.release_batch = batch.array.release;
    batch.array.release = release_batch;
    producer.made++;
  }
  *out = batch.array;
  return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
  (void)stream;
  return "the disk is on fire";
}

static void close_producer(struct ArrowArrayStream *stream) {
  producer.closed++;
  stream->release = NULL;
}

static struct ArrowArrayStream start(int batches, int fails_at) {
  producer = (struct producer){batches, fails_at, .consumer = pthread_self()};
  releases = 0;
  return (struct ArrowArrayStream){get_schema, get_next, get_last_error, close_producer};
}

static colxchg_stream *stream_of(int batches, int fails_at) {
  struct ArrowArrayStream source = start(batches, fails_at);
  colxchg_stream *stream = NULL;
  OK(colxchg_stream_from_arrow(&source, &stream, &error));
  assert_null(source.release);
  return stream;
}

static colxchg_stream *prefetching(colxchg_stream *stream, int32_t depth, colxchg_device device) {
  OK(colxchg_stream_prefetch(stream, depth, OPTIONS(.device = device, .copy = COLXCHG_COPY_ALWAYS),
                             &stream, &error));
  return stream;
}

static void expect_next(colxchg_stream *stream, colxchg_device device, int32_t value) {
  colxchg_column *batch = NULL;
  OK(colxchg_stream_next(stream, NULL, &batch, &error));
  assert_int_equal(colxchg_column_device(batch).type, device.type);
  expect_tensor(batch, NULL, I64(1), I32(value));
  colxchg_column_release(batch);
}

static void expect_all_released(void) {
  assert_int_equal(producer.closed, 1);
  assert_int_equal(releases, producer.made);
  assert_int_equal(producer.released_elsewhere, 0);
}

TEST_ON_BOTH(a_column_holds_the_chunks_of_a_stream_as_they_came) {
  for (int batches = 0; batches <= 3; batches += 3) {
    colxchg_stream *stream = stream_of(batches, -1);
    colxchg_column *column = NULL, *joined = NULL;
    OK(colxchg_stream_collect(stream, OPTIONS(.device = device), &column, &error));
    colxchg_stream_release(stream);
    assert_int_equal(colxchg_column_chunk_count(column), batches);
    OK(colxchg_column_combine_chunks(column, NULL, &joined, &error));
    assert_int_equal(colxchg_column_chunk_count(joined), 1);
    assert_int_equal(colxchg_column_device(joined).type, device.type);
    expect_tensor(joined, NULL, I64(batches), counting(batches));
    colxchg_column_release(joined);
    colxchg_column_release(column);
    expect_all_released();
  }
}

TEST_ON_BOTH(a_stream_goes_out_and_in_through_both_structs) {
  struct ArrowDeviceArrayStream on_device;
  struct ArrowArrayStream plain;
  struct ArrowArray batch;
  colxchg_stream *stream = NULL;
  OK(colxchg_stream_to_arrow_device(stream_of(2, -1), OPTIONS(.device = device), &on_device,
                                    &error));
  assert_int_equal(on_device.device_type, device.type);
  OK(colxchg_stream_from_arrow_device(&on_device, &stream, &error));
  expect_next(stream, device, 0);
  OK(colxchg_stream_to_arrow(stream, NULL, &plain, &error));
  assert_int_equal(plain.get_next(&plain, &batch), 0);
  for (int i = 0; i < 2; i++) {
    struct ArrowArray end;
    memset(&end, 0xff, sizeof end);
    assert_int_equal(plain.get_next(&plain, &end), 0);
    assert_null(end.release);
  }
  plain.release(&plain);
  assert_null(plain.release);
  assert_int_equal(*(const int32_t *)batch.buffers[1], 1);
  batch.release(&batch);
  expect_all_released();
}

TEST_ON_BOTH(a_producers_error_arrives_with_its_text_after_its_good_batches) {
  for (int prefetch = 0; prefetch < 2; prefetch++) {
    colxchg_stream *stream = prefetch ? prefetching(stream_of(5, 2), 4, device) : stream_of(5, 2);
    colxchg_column *column = NULL;
    REFUSED(colxchg_stream_collect(stream, OPTIONS(.device = device), &column, &error),
            COLXCHG_STREAM_FAILED, "the disk is on fire");
    for (int i = 0; i < 2; i++) expect_next(stream, prefetch ? device : CPU, i);
    struct ArrowDeviceArrayStream out;
    struct ArrowDeviceArray batch;
    OK(colxchg_stream_to_arrow_device(stream, NULL, &out, &error));
    assert_int_equal(out.get_next(&out, &batch), EIO);
    assert_non_null(strstr(out.get_last_error(&out), "the disk is on fire"));
    out.release(&out);
    expect_all_released();
  }
}

TEST(a_refused_stream_or_batch_is_not_lost) {
  struct ArrowArrayStream source = start(2, -2);
  colxchg_stream *stream = NULL, *other = NULL;
  colxchg_column *batch = NULL;
  REFUSED(colxchg_stream_from_arrow(&source, &stream, &error), COLXCHG_STREAM_FAILED, "get_schema");
  producer.fails_at = -1;
  OK(colxchg_stream_from_arrow(&source, &stream, &error));
  REFUSED(colxchg_stream_from_arrow(&source, &other, &error), COLXCHG_INVALID,
          "source.release is NULL");
  REFUSED(colxchg_stream_prefetch(stream, 0, NULL, &other, &error), COLXCHG_INVALID, "depth");
  REFUSED(colxchg_stream_prefetch(stream, 1, OPTIONS(.device = ROCM), &other, &error),
          COLXCHG_UNSUPPORTED, "rocm");
  REFUSED(colxchg_stream_to_arrow(stream, OPTIONS(.stream = &other), &source, &error),
          COLXCHG_INVALID, "options.stream");
  REFUSED(colxchg_stream_next(stream, OPTIONS(.device = CUDA, .copy = COLXCHG_COPY_NEVER), &batch,
                              &error),
          COLXCHG_WOULD_COPY, "cuda:0");
  expect_next(stream, CPU, 0);
  colxchg_stream_release(stream);
  expect_all_released();
}

TEST_ON_BOTH(prefetching_reads_ahead_by_its_depth_and_no_further) {
  enum { DEPTH = 3, BATCHES = 40, PATIENCE = 30000 };
  colxchg_stream *stream = prefetching(stream_of(BATCHES, -1), DEPTH, device);
  for (int taken = 0; taken < BATCHES; taken++) {
    const int ahead = taken + DEPTH < BATCHES ? taken + DEPTH : BATCHES;
    for (int i = 0; i < PATIENCE && producer.made < ahead; i++) usleep(1000);
    usleep(1000);
    assert_int_equal(producer.made, ahead);
    expect_next(stream, device, taken);
  }
  colxchg_column *end = (colxchg_column *)&end;
  OK(colxchg_stream_next(stream, NULL, &end, &error));
  assert_null(end);
  colxchg_stream_release(stream);
  expect_all_released();
}

TEST_ON_BOTH(releasing_a_prefetching_stream_early_leaks_nothing) {
  OK(colxchg_trim(&error));
  const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
  for (int round = 0; round < 30; round++) {
    colxchg_stream *stream = prefetching(stream_of(100, -1), 1 + round % 4, device);
    for (int i = 0; i < round % 3; i++) expect_next(stream, device, i);
    colxchg_stream_release(stream);
    expect_all_released();
  }
  OK(colxchg_trim(&error));
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES), live);
}

static _Atomic int refusals_left;

static void *lend(void *context, colxchg_device device, uint64_t size, void *stream) {
  (void)context, (void)stream;
  return refusals_left-- > 0 ? NULL : gpu_allocate(device.type, size);
}

static void take_back(void *context, colxchg_device device, void *data, uint64_t size) {
  (void)context, (void)size;
  producer.released_elsewhere += !pthread_equal(pthread_self(), producer.consumer);
  gpu_free(device.type, data);
}

static const colxchg_allocator reluctant = {NULL, lend, take_back};

TEST_ON_BOTH(a_prefetched_batch_whose_move_failed_is_tried_again) {
  colxchg_stream *stream = stream_of(2, -1);
  colxchg_column *batch = NULL;
  refusals_left = 3;
  OK(colxchg_stream_prefetch(
      stream, 2, OPTIONS(.device = device, .copy = COLXCHG_COPY_ALWAYS, .allocator = &reluctant),
      &stream, &error));
  REFUSED(colxchg_stream_next(stream, NULL, &batch, &error), COLXCHG_OUT_OF_MEMORY,
          "options.allocator");
  for (int i = 0; i < 2; i++) expect_next(stream, device, i);
  colxchg_stream_release(stream);
  OK(colxchg_trim(&error));
  expect_all_released();
}

TEST(a_gpu_column_streams_to_the_host_ahead_of_its_reader) {
  NEEDS_GPU();
  colxchg_stream *stream = stream_of(5, -1);
  colxchg_column *column = NULL;
  OK(colxchg_stream_collect(stream, OPTIONS(.device = CUDA), &column, &error));
  colxchg_stream_release(stream);
  OK(colxchg_stream_from_column(column, NULL, &stream, &error));
  colxchg_column_release(column);
  assert_int_equal(colxchg_stream_device_type(stream), CUDA.type);
  refusals_left = 0;
  OK(colxchg_stream_prefetch(stream, 2, OPTIONS(.device = CPU, .allocator = &reluctant), &stream,
                             &error));
  for (int i = 0; i < 5; i++) expect_next(stream, CPU, i);
  colxchg_stream_release(stream);
  expect_all_released();
}

static int32_t once_stalled(void *context) {
  (void)context;
  return producer.is_stalled;
}

static const colxchg_interrupt at_a_stall = {NULL, once_stalled};

/* Its thread waits before the third of five batches. */
static colxchg_stream *stalling(colxchg_device device) {
  colxchg_stream *stream = stream_of(5, -1);
  producer.stalls_at = 2;
  assert_null(colxchg_set_interrupt(&at_a_stall));
  return prefetching(stream, 4, device);
}

TEST_ON_BOTH(an_interrupt_ends_a_wait_for_the_thread_and_loses_no_batch) {
  colxchg_stream *stream = stalling(device);
  colxchg_column *column = NULL;
  REFUSED(colxchg_stream_collect(stream, NULL, &column, &error), COLXCHG_INTERRUPTED, "interrupt");
  colxchg_set_interrupt(NULL);
  for (int i = 0; i < 2; i++) expect_next(stream, device, i);
  colxchg_set_interrupt(&at_a_stall);
  REFUSED(colxchg_stream_next(stream, NULL, &column, &error), COLXCHG_INTERRUPTED, "interrupt");
  assert_ptr_equal(colxchg_set_interrupt(NULL), &at_a_stall);
  producer.stalls_at = 0;
  for (int i = 2; i < 5; i++) expect_next(stream, device, i);
  colxchg_stream_release(stream);
  expect_all_released();
}

TEST(after_an_interrupted_release_the_thread_ends_the_stream) {
  colxchg_stream *stream = stalling(CPU);
  while (!producer.is_stalled) usleep(1000);
  colxchg_stream_release(stream);
  colxchg_set_interrupt(NULL);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_ENDING_STREAMS), 1);
  assert_int_equal(producer.closed, 0);
  producer.stalls_at = 0;
  while (colxchg_counter(COLXCHG_COUNTER_ENDING_STREAMS)) usleep(1000);
  assert_int_equal(producer.closed, 1);
  assert_int_equal(releases, producer.made);
}

TEST(batches_that_are_put_back_come_first) {
  colxchg_stream *stream = stream_of(3, -1);
  colxchg_column *batches[2], *both = NULL, *other = column_of_node(NODE("n", 1), CPU);
  for (int i = 0; i < 2; i++) OK(colxchg_stream_next(stream, NULL, &batches[i], &error));
  OK(colxchg_from_chunks(2, batches, NULL, &both, &error));
  REFUSED(colxchg_stream_unread(stream, other, &error), COLXCHG_INVALID, "type");
  OK(colxchg_stream_unread(stream, both, &error));
  for (int i = 0; i < 2; i++) colxchg_column_release(batches[i]);
  colxchg_column_release(both);
  for (int i = 0; i < 3; i++) expect_next(stream, CPU, i);
  colxchg_stream_release(stream);
  expect_all_released();
  colxchg_column_release(other);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(a_column_holds_the_chunks_of_a_stream_as_they_came),
      BOTH(a_stream_goes_out_and_in_through_both_structs),
      BOTH(a_producers_error_arrives_with_its_text_after_its_good_batches),
      cmocka_unit_test(a_refused_stream_or_batch_is_not_lost),
      BOTH(prefetching_reads_ahead_by_its_depth_and_no_further),
      BOTH(releasing_a_prefetching_stream_early_leaks_nothing),
      BOTH(a_prefetched_batch_whose_move_failed_is_tried_again),
      cmocka_unit_test(a_gpu_column_streams_to_the_host_ahead_of_its_reader),
      BOTH(an_interrupt_ends_a_wait_for_the_thread_and_loses_no_batch),
      cmocka_unit_test(after_an_interrupted_release_the_thread_ends_the_stream),
      cmocka_unit_test(batches_that_are_put_back_come_first),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
