/* Fails the Nth request of each public call, once and for good, until none fails. */
#include <stdio.h>

#include <colxchg/results.h>

#include "producers.h"
#include "sweep.h"

/* Each set of inputs serves one scenario, so that a reference which it leaks is laid at its door.
 */
static int64_t sweep_list(const struct scenario *scenarios, colxchg_device device,
                          enum fault kind) {
  int64_t runs = 0;
  for (const struct scenario *scenario = scenarios; scenario->name; scenario++) {
    const int producers = inputs_make(device);
    runs += sweep(scenario, kind);
    const int before = releases;
    inputs_release();
    OK(colxchg_trim(&error));
    if (releases != before + producers || colxchg_counter(COLXCHG_COUNTER_HELD_BYTES) != 0)
      fail_msg("%s leaks an input, or device memory", scenario->name);
  }
  return runs;
}

static void sweep_all(colxchg_device device, enum fault kind) {
  const int64_t runs = sweep_list(call_scenarios, device, kind) +
                       sweep_list(layout_scenarios, device, kind) +
                       sweep_list(training_scenarios, device, kind);
  print_message("%d runs met a fault\n", (int)runs);
  assert_true(runs > 0);
}

TEST(failed_host_allocations_are_clean_on_the_host) { sweep_all(CPU, FAULT_HOST_MEMORY); }
TEST(threads_that_cannot_start_are_clean) { sweep_all(CPU, FAULT_THREAD); }

#define SWEEP_TEST(name, exists, device, kind)                                                     \
  TEST(name) {                                                                                     \
    NEEDS(exists());                                                                               \
    sweep_all(device, kind);                                                                       \
  }
SWEEP_TEST(failed_host_allocations_are_clean_on_the_gpu, gpu_exists, CUDA, FAULT_HOST_MEMORY)
SWEEP_TEST(failed_device_allocations_are_clean_on_the_gpu, gpu_exists, CUDA, FAULT_DEVICE_MEMORY)
SWEEP_TEST(failed_launches_are_clean, gpu_exists, CUDA, FAULT_LAUNCH)
SWEEP_TEST(failed_transfers_and_events_are_clean_on_the_gpu, gpu_exists, CUDA, FAULT_QUEUE)
SWEEP_TEST(failed_host_allocations_are_clean_on_oneapi, usm_exists, ONEAPI, FAULT_HOST_MEMORY)
SWEEP_TEST(failed_device_allocations_are_clean_on_oneapi, usm_exists, ONEAPI, FAULT_DEVICE_MEMORY)
SWEEP_TEST(failed_transfers_and_events_are_clean_on_oneapi, usm_exists, ONEAPI, FAULT_QUEUE)

TEST(a_large_copy_does_without_the_workers_that_cannot_start) {
  enum { SIZE = 4 << 20, THREADS = 4 };
  char *bytes = gpu_allocate(CPU.type, 2 * SIZE);
  colxchg_set_thread_count(THREADS);
  /* Workers stay, so after a round with none, each round starts one more. */
  for (int round = 0; round < THREADS - 1; round++) {
    random_fill(bytes, SIZE);
    faults_arm(FAULT_THREAD, round > 0, true);
    ATTEMPT(colxchg_copy(&(colxchg_view){bytes + SIZE, CPU, 1, BYTES(1), LIST(SIZE)},
                         &(colxchg_view){bytes, CPU, 1, BYTES(1), LIST(SIZE)}, NULL, &error));
    faults_disarm();
    assert_int_equal(faults_fired(), 1);
    assert_true(memcmp(bytes, bytes + SIZE, SIZE) == 0);
  }
  colxchg_set_thread_count(0);
  gpu_free(CPU.type, bytes);
}

TEST_ON_BOTH(a_small_copy_allocates_nothing) {
  /* Device USM needs its windows. */
  if (device.type == COLXCHG_DEVICE_ONEAPI && producers_usm == COLXCHG_FLAG_USM_DEVICE) return;
  char *memory = gpu_allocate(device.type, 8192);
  const colxchg_view dst = {memory, device, 2, INT32, LIST(32, 32)},
                     src = {memory + 4096, device, 2, INT32, LIST(32, 32), LIST(1, 32)};
  OK(colxchg_copy_prepare(&dst, &src, NULL, &error));
  faults_arm(FAULT_HOST_MEMORY, 0, true);
  ATTEMPT(colxchg_copy(&dst, &src, NULL, &error));
  faults_disarm();
  assert_int_equal(faults_fired(), 0);
  gpu_free(device.type, memory);
}

/* The counts are summed where they lie, and so many of them need scratch memory for that. */
TEST(counts_that_a_failure_has_lost_are_not_used) {
  enum { ROWS = 100 };
  colxchg_column *column = column_of_node(INTS(ROWS), CPU);
  struct ArrowSchema schema;
  int lost = 0;
  arrow_of(NODE("z"), CPU, &schema, NULL);
  OK(colxchg_lookup_from_column(column, NULL, &out.lookup, &error));
  for (int nth = 0, failed = true; failed; nth++) {
    colxchg_results *results = NULL;
    OK(colxchg_results_new(out.lookup, &schema, NULL, &results, &error));
    for (int row = 0; row < ROWS; row++) colxchg_results_table(results)->totals[row] = 1;
    faults_arm(FAULT_HOST_MEMORY, nth, true);
    faults_expose(true);
    failed = colxchg_results_allocate(results, NULL, NULL, &error) != COLXCHG_OK;
    faults_disarm();
    if (colxchg_results_allocate(results, NULL, NULL, &error) == COLXCHG_OK) {
      assert_int_equal(colxchg_results_node(results, 1, NULL)->length, ROWS);
    } else {
      assert_non_null(strstr(error.message, "start with new results"));
      lost++;
    }
    colxchg_results_release(results);
  }
  assert_true(lost > 0);
  schema.release(&schema);
  colxchg_lookup_release(out.lookup);
  colxchg_column_release(column);
}

static char spare_functions[2048] = " ";

static void note_spare(const char *call) {
  if (faults_fired()) fail_msg("%s allocates", call);
  const size_t used = strlen(spare_functions);
  snprintf(spare_functions + used, sizeof spare_functions - used, "%.*s ", (int)strcspn(call, "("),
           call);
}

#define ALLOCATES_NOTHING(call)                                                                    \
  do {                                                                                             \
    faults_arm(FAULT_HOST_MEMORY, 0, true);                                                        \
    faults_expose(true);                                                                           \
    (void)(call);                                                                                  \
    faults_disarm();                                                                               \
    note_spare(#call);                                                                             \
  } while (0)

TEST(inspection_and_release_allocate_nothing) {
  colxchg_column *table = column_of_node(NODE("+s", 1, 1, {NONE}, {INTS(1)}), CPU);
  uint32_t major = 0, minor = 0;
  int32_t number = 0;
  uint64_t kinds = 0;
  OK(colxchg_stream_from_column(table, NULL, &out.stream, &error));
  OK(colxchg_lookup_from_column(table, NULL, &out.lookup, &error));
  ALLOCATES_NOTHING(colxchg_version());
  ALLOCATES_NOTHING(colxchg_version_string());
  ALLOCATES_NOTHING(colxchg_dlpack_version(&major, &minor));
  ALLOCATES_NOTHING(colxchg_status_name(COLXCHG_INVALID));
  ALLOCATES_NOTHING(colxchg_counter(COLXCHG_COUNTER_COMPILES));
  ALLOCATES_NOTHING(colxchg_set_thread_count(0));
  ALLOCATES_NOTHING(colxchg_thread_count());
  ALLOCATES_NOTHING(colxchg_device_count(COLXCHG_DEVICE_CUDA, &number, &error));
  ALLOCATES_NOTHING(colxchg_nvrtc_version(&number, &error));
  ALLOCATES_NOTHING(colxchg_cache_directory(out.text, sizeof out.text, &error));
  ALLOCATES_NOTHING(colxchg_column_length(table));
  ALLOCATES_NOTHING(colxchg_column_device(table));
  ALLOCATES_NOTHING(colxchg_column_is_read_only(table));
  ALLOCATES_NOTHING(colxchg_column_view(table));
  ALLOCATES_NOTHING(colxchg_column_format(table));
  ALLOCATES_NOTHING(colxchg_column_name(table));
  ALLOCATES_NOTHING(colxchg_column_has_tensor_extension(table));
  ALLOCATES_NOTHING(colxchg_column_producer(table));
  ALLOCATES_NOTHING(colxchg_set_interrupt(NULL));
  ALLOCATES_NOTHING(colxchg_column_chunk_count(table));
  ALLOCATES_NOTHING(colxchg_column_child_count(table));
  ALLOCATES_NOTHING(colxchg_column_child_name(table, 0));
  ALLOCATES_NOTHING(colxchg_column_find_child(table, "", &out.count, &error));
  ALLOCATES_NOTHING(colxchg_column_usm_kinds(table, &kinds, &error));
  ALLOCATES_NOTHING(colxchg_column_describe_type(table, out.text, sizeof out.text, &error));
  ALLOCATES_NOTHING(colxchg_stream_device_type(out.stream));
  ALLOCATES_NOTHING(colxchg_lookup_table(out.lookup));
  ALLOCATES_NOTHING(colxchg_lookup_node(out.lookup, 0, NULL));
  arrow_of(NODE("u"), CPU, &out.schema, NULL);
  OK(colxchg_results_new(out.lookup, &out.schema, NULL, &out.row_results, &error));
  out.schema.release(&out.schema);
  ALLOCATES_NOTHING(colxchg_results_table(out.row_results));
  ALLOCATES_NOTHING(colxchg_results_node(out.row_results, 0, NULL));
  ALLOCATES_NOTHING(colxchg_results_release(out.row_results));
  ALLOCATES_NOTHING(colxchg_lookup_release(out.lookup));
  ALLOCATES_NOTHING(colxchg_stream_release(out.stream));
  const colxchg_output output = {sizeof output, .input_count = 1, .inputs = &(colxchg_input){"x"}};
  colxchg_column *named = column_of_node(
      NODE("+s", 1, 1, {NONE}, {NODE("i", 1, 2, {NONE, counting(1)}, .name = "x")}), CPU);
  OK(colxchg_learner_new(1, &output, NULL, &out.learner, &error));
  ALLOCATES_NOTHING(colxchg_learner_needs_rows(out.learner, 0));
  ALLOCATES_NOTHING(colxchg_learner_release(out.learner));
  OK(colxchg_learner_new(1, &output, NULL, &out.learner, &error));
  OK(colxchg_learner_add(out.learner, named, NULL, &error));
  OK(colxchg_learner_finish(out.learner, &out.encoder, &error));
  colxchg_column_release(named);
  ALLOCATES_NOTHING(colxchg_encoder_result_count(out.encoder));
  ALLOCATES_NOTHING(colxchg_encoder_output_info(out.encoder, 0));
  ALLOCATES_NOTHING(colxchg_encoder_input_info(out.encoder, 0, 0));
  ALLOCATES_NOTHING(colxchg_encoder_retain(out.encoder));
  colxchg_encoder_release(out.encoder);
  ALLOCATES_NOTHING(colxchg_encoder_release(out.encoder));
  colxchg_batch_state place;
  OK(colxchg_batches_new(&(colxchg_source){sizeof(colxchg_source), .table = table}, NULL,
                         &(colxchg_batch_options){sizeof(colxchg_batch_options), .batch_size = 1},
                         NULL, &out.epochs, &error));
  ALLOCATES_NOTHING(colxchg_batches_count(out.epochs));
  ALLOCATES_NOTHING(colxchg_batches_state(out.epochs, 0, &place, &error));
  place.batch = 1;
  ALLOCATES_NOTHING(colxchg_batches_check_state(out.epochs, &place, &error));
  OK(colxchg_batches_open(out.epochs, &place, &out.epoch, &error));
  ALLOCATES_NOTHING(colxchg_epoch_state(out.epoch));
  ALLOCATES_NOTHING(colxchg_epoch_release(out.epoch));
  ALLOCATES_NOTHING(colxchg_batches_release(out.epochs));
  ALLOCATES_NOTHING(colxchg_column_retain(table));
  colxchg_column_release(table);
  ALLOCATES_NOTHING(colxchg_column_release(table));
}

/* It follows the others, and judges what they did. */
TEST(every_exported_function_has_been_made_to_fail_or_allocates_nothing) {
  NEEDS_GPU();
  char names[] = EXPORTED_FUNCTIONS, word[80];
  int missing = 0;
  for (const char *name = strtok(names, " "); name; name = strtok(NULL, " ")) {
    snprintf(word, sizeof word, " %s ", name);
    /* These allocate only for a new kernel, which first_use_test.c covers. */
    if (strstr(name, "_prepare")) continue;
    if (sweep_has_failed(name) || strstr(spare_functions, word)) continue;
    print_error("%s needs a scenario\n", name);
    missing++;
  }
  assert_int_equal(missing, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_large_copy_does_without_the_workers_that_cannot_start),
      cmocka_unit_test(failed_host_allocations_are_clean_on_the_host),
      cmocka_unit_test(threads_that_cannot_start_are_clean),
      cmocka_unit_test(failed_host_allocations_are_clean_on_the_gpu),
      cmocka_unit_test(failed_device_allocations_are_clean_on_the_gpu),
      cmocka_unit_test(failed_launches_are_clean),
      cmocka_unit_test(failed_transfers_and_events_are_clean_on_the_gpu),
      cmocka_unit_test(failed_host_allocations_are_clean_on_oneapi),
      cmocka_unit_test(failed_device_allocations_are_clean_on_oneapi),
      cmocka_unit_test(failed_transfers_and_events_are_clean_on_oneapi),
      BOTH(a_small_copy_allocates_nothing),
      cmocka_unit_test(counts_that_a_failure_has_lost_are_not_used),
      cmocka_unit_test(inspection_and_release_allocate_nothing),
      cmocka_unit_test(every_exported_function_has_been_made_to_fail_or_allocates_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
