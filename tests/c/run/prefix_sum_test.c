/* The prefix sum against a plain loop, at each number of levels. */
#include "run/prefix_sum.h"

#include "check.h"
#include "core/integer.h"
#include "kernels/sum.h"

static void expect_sums(colxchg_device device, int64_t count, int64_t largest) {
  const size_t size = (size_t)(count + 1) * sizeof(int64_t);
  int64_t *lengths = malloc(size), *found = malloc(size), *values = gpu_allocate(device.type, size);
  for (int64_t i = 0; i <= count; i++) lengths[i] = random_below(largest + 1);
  gpu_copy_now(values, lengths, size);
  struct work work;
  OK(work_begin(&work, NULL, &error));
  OK(work_bind(&work, device, device));
  OK(work_end(&work, prefix_sum(&work, device, values, count)));
  gpu_copy_now(found, values, size);
  for (int64_t i = 0, sum = 0; i <= count; sum = smaller(sum + lengths[i++], SIZE_LIMIT))
    assert_int_equal(found[i], sum);
  gpu_free(device.type, values);
  free(lengths);
  free(found);
}

static void expect_all_sums(colxchg_device device) {
  expect_sums(device, 0, 9);
  for (int64_t count = 1; count < 1 << 20; count *= SUM_GROUP)
    for (int64_t more = 0; more <= 1; more++) expect_sums(device, count + more, 1000);
  expect_sums(device, 10000, SIZE_LIMIT / 3000);
  expect_sums(device, 10000, SIZE_LIMIT);
  OK(colxchg_trim(&error));
}

TEST(sums_are_exact_up_to_their_limit_on_the_host) { expect_all_sums(CPU); }

TEST(sums_are_exact_up_to_their_limit_on_the_gpu) {
  NEEDS_GPU();
  expect_all_sums(CUDA);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sums_are_exact_up_to_their_limit_on_the_host),
      cmocka_unit_test(sums_are_exact_up_to_their_limit_on_the_gpu),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
