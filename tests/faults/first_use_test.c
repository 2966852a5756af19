/* Faults in what happens once in a process: loading the driver and NVRTC, opening a GPU, and
 * compiling or reading a kernel. Each run is therefore a process of its own. */
#include <stdio.h>
#include <sys/wait.h>

#include "inject.h"
#include "process.h"
#include "transpose.h"

enum { NONE_FAILED = 0, SOME_FAILED = 3 };

static colxchg_status prepare(bool casts) {
  colxchg_view to = square_at(NULL, CUDA, false), from = square_at(NULL, CUDA, true);
  if (!casts) return colxchg_copy_prepare(&to, &from, NULL, &error);
  to.dtype.bits = 16;
  return colxchg_cast_prepare(&to, &from, NULL, NULL, &error);
}

static int use_first(enum fault kind, int64_t nth, bool for_good, bool casts) {
  faults_arm(kind, nth, for_good);
  faults_expose(true);
  const colxchg_status status = prepare(casts);
  faults_disarm();
  if (status && (!faults_fired() || status != faults_status() || !*error.message))
    fail_msg("request %d gave %s: %s", (int)nth, colxchg_status_name(status), error.message);
  OK(casts ? prepare(true) : transpose_on(CUDA, &error));
  OK(colxchg_trim(&error));
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_HELD_BYTES), 0);
  return faults_fired() ? SOME_FAILED : NONE_FAILED;
}

/* A real GPU takes a second to open, so failing once and for good run side by side. */
static void sweep_first_use(enum fault kind, bool cached, const char *call) {
  char words[2][16];
  int runs = 0;
  snprintf(words[0], sizeof words[0], "%d", kind);
  static const char *cached_call = "";
  if (cached && strcmp(call, cached_call) != 0) {
    cache_use_fresh_folder();
    assert_int_equal(process_wait(process_start(words[0], "1000", "once", call, NULL)),
                     NONE_FAILED);
  }
  cached_call = call;
  for (bool failed = true; failed; runs++) {
    snprintf(words[1], sizeof words[1], "%d", runs);
    if (!cached) cache_use_fresh_folder();
    const pid_t once = process_start(words[0], words[1], "once", call, NULL),
                for_good = process_start(words[0], words[1], "for good", call, NULL);
    const int statuses[] = {process_wait(once), process_wait(for_good)};
    failed = false;
    for (int i = 0; i < 2; i++) {
      assert_true(statuses[i] == NONE_FAILED || statuses[i] == W_EXITCODE(SOME_FAILED, 0));
      failed |= statuses[i] != NONE_FAILED;
    }
    if (!cached) assert_int_equal(cache_each_file(NULL), 1);
  }
  assert_true(runs > 1);
}

TEST(failed_allocations_around_a_compile_are_clean) {
  NEEDS_GPU();
  sweep_first_use(FAULT_HOST_MEMORY, false, "copy");
}

TEST(failed_allocations_around_a_cached_kernel_are_clean) {
  NEEDS_GPU();
  sweep_first_use(FAULT_HOST_MEMORY, true, "copy");
}

TEST(opening_a_gpu_and_loading_a_kernel_can_be_tried_again) {
  NEEDS_GPU();
  sweep_first_use(FAULT_SETUP, true, "copy");
}

TEST(loading_the_driver_and_nvrtc_can_be_tried_again) {
  NEEDS_GPU();
  sweep_first_use(FAULT_LIBRARY, true, "copy");
}

TEST(failed_allocations_around_the_kernel_of_a_cast_are_clean) {
  NEEDS_GPU();
  sweep_first_use(FAULT_HOST_MEMORY, true, "cast");
}

int main(int count, char **words) {
  if (count == 5)
    return use_first((enum fault)strtol(words[1], NULL, 10), strtol(words[2], NULL, 10),
                     strcmp(words[3], "once") != 0, strcmp(words[4], "cast") == 0);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(failed_allocations_around_a_compile_are_clean),
      cmocka_unit_test(failed_allocations_around_a_cached_kernel_are_clean),
      cmocka_unit_test(opening_a_gpu_and_loading_a_kernel_can_be_tried_again),
      cmocka_unit_test(loading_the_driver_and_nvrtc_can_be_tried_again),
      cmocka_unit_test(failed_allocations_around_the_kernel_of_a_cast_are_clean),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
