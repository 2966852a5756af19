/* What a host process may do to the library: fork, unload it, and exit in the middle of its work.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/threads.h"
#include "process.h"
#include "producers.h"
#include "transpose.h"

enum { LARGE = 2 << 20, THREADS = 3, FORKS = 8, SECONDS_TO_HANG = 120 };

/* Large enough for the pool of workers. */
static bool copies_in_parallel(char *bytes) {
  memset(bytes, 0, LARGE);
  memset(bytes + LARGE, 1, LARGE);
  return colxchg_copy(&(colxchg_view){bytes, CPU, 1, BYTES(1), LIST(LARGE)},
                      &(colxchg_view){bytes + LARGE, CPU, 1, BYTES(1), LIST(LARGE)}, NULL,
                      NULL) == COLXCHG_OK &&
         memcmp(bytes, bytes + LARGE, LARGE) == 0;
}

static char buffers[2][2 * LARGE];
static atomic_bool stopping;
static sem_t under_way;

static void meet(void *barrier, int64_t index) {
  (void)index;
  pthread_barrier_wait(barrier);
}

/* ASan's own locks do not survive a fork, so by then every worker has started, and none allocates.
 */
static void *keep_the_pool_busy(void *unused) {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, THREADS);
  threads_run(THREADS, LARGE, meet, &barrier);
  bool right = copies_in_parallel(buffers[1]);
  sem_post(&under_way);
  while (!stopping) right &= copies_in_parallel(buffers[1]);
  return right ? buffers : unused;
}

static void expect_in_a_forked_child(bool (*holds)(void *), void *argument) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(SECONDS_TO_HANG);
    _exit(!holds(argument));
  }
  assert_int_equal(process_wait(child), 0);
}

static bool serves_the_host(void *unused) {
  (void)unused;
  return copies_in_parallel(buffers[0]) && !transpose_on(CPU, &error) && !colxchg_trim(&error);
}

TEST(a_child_forked_while_the_workers_run_serves_the_host) {
  NEEDS(!process_is_emulated());
  pthread_t thread;
  void *right = NULL;
  colxchg_set_thread_count(THREADS);
  assert_int_equal(pthread_create(&thread, NULL, keep_the_pool_busy, NULL), 0);
  sem_wait(&under_way);
  for (int i = 0; i < FORKS; i++) expect_in_a_forked_child(serves_the_host, NULL);
  stopping = true;
  pthread_join(thread, &right);
  assert_non_null(right);
}

static bool is_refusal(colxchg_status status) {
  return status == COLXCHG_UNAVAILABLE && strstr(error.message, "fork");
}

static bool refuses_the_device(void *column) {
  colxchg_column *moved = NULL;
  const bool refused =
      is_refusal(colxchg_column_move(column, OPTIONS(.device = CPU), &moved, &error)) &&
      is_refusal(transpose_on(colxchg_column_device(column), &error));
  colxchg_column_release(column);
  return refused && serves_the_host(NULL);
}

static colxchg_column *counting_on(colxchg_device device, void *stream) {
  const colxchg_view view = square_at((void *)counting(TRANSPOSE_COUNT).data, CPU, false);
  colxchg_column *column = NULL;
  OK(colxchg_from_view(&view, NULL, NULL,
                       OPTIONS(.device = device, .copy = COLXCHG_COPY_ALWAYS, .stream = stream),
                       &column, &error));
  return column;
}

static void expect_counting(colxchg_column *column) {
  expect_tensor(column, NULL, I64(TRANSPOSE_SIDE, TRANSPOSE_SIDE), counting(TRANSPOSE_COUNT));
  colxchg_column_release(column);
}

static void check_fork_after(colxchg_device device) {
  colxchg_column *column = counting_on(device, NULL);
  expect_in_a_forked_child(refuses_the_device, column);
  expect_counting(column);
}

TEST(a_forked_child_serves_the_host_and_refuses_cuda) {
  NEEDS_GPU();
  NEEDS(gpu_streams_race());
  check_fork_after(CUDA);
}

TEST(a_forked_child_serves_the_host_and_refuses_oneapi) {
  NEEDS_ONEAPI();
  check_fork_after(ONEAPI);
}

static colxchg_stream *prefetched(colxchg_column *column, int32_t depth,
                                  const colxchg_options *options) {
  enum { CHUNKS = 64 };
  colxchg_column *all[CHUNKS], *chunks = NULL;
  colxchg_stream *stream = NULL;
  for (int i = 0; i < CHUNKS; i++) all[i] = column;
  OK(colxchg_from_chunks(CHUNKS, all, NULL, &chunks, &error));
  OK(colxchg_stream_from_column(chunks, NULL, &stream, &error));
  OK(colxchg_stream_prefetch(stream, depth, options, &stream, &error));
  colxchg_column_release(chunks);
  colxchg_column_release(column);
  return stream;
}

static bool refuses_the_stream(void *stream) {
  colxchg_column *batch = NULL;
  const bool refused = is_refusal(colxchg_stream_next(stream, NULL, &batch, &error));
  colxchg_stream_release(stream);
  return refused;
}

static void *allocate_in_time(void *context, colxchg_device device, uint64_t size, void *stream) {
  (void)stream;
  sem_post(&under_way);
  while (sem_wait(context) != 0) continue;
  return gpu_allocate(device.type, size);
}

static void give_back(void *context, colxchg_device device, void *data, uint64_t size) {
  (void)context, (void)size;
  gpu_free(device.type, data);
}

TEST(a_forked_child_refuses_a_prefetching_stream_that_its_parent_still_reads) {
  sem_t permits;
  sem_init(&permits, 0, 0);
  const colxchg_allocator allocator = {&permits, allocate_in_time, give_back};
  colxchg_stream *stream = prefetched(
      counting_on(CPU, NULL), 1, OPTIONS(.copy = COLXCHG_COPY_ALWAYS, .allocator = &allocator));
  colxchg_column *batch = NULL;
  sem_wait(&under_way);
  expect_in_a_forked_child(refuses_the_stream, stream);
  for (int i = 0; i < 2; i++) sem_post(&permits);
  OK(colxchg_stream_next(stream, NULL, &batch, &error));
  colxchg_stream_release(stream);
  expect_counting(batch);
}

#define LOADED(name) ((__typeof__(name) *)dlsym(library, #name))

TEST_ON_BOTH(exports_outlive_dlclose) {
  void *library = dlopen(SHARED_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  assert_non_null(library);
  const int before = releases;
  colxchg_column *column = NULL;
  colxchg_stream *stream = NULL;
  DLManagedTensorVersioned *tensor = NULL;
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  struct ArrowDeviceArrayStream batches;
  OK(LOADED(colxchg_from_dlpack)(tensor_of(square_at(NULL, CPU, false), counting(TRANSPOSE_COUNT)),
                                 OPTIONS(.device = device), &column, &error));
  OK(LOADED(colxchg_to_dlpack_v1)(column, NULL, &tensor, &error));
  OK(LOADED(colxchg_to_arrow_device)(column, NULL, &schema, &array, &error));
  OK(LOADED(colxchg_stream_from_column)(column, NULL, &stream, &error));
  OK(LOADED(colxchg_stream_prefetch)(stream, 1, NULL, &stream, &error));
  OK(LOADED(colxchg_stream_to_arrow_device)(stream, NULL, &batches, &error));
  LOADED(colxchg_column_release)(column);
  OK(LOADED(colxchg_trim)(&error));
  assert_int_equal(dlclose(library), 0);

  OK(colxchg_from_dlpack(tensor, NULL, &column, &error));
  expect_counting(column);
  OK(colxchg_from_arrow_device(&schema, &array, NULL, &column, &error));
  schema.release(&schema);
  expect_counting(column);
  OK(colxchg_stream_from_arrow_device(&batches, &stream, &error));
  OK(colxchg_stream_next(stream, NULL, &column, &error));
  colxchg_stream_release(stream);
  expect_counting(column);
  OK(colxchg_trim(&error));
  assert_int_equal(releases, before + 1);
}

static bool leaks_on_purpose;
int __lsan_is_turned_off(void) { return leaks_on_purpose; }

static int exit_with_work_in_flight(colxchg_device device) {
  alarm(SECONDS_TO_HANG);
  leaks_on_purpose = true;
  colxchg_set_thread_count(THREADS);
  colxchg_column *large = NULL, *batch = NULL;
  OK(colxchg_from_view(&(colxchg_view){buffers[0], CPU, 1, BYTES(1), LIST(LARGE)}, NULL, NULL, NULL,
                       &large, &error));
  if (device.type == CUDA.type) assert_true(gpu_exists());
  colxchg_stream *batches =
      prefetched(large, 64, OPTIONS(.device = device, .copy = COLXCHG_COPY_ALWAYS));
  OK(colxchg_stream_next(batches, NULL, &batch, &error));
  if (device.type == CUDA.type) {
    void *stream = gpu_stream();
    gpu_stream_delay(stream);
    counting_on(device, stream);
  }
  return 0;
}

TEST_ON_BOTH(exit_is_clean_with_work_in_flight) {
  const char type[] = {(char)('a' + device.type), 0};
  /* The child picks no kind of USM, so once is enough. */
  if (device.type == ONEAPI.type && producers_usm != COLXCHG_FLAG_USM_DEVICE) return;
  assert_int_equal(process_wait(process_start(type, NULL)), 0);
}

int main(int count, char **words) {
  if (count == 2) return exit_with_work_in_flight((colxchg_device){*words[1] - 'a', 0});
  sem_init(&under_way, 0, 0);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_child_forked_while_the_workers_run_serves_the_host),
      cmocka_unit_test(a_forked_child_refuses_a_prefetching_stream_that_its_parent_still_reads),
      cmocka_unit_test(a_forked_child_serves_the_host_and_refuses_cuda),
      cmocka_unit_test(a_forked_child_serves_the_host_and_refuses_oneapi),
      BOTH(exports_outlive_dlclose),
      BOTH(exit_is_clean_with_work_in_flight),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
