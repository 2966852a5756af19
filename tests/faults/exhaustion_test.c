/* A GPU whose memory is really full. No fault is injected. */
#include "transpose.h"

enum { MOST_COLUMNS = 4096, SMALLEST = 1 << 16, LARGE = 16 << 20 };

static colxchg_column *hoard[MOST_COLUMNS];
static int hoarded;

static colxchg_status allocate(int64_t size, colxchg_column **out) {
  return colxchg_column_allocate(&(colxchg_view){NULL, CUDA, 1, BYTES(1), &size}, NULL, out,
                                 &error);
}

static void fill_the_gpu(void) {
  for (int64_t size = INT64_C(1) << 32; size >= SMALLEST; size /= 16) {
    colxchg_status status = COLXCHG_OK;
    while (hoarded < MOST_COLUMNS && !(status = allocate(size, &hoard[hoarded]))) hoarded++;
    if (status != COLXCHG_OUT_OF_MEMORY) fail_msg("%d: %s", status, error.message);
  }
  print_message("%d columns hold %d MiB\n", hoarded,
                (int)(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES) >> 20));
  assert_true(hoarded > 0);
}

static void count_release(void *context) { ++*(int *)context; }

TEST(a_full_gpu_refuses_cleanly_and_serves_again_once_columns_are_released) {
  NEEDS_GPU();
  setenv("COLXCHG_TEST_SIMULATED_BYTES", "100000000", 1);
  OK(transpose_on(CUDA, &error));
  static char bytes[LARGE], returned[LARGE];
  random_fill(bytes, LARGE);
  const colxchg_view view = {bytes, CPU, 1, BYTES(1), LIST(LARGE)};
  colxchg_column *column = NULL;
  int released = 0;

  fill_the_gpu();
  REFUSED(
      colxchg_from_view(&view, count_release, &released, OPTIONS(.device = CUDA), &column, &error),
      COLXCHG_OUT_OF_MEMORY, "out of memory");
  assert_null(column);
  assert_int_equal(released, 0);

  /* Nobody trims: the next allocation must itself find the memory that is only parked. */
  while (hoarded) colxchg_column_release(hoard[--hoarded]);
  OK(colxchg_from_view(&view, count_release, &released, OPTIONS(.device = CUDA), &column, &error));
  gpu_copy_now(returned, colxchg_column_view(column)->data, LARGE);
  assert_true(memcmp(bytes, returned, LARGE) == 0);
  OK(transpose_on(CUDA, &error));
  colxchg_column_release(column);
  OK(colxchg_trim(&error));
  assert_int_equal(released, 1);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_HELD_BYTES), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_full_gpu_refuses_cleanly_and_serves_again_once_columns_are_released),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
