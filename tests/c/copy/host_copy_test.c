/* Every kernel of the host's engine equals the reference copier, in each set, streamed or not. */
#include "layouts.h"

#include "copy/host_copy.h"
#include "core/integer.h"

enum { GUARD = 64 };

/* What the plans of a test have asked of the kernels. The sizes and counts are sets of bits. */
static struct reached {
  int64_t methods, windows, gathered, transposed, transposed_few_rows, transposed_few_columns;
} reached;

static void record(const struct copy *copy, const struct host_kernels *kernels) {
  struct host_plan plan;
  host_plan_copy(copy, kernels->shuffle, &plan);
  const int64_t word = plan.copy.word;
  reached.methods |= 1 << plan.method;
  if (plan.method == HOST_SHUFFLE) reached.windows |= 1 << (plan.shuffle.window_count - 1);
  if (plan.method == HOST_GATHER)
    reached.gathered |= smaller(INT64_C(1) << (63 - __builtin_clzll((uint64_t)word)), HOST_LINE);
  if (plan.method != HOST_TRANSPOSE) return;
  reached.transposed |= word;
  if (plan.transpose.row_rank == 1 && plan.extents[0] * word < HOST_VECTOR)
    reached.transposed_few_rows |= word;
  if (plan.transpose.column_rank == 1 && plan.extents[plan.order[0]] * word < HOST_VECTOR)
    reached.transposed_few_columns |= word;
}

/* The source is allocated to the byte, so that the sanitizer sees any read past its span. */
static void check(const struct layouts *layouts, const struct host_kernels *kernels) {
  if (layouts->source.size < 1 || layouts->destination.size < 1) abort();
  const size_t size = (size_t)layouts->destination.size;
  char *source = malloc((size_t)layouts->source.size), *background = malloc(size),
       *expected = malloc(size), *actual = malloc(size);
  random_fill(source, (size_t)layouts->source.size);
  random_fill(background, size);
  memcpy(expected, background, size);
  colxchg_view dst = side_view(layouts, &layouts->destination, expected, CPU);
  const colxchg_view src = side_view(layouts, &layouts->source, source, CPU);
  reference_copy(&dst, &src);

  dst.data = actual;
  struct strided to, from;
  struct copy copy;
  OK(strided_from_view(&dst, 0, "dst", &to, &error));
  OK(strided_from_view(&src, 0, "src", &from, &error));
  copy_from_views(&to, &from, &copy);
  copy_normalise(&copy);
  record(&copy, kernels);
  bool equal = true;
  for (int large = 0; large < 2 && equal; large++) {
    memcpy(actual, background, size);
    host_copy_with(&copy, kernels, large);
    equal = memcmp(actual, expected, size) == 0;
  }
  free(source);
  free(background);
  free(expected);
  free(actual);
  for (int a = 0; !equal && a < copy.rank; a++)
    print_error("extent %lld, from stride %lld to %lld\n", (long long)copy.axes[a].extent,
                (long long)copy.axes[a].source, (long long)copy.axes[a].destination);
  if (!equal) fail_msg("wrong bytes, in words of %lld", (long long)copy.word);
}

static void lay_densely(const struct layouts *layouts, struct side *side, bool is_source) {
  int order[COLXCHG_MAX_RANK] = {0};
  for (int i = 0; i < layouts->rank; i++) {
    const int place = (int)random_below(i + 1);
    order[i] = order[place];
    order[place] = i;
  }
  int64_t stride = 1;
  for (int i = 0; i < layouts->rank; i++) {
    side->strides[order[i]] = is_source && random_below(6) == 0 ? -stride : stride;
    stride *= layouts->shape[order[i]];
  }
  side_fit(layouts, side, is_source ? 0 : GUARD + random_below(HOST_LINE), is_source ? 0 : GUARD);
}

/* Permutations of dense arrays, which the vector kernels take and layouts_draw seldom gives. */
static void draw_permutation(struct layouts *layouts, int64_t bytes) {
  static const int64_t sizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 16, 3, 6, 12};
  layouts->element_size = sizes[random_below(COUNT_OF(sizes))];
  layouts->rank = 2 + (int32_t)(random_below(2) * random_below(7));
  int64_t room = larger(bytes / layouts->element_size >> random_below(4), 1);
  for (int axis = 0; axis < layouts->rank; axis++) {
    const int64_t wishes[] = {2 + random_below(3), 2 + random_below(16), 16 << random_below(5),
                              2 + random_below(300)};
    const int64_t wish = axis + 1 == layouts->rank ? room : wishes[random_below(4)];
    room /= layouts->shape[axis] = smaller(wish, room);
  }
  lay_densely(layouts, &layouts->source, true);
  lay_densely(layouts, &layouts->destination, false);
}

static void check_drawn(const struct host_kernels *kernels, int count, int64_t bytes) {
  for (int i = 0; i < count; i++) {
    struct layouts layouts = {0};
    (i % 2 ? layouts_draw : draw_permutation)(&layouts, bytes);
    check(&layouts, kernels);
  }
}

static void check_kernels(const struct host_kernels *kernels, uint64_t seed) {
  random_seed(seed);
  reached = (struct reached){0};
  check_drawn(kernels, 3000, 2000);
  check_drawn(kernels, 1500, 60000);
  check_drawn(kernels, 200, 1 << 20);
  const int64_t methods = (1 << HOST_METHOD_COUNT) - 1;
  assert_int_equal(reached.methods, kernels->shuffle ? methods : methods & ~(1 << HOST_SHUFFLE));
  assert_int_equal(reached.windows, kernels->shuffle ? (1 << HOST_MOST_WINDOWS) - 1 : 0);
  if (!kernels->shuffle) assert_int_equal(reached.gathered, 2 * HOST_LINE - 1);
  assert_int_equal(reached.transposed, 2 * HOST_VECTOR - 1);
  assert_true(reached.transposed_few_rows && reached.transposed_few_columns);
}

TEST(every_portable_kernel_equals_the_reference) { check_kernels(&host_kernels_portable, 1); }

TEST(every_avx2_kernel_equals_the_reference) {
  if (host_kernels_avx2())
    check_kernels(host_kernels_avx2(), 2);
  else
    skip();
}

static const struct host_kernels *best_kernels(void) {
  return host_kernels_avx2() ? host_kernels_avx2() : &host_kernels_portable;
}

TEST(tasks_of_many_boxes_copy_on_several_threads) {
  random_seed(3);
  colxchg_set_thread_count(3);
  check_drawn(best_kernels(), 6, 24 << 20);
  colxchg_set_thread_count(0);
}

TEST(every_small_matrix_transposes) {
  random_seed(4);
  for (int64_t size = 1; size <= HOST_VECTOR; size *= 2)
    for (int64_t rows = 1; rows <= 36; rows++)
      for (int64_t columns = 1; columns <= 36; columns++) {
        struct layouts layouts = {2, size, {rows, columns}, {{columns, 1}}, {{1, rows}}};
        side_fit(&layouts, &layouts.source, 0, 0);
        side_fit(&layouts, &layouts.destination, GUARD, GUARD);
        check(&layouts, best_kernels());
      }
}

TEST(long_rows_transpose_from_any_offset_in_a_line) {
  random_seed(7);
  for (int64_t offset = 0; offset < HOST_LINE; offset++) {
    const int64_t size = 1 << random_below(5), rows = 8192 / size, columns = 2 + random_below(40);
    struct layouts layouts = {2, size, {rows, columns}, {{columns, 1}}, {{1, rows}}};
    side_fit(&layouts, &layouts.source, 0, 0);
    side_fit(&layouts, &layouts.destination, GUARD + offset, GUARD);
    check(&layouts, best_kernels());
  }
}

TEST(a_source_shorter_than_a_vector_fills_a_destination) {
  random_seed(5);
  for (int64_t size = 1; size <= HOST_VECTOR; size++) {
    struct layouts layouts = {1, size, {50001}, {{0}}, {{1}}};
    side_fit(&layouts, &layouts.source, 0, 0);
    side_fit(&layouts, &layouts.destination, GUARD + size, GUARD);
    check(&layouts, best_kernels());
    check(&layouts, &host_kernels_portable);
  }
}

TEST(bytes_copy_at_any_size_and_alignment) {
  enum { MOST = 5 << 20 };
  char *source = malloc(MOST + GUARD), *actual = malloc(MOST + 3 * GUARD);
  const char zeros[GUARD] = {0};
  random_seed(6);
  random_fill(source, MOST + GUARD);
  for (int64_t size = MOST - 1; size >= 0; size = size * 3 / 4 - (size == 0)) {
    char *to = actual + GUARD + random_below(GUARD);
    const char *from = source + random_below(GUARD);
    memset(actual, 0, (size_t)size + 3 * GUARD);
    host_copy_bytes(to, from, size);
    assert_int_equal(memcmp(to, from, (size_t)size), 0);
    assert_memory_equal(to - GUARD, zeros, GUARD);
    assert_memory_equal(to + size, zeros, GUARD);
  }
  free(source);
  free(actual);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_portable_kernel_equals_the_reference),
      cmocka_unit_test(every_avx2_kernel_equals_the_reference),
      cmocka_unit_test(tasks_of_many_boxes_copy_on_several_threads),
      cmocka_unit_test(every_small_matrix_transposes),
      cmocka_unit_test(long_rows_transpose_from_any_offset_in_a_line),
      cmocka_unit_test(a_source_shorter_than_a_vector_fills_a_destination),
      cmocka_unit_test(bytes_copy_at_any_size_and_alignment),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
