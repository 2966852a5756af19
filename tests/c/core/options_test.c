/* An options struct that has grown, between callers and libraries of either size. */
#include "core/options.h"

#include "check.h"

struct first {
  uint32_t size, value;
};

struct grown {
  uint32_t size, value;
  uint64_t later;
};

TEST(an_old_caller_gets_zero_for_the_fields_that_it_lacks) {
  const struct first old = {sizeof old, 7};
  struct grown read = {.later = 9};
  OK(options_copy(&old, sizeof old, sizeof read, "grown", &read, &error));
  assert_int_equal(read.value, 7);
  assert_int_equal(read.later, 0);
  REFUSED(options_copy(&(struct first){4}, sizeof old, sizeof read, "grown", &read, &error),
          COLXCHG_INVALID, "sizeof(grown)");
}

TEST(an_old_library_refuses_only_a_new_field_that_is_set) {
  struct grown given = {sizeof given, 7};
  struct first read;
  OK(options_copy(&given, sizeof read, sizeof read, "first", &read, &error));
  assert_int_equal(read.value, 7);
  given.later = UINT64_MAX;
  REFUSED(options_copy(&given, sizeof read, sizeof read, "first", &read, &error),
          COLXCHG_UNSUPPORTED, "byte 8");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_old_caller_gets_zero_for_the_fields_that_it_lacks),
      cmocka_unit_test(an_old_library_refuses_only_a_new_field_that_is_set),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
