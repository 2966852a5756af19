/* Many threads on shared columns. It is also built under ThreadSanitizer, as races_test. */
#include <stdatomic.h>
#include <stdio.h>

#include "process.h"
#include "row_jobs.h"
#include "transpose.h"

enum { ROUNDS = 6, LARGE = 1 << 20 };

static void pass_through_dlpack(struct worker *worker) {
  DLManagedTensorVersioned *tensor = NULL;
  colxchg_column *column = NULL;
  WORKS(colxchg_to_dlpack_v1(worker->tensor, ON_ITS_STREAM(), &tensor, &cause));
  WORKS(colxchg_from_dlpack(tensor, ON_ITS_STREAM(.copy = COLXCHG_COPY_ALWAYS), &column, &cause));
  expect_rising(worker, column, 0, ROWS);
}

static void pass_through_arrow(struct worker *worker) {
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  colxchg_column *column = NULL;
  int64_t nulls = -1;
  WORKS(colxchg_column_null_count(worker->table, ON_ITS_STREAM(), &nulls, &cause));
  MUST(nulls == 0);
  WORKS(colxchg_to_arrow_device(worker->table, ON_ITS_STREAM(), &schema, &array, &cause));
  WORKS(colxchg_from_arrow_device(&schema, &array, ON_ITS_STREAM(), &column, &cause));
  schema.release(&schema);
  expect_rising(worker, column, 0, ROWS);
}

static void make_a_matrix(struct worker *worker) {
  colxchg_column *matrix = NULL;
  WORKS(colxchg_to_matrix(worker->table,
                          &(colxchg_matrix_options){sizeof(colxchg_matrix_options), INT32},
                          ON_ITS_STREAM(), &matrix, &cause));
  expect_rising(worker, matrix, 0, ROWS);
}

/* Each writes its own rows of one tensor, whose readiness they all replace. */
static void write_own_rows(struct worker *worker) {
  const int count = ROWS / THREADS, first = worker->index * count;
  colxchg_column *to = NULL, *from = NULL;
  WORKS(colxchg_column_slice(worker->target, first, count, &to, &cause));
  WORKS(colxchg_column_slice(worker->tensor, first, count, &from, &cause));
  WORKS(colxchg_column_copy(to, from, ON_ITS_STREAM(), &cause));
  colxchg_column_release(from);
  expect_rising(worker, to, first, count);
}

/* The stream is released with a batch in flight. */
static void prefetch(struct worker *worker) {
  colxchg_column *t = worker->table, *chunks = NULL, *batch = NULL;
  colxchg_stream *stream = NULL;
  WORKS(colxchg_from_chunks(4, (colxchg_column *[]){t, t, t, t}, ON_ITS_STREAM(), &chunks, &cause));
  WORKS(colxchg_stream_from_column(chunks, ON_ITS_STREAM(), &stream, &cause));
  colxchg_column_release(chunks);
  WORKS(colxchg_stream_prefetch(stream, 2, OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &stream, &cause));
  WORKS(colxchg_stream_next(stream, ON_ITS_STREAM(), &batch, &cause));
  colxchg_stream_release(stream);
  expect_rising(worker, batch, 0, ROWS);
}

/* The epoch is released while its threads are busy. */
static void start_an_epoch(struct worker *worker) {
  const colxchg_source source = {sizeof source, 2,          NULL,
                                 worker->table, open_table, .block_count = 9};
  const colxchg_batch_options options = {sizeof options, 0, ROWS, .memory = INT64_C(32) * ROWS};
  colxchg_batches *batches = NULL;
  colxchg_batch_state first;
  colxchg_epoch *epoch = NULL;
  colxchg_column *batch = NULL;
  WORKS(colxchg_batches_new(&source, NULL, &options, NULL, &batches, &cause));
  WORKS(colxchg_batches_state(batches, 0, &first, &cause));
  WORKS(colxchg_batches_open(batches, &first, &epoch, &cause));
  colxchg_batches_release(batches);
  for (int i = 0; i < 3; i++) {
    WORKS(colxchg_epoch_next(epoch, &batch, &cause));
    expect_rising(worker, batch, 0, ROWS);
  }
  colxchg_epoch_release(epoch);
}

/* Large enough for the pool of workers and for the host's spare blocks, which all contend for. */
static void broadcast(struct worker *worker) {
  colxchg_column *column = NULL;
  WORKS(colxchg_from_view(&(colxchg_view){&worker->index, CPU, 1, INT32, LIST(LARGE), LIST(0)},
                          NULL, NULL, OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &column, &cause));
  const int32_t *values = colxchg_column_view(column)->data;
  for (int i = 0; i < LARGE; i += 1021) MUST(values[i] == worker->index);
  colxchg_column_release(column);
}

static void trim(struct worker *worker) {
  if (worker->index % 2) WORKS(colxchg_trim(&cause));
}

static void *work_on_shared_columns(void *context) {
  static void (*const jobs[])(struct worker *) = {pass_through_dlpack,
                                                  pass_through_arrow,
                                                  make_a_matrix,
                                                  write_own_rows,
                                                  prefetch,
                                                  start_an_epoch,
                                                  trim};
  enum { JOBS = sizeof jobs / sizeof *jobs };
  struct worker *worker = context;
  pthread_barrier_wait(&starting_line);
  for (int i = 0; i < ROUNDS * JOBS; i++) {
    jobs[(worker->index + i) % JOBS](worker);
    if (place.type == CPU.type && i % (3 * JOBS) == 0) broadcast(worker);
  }
  colxchg_column_release(worker->tensor);
  colxchg_column_release(worker->table);
  colxchg_column_release(worker->target);
  return NULL;
}

static void count_release(void *context) { ++*(atomic_int *)context; }

TEST_ON_BOTH(threads_import_export_copy_and_release_shared_columns) {
  const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
  const colxchg_view rows = {(void *)counting(ROWS).data, CPU, 1, INT32, LIST(ROWS)};
  const colxchg_options *there =
      OPTIONS(.device = device, .flags = device.type == ONEAPI.type ? producers_usm : 0);
  static atomic_int released;
  released = 0;
  struct worker workers[THREADS], shared = {0};
  colxchg_column *producers =
      column_of_node(NODE("+s", ROWS, 1, {I64(-1)}, {INTS(ROWS)}, .null_count = -1),
                     device.type == CUDA.type ? CPU : device);
  OK(colxchg_column_move(producers, there, &shared.table, &error));
  colxchg_column_release(producers);
  OK(colxchg_from_view(&rows, count_release, &released, there, &shared.tensor, &error));
  OK(colxchg_column_allocate(&rows, there, &shared.target, &error));
  for (int i = 0; i < THREADS; i++) {
    workers[i] = shared;
    workers[i].index = i;
    workers[i].stream = device.type == CUDA.type && i ? gpu_stream() : NULL;
    if (i == 0) continue;
    colxchg_column_retain(shared.tensor);
    colxchg_column_retain(shared.table);
    colxchg_column_retain(shared.target);
  }
  place = device;
  colxchg_set_thread_count(3);
  run_threads(work_on_shared_columns, workers);
  OK(colxchg_trim(&error));
  for (int i = 0; i < THREADS; i++)
    if (workers[i].stream) gpu_stream_destroy(workers[i].stream);
  assert_int_equal(released, 1);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES), live);
}

static void (*current_job)(struct worker *);

static void *run_current_job(void *worker) {
  pthread_barrier_wait(&starting_line);
  for (int i = 0; i < 2; i++) current_job(worker);
  return NULL;
}

/* A column, an encoder and batches keep what their first use works out, so each job gets new ones.
 */
TEST_ON_BOTH(threads_race_to_the_first_use_of_a_table_an_encoder_and_batches) {
  const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
  struct worker workers[THREADS];
  for (int i = 0; i < THREADS; i++)
    workers[i] = (struct worker){i, .stream = device.type == CUDA.type && i ? gpu_stream() : NULL};
  place = device;
  colxchg_set_thread_count(3);
  for (int i = 0; (current_job = row_jobs[i]); i++) {
    row_inputs_make();
    run_threads(run_current_job, workers);
    row_inputs_release();
  }
  for (int i = 0; i < THREADS; i++)
    if (workers[i].stream) gpu_stream_destroy(workers[i].stream);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES), live);
}

static void *use_first(void *worker) {
  pthread_barrier_wait(&starting_line);
  WORKS(transpose_on(place, &cause));
  if (place.type == CPU.type) broadcast(worker);
  return NULL;
}

static int use_first_from_all_threads(int32_t type) {
  struct worker workers[THREADS];
  for (int i = 0; i < THREADS; i++) workers[i] = (struct worker){i};
  place = (colxchg_device){type, 0};
  colxchg_set_thread_count(3);
  run_threads(use_first, workers);
  MUST(colxchg_counter(COLXCHG_COUNTER_COMPILES) == (type == CUDA.type));
  return 0;
}

TEST_ON_BOTH(the_first_use_may_come_from_many_threads) {
  char type[16];
  snprintf(type, sizeof type, "%d", device.type);
  /* The child picks no kind of USM, so once is enough. */
  if (device.type == ONEAPI.type && producers_usm != COLXCHG_FLAG_USM_DEVICE) return;
  cache_use_fresh_folder();
  assert_int_equal(process_wait(process_start(type, NULL)), 0);
}

int main(int count, char **words) {
  if (count == 2) return use_first_from_all_threads((int32_t)strtol(words[1], NULL, 10));
  const struct CMUnitTest tests[] = {
      BOTH(threads_import_export_copy_and_release_shared_columns),
      BOTH(threads_race_to_the_first_use_of_a_table_an_encoder_and_batches),
      BOTH(the_first_use_may_come_from_many_threads),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
