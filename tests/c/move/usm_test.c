/* Copies and moves through USM: their results, their routes, and what they refuse. */
#include <pthread.h>

#include <colxchg/lookup.h>

#include "layouts.h"
#include "producers.h"

static int64_t transfers(void) { return colxchg_counter(COLXCHG_COUNTER_TRANSFERS); }

/* A kind of 0 stands for `other`. */
static void check_random(int count, int64_t bytes, uint64_t to, uint64_t from,
                         colxchg_device other) {
  for (int i = 0; i < count; i++) {
    struct layouts layouts;
    layouts_draw(&layouts, bytes);
    layouts.destination.usm = to;
    layouts.source.usm = from;
    layouts_check_copy(&layouts, to ? ONEAPI : other, from ? ONEAPI : other);
  }
}

TEST(random_layouts_copy_between_the_host_and_every_kind_of_usm) {
  NEEDS_ONEAPI();
  random_seed(1);
  for (int pair = 1; pair < 16; pair++) {
    const uint64_t to = pair / 4 ? usm_kinds[pair / 4 - 1] : 0,
                   from = pair % 4 ? usm_kinds[pair % 4 - 1] : 0;
    const int64_t before = transfers();
    check_random(40, 40000, to, from, CPU);
    /* Only the runtime may touch device USM, even where the host could. */
    assert_int_equal(transfers() > before, ((to | from) & COLXCHG_FLAG_USM_DEVICE) != 0);
  }
}

TEST(random_layouts_copy_between_usm_and_cuda) {
  NEEDS_ONEAPI();
  NEEDS_GPU();
  const colxchg_device devices[] = {CUDA, PINNED, MANAGED};
  for (int pair = 0; pair < 3 * USM_KINDS; pair++) {
    /* The same few layouts, since each new one compiles a kernel. */
    random_seed(3);
    check_random(3, 20000, usm_kinds[pair % USM_KINDS], 0, devices[pair / USM_KINDS]);
    check_random(3, 20000, 0, usm_kinds[pair % USM_KINDS], devices[pair / USM_KINDS]);
  }
}

TEST(an_overlapping_source_copies_as_through_a_temporary) {
  NEEDS_ONEAPI();
  for (int kind = 0; kind < USM_KINDS; kind++) {
    producers_usm = usm_kinds[kind];
    layouts_check_overlaps(ONEAPI, 30);
  }
}

static void *note_peak(void *context) {
  _Atomic int64_t *peak = context;
  while (!peak[1]) {
    const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
    if (live > peak[0]) peak[0] = live;
    sched_yield();
  }
  return NULL;
}

TEST(a_large_transpose_in_device_usm_takes_two_windows) {
  NEEDS_ONEAPI();
  struct layouts layouts = {2, 16, {900, 1000}, {{-1, 901}}, {{1002, 1}}};
  side_fit(&layouts, &layouts.source, 16, 0);
  side_fit(&layouts, &layouts.destination, 64, 64);
  layouts.source.usm = layouts.destination.usm = COLXCHG_FLAG_USM_DEVICE;
  OK(colxchg_trim(&error));
  _Atomic int64_t peak[2] = {0, 0};
  pthread_t watcher;
  assert_int_equal(pthread_create(&watcher, NULL, note_peak, peak), 0);
  layouts_check_copy(&layouts, ONEAPI, ONEAPI);
  peak[1] = 1;
  pthread_join(watcher, NULL);
  assert_in_range(peak[0], 1, 8 << 20);
}

enum { LANE = 2000, ROUNDS = 200 };

/* Writes every other element, and sees whether the other thread's writes undo its own. */
static void *write_lane(void *lane) {
  const colxchg_view spread = {lane, ONEAPI, 1, INT32, LIST(LANE), LIST(2)};
  for (int32_t round = 1, read[LANE]; round <= ROUNDS; round++)
    if (colxchg_copy(&spread, &(colxchg_view){&round, CPU, 1, INT32, LIST(LANE), LIST(0)}, NULL,
                     NULL) ||
        colxchg_copy(&(colxchg_view){read, CPU, 1, INT32, LIST(LANE)}, &spread, NULL, NULL) ||
        read[0] != round || read[LANE - 1] != round)
      return NULL;
  return lane;
}

TEST(threads_may_write_into_each_others_gaps) {
  NEEDS_ONEAPI();
  int32_t *data = usm_allocate(COLXCHG_FLAG_USM_DEVICE, sizeof *data * 2 * LANE);
  pthread_t other;
  void *theirs = NULL;
  assert_int_equal(pthread_create(&other, NULL, write_lane, data + 1), 0);
  const void *ours = write_lane(data);
  pthread_join(other, &theirs);
  assert_non_null(ours);
  assert_non_null(theirs);
  usm_free(data);
}

static uint64_t kinds_of(const colxchg_column *column) {
  uint64_t kinds = 0;
  OK(colxchg_column_usm_kinds(column, &kinds, &error));
  return kinds;
}

TEST(a_flag_chooses_the_kind_and_only_another_kind_is_a_copy) {
  NEEDS_ONEAPI();
  for (int pair = 0; pair < USM_KINDS * USM_KINDS; pair++) {
    const uint64_t from = producers_usm = usm_kinds[pair / USM_KINDS],
                   to = usm_kinds[pair % USM_KINDS];
    colxchg_column *column = column_of_node(INTS(5), ONEAPI), *moved = NULL;
    assert_int_equal(reason_for(column, COLXCHG_EXPORT_DLPACK_V1, NULL), COLXCHG_REASON_NONE);
    assert_int_equal(reason_for(column, COLXCHG_EXPORT_DLPACK_V1, OPTIONS(.flags = to)),
                     to == from ? COLXCHG_REASON_NONE : COLXCHG_REASON_DEVICE);
    assert_int_equal(reason_for(column, COLXCHG_EXPORT_ARROW, NULL),
                     from == COLXCHG_FLAG_USM_DEVICE ? COLXCHG_REASON_DEVICE : COLXCHG_REASON_NONE);
    OK(colxchg_column_move(column, OPTIONS(.flags = to), &moved, &error));
    assert_int_equal(kinds_of(moved), to);
    expect_tensor(moved, NULL, I64(5), counting(5));
    colxchg_column_release(moved);
    OK(colxchg_column_allocate(&(colxchg_view){NULL, ONEAPI, 1, INT32, LIST(5)},
                               OPTIONS(.flags = to), &moved, &error));
    assert_int_equal(kinds_of(moved), to);
    colxchg_column_release(moved);
    colxchg_column_release(column);
  }
}

TEST(one_array_may_mix_kinds) {
  NEEDS_ONEAPI();
  colxchg_column *chunks[USM_KINDS], *column = NULL;
  for (int kind = 0; kind < USM_KINDS; kind++) {
    producers_usm = usm_kinds[kind];
    chunks[kind] = column_of_node(INTS(2), ONEAPI);
  }
  OK(colxchg_from_chunks(USM_KINDS, chunks, NULL, &column, &error));
  assert_int_equal(kinds_of(column), usm_kinds[0] | usm_kinds[1] | usm_kinds[2]);
  expect_tensor(column, OPTIONS(.device = CPU), I64(6), I32(0, 1, 0, 1, 0, 1));
  colxchg_column_release(column);
  for (int kind = 0; kind < USM_KINDS; kind++) colxchg_column_release(chunks[kind]);
}

static void *allocate_usm(void *context, colxchg_device device, uint64_t size, void *stream) {
  (void)stream;
  assert_int_equal(device.type, COLXCHG_DEVICE_ONEAPI);
  ++*(int *)context;
  return usm_allocate(COLXCHG_FLAG_USM_SHARED, size);
}

static void free_usm(void *context, colxchg_device device, void *data, uint64_t size) {
  (void)device, (void)size;
  --*(int *)context;
  usm_free(data);
}

TEST(an_allocator_supplies_results_and_no_staging) {
  NEEDS_ONEAPI();
  int live = 0;
  const colxchg_allocator allocator = {&live, allocate_usm, free_usm};
  colxchg_column *column = column_of_node(INTS(3), ONEAPI), *validity = NULL;
  OK(colxchg_column_part(column, COLXCHG_PART_VALIDITY, OPTIONS(.allocator = &allocator), &validity,
                         &error));
  assert_int_equal(live, 1);
  assert_int_equal(kinds_of(validity), COLXCHG_FLAG_USM_SHARED);
  expect_tensor(validity, NULL, I64(3), U8(1, 1, 1));
  colxchg_column_release(validity);
  colxchg_column_release(column);
  assert_int_equal(live, 0);
}

TEST(a_column_moves_between_two_devices_and_a_wrong_id_is_named) {
  int32_t devices = 0, read[3];
  if (colxchg_device_count(COLXCHG_DEVICE_ONEAPI, &devices, NULL) || devices < 2) skip();
  const colxchg_device second = {COLXCHG_DEVICE_ONEAPI, 1};
  producers_usm = COLXCHG_FLAG_USM_DEVICE;
  colxchg_column *sources[] = {column_of_node(INTS(3), ONEAPI),
                               column_of_view((colxchg_view){NULL, ONEAPI, 1, INT32, LIST(3)},
                                              counting(3))},
                 *moved = NULL;
  for (int i = 0; i < 2; i++) {
    colxchg_column_release(moved);
    OK(colxchg_column_move(sources[i], OPTIONS(.device = second), &moved, &error));
    assert_int_equal(colxchg_column_device(moved).id, 1);
    expect_tensor(moved, OPTIONS(.device = CPU), I64(3), counting(3));
    colxchg_column_release(sources[i]);
  }
  colxchg_view mislabelled = *colxchg_column_view(moved);
  mislabelled.device = ONEAPI;
  REFUSED(colxchg_copy(&(colxchg_view){read, CPU, 1, INT32, LIST(3)}, &mislabelled, NULL, &error),
          COLXCHG_INVALID, "belongs to oneapi:1");
  colxchg_column_release(moved);
}

TEST(a_lookup_for_a_sycl_kernel_lies_in_device_usm) {
  NEEDS_ONEAPI();
  producers_usm = COLXCHG_FLAG_USM_DEVICE;
  colxchg_column *column = column_of_node(INTS(3), ONEAPI);
  colxchg_lookup *lookup = NULL;
  colxchg_node_table table;
  int32_t values[3];
  OK(colxchg_lookup_from_column(column, OPTIONS(.copy = COLXCHG_COPY_NEVER), &lookup, &error));
  OK(colxchg_copy(&(colxchg_view){&table, CPU, 1, BYTES(1), LIST(sizeof table)},
                  &(colxchg_view){(void *)colxchg_lookup_table(lookup), ONEAPI, 1, BYTES(1),
                                  LIST(sizeof table)},
                  NULL, &error));
  usm_copy_now(values, table.root.values, sizeof values);
  assert_memory_equal(values, counting(3).data, sizeof values);
  OK(colxchg_lookup_hold(lookup, NULL, &error));
  colxchg_lookup_release(lookup);
  colxchg_column_release(column);
}

TEST(a_row_function_maps_a_usm_column_on_cuda) {
  NEEDS_ONEAPI();
  NEEDS_GPU();
  producers_usm = COLXCHG_FLAG_USM_DEVICE;
  colxchg_column *column = column_of_node(INTS(3), ONEAPI), *result = NULL;
  OK(colxchg_column_map_rows(column,
                             "COLXCHG_FUNCTION bool map_row(colxchg_item row, int32_t *out) {"
                             "  *out = 2 * colxchg_int32(row); return true; }",
                             INT32, OPTIONS(.device = CUDA), &result, &error));
  expect_tensor(result, OPTIONS(.device = ONEAPI), I64(3), I32(0, 2, 4));
  colxchg_column_release(result);
  colxchg_column_release(column);
}

TEST(mistakes_are_refused_by_name) {
  NEEDS_ONEAPI();
  int32_t values[3] = {0}, read[3];
  const colxchg_view host = {read, CPU, 1, INT32, LIST(3)},
                     not_usm = {values, ONEAPI, 1, INT32, LIST(3)};
  colxchg_column *column = NULL;
  REFUSED(colxchg_copy(&host, &not_usm, NULL, &error), COLXCHG_INVALID, "is not USM");
  REFUSED(colxchg_copy(&not_usm, &host, NULL, &error), COLXCHG_INVALID, "is not USM");
  colxchg_column *moved = NULL;
  OK(colxchg_from_view(&not_usm, NULL, NULL, NULL, &column, &error));
  REFUSED(colxchg_column_move(column, OPTIONS(.device = CPU, .copy = COLXCHG_COPY_NEVER), &moved,
                              &error),
          COLXCHG_INVALID, "is not USM");
  colxchg_column_release(column);
  for (int32_t id = -1; id <= 99; id += 100)
    REFUSED(colxchg_column_allocate(&host, OPTIONS(.device = {COLXCHG_DEVICE_ONEAPI, id}), &column,
                                    &error),
            COLXCHG_INVALID, "root device");
  REFUSED(colxchg_column_allocate(&(colxchg_view){NULL, ONEAPI, 1, INT32, LIST(INT64_C(1) << 50)},
                                  NULL, &column, &error),
          COLXCHG_OUT_OF_MEMORY, "oneapi:0 has no room");
  REFUSED(colxchg_column_allocate(&host,
                                  OPTIONS(.flags = COLXCHG_FLAG_USM_HOST | COLXCHG_FLAG_USM_SHARED),
                                  &column, &error),
          COLXCHG_INVALID, "several kinds");
  REFUSED(colxchg_from_view(&not_usm, NULL, NULL, OPTIONS(.stream = values), &column, &error),
          COLXCHG_INVALID, "COLXCHG_FLAG_SYCL_QUEUE");
  REFUSED(colxchg_copy(&host, &not_usm, OPTIONS(.stream = values), &error), COLXCHG_INVALID,
          "COLXCHG_FLAG_SYCL_QUEUE");
}

/* An argument is a pattern for the names of the tests to run. */
int main(int count, char **arguments) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_layouts_copy_between_the_host_and_every_kind_of_usm),
      cmocka_unit_test(random_layouts_copy_between_usm_and_cuda),
      cmocka_unit_test(an_overlapping_source_copies_as_through_a_temporary),
      cmocka_unit_test(a_large_transpose_in_device_usm_takes_two_windows),
      cmocka_unit_test(threads_may_write_into_each_others_gaps),
      cmocka_unit_test(a_flag_chooses_the_kind_and_only_another_kind_is_a_copy),
      cmocka_unit_test(one_array_may_mix_kinds),
      cmocka_unit_test(an_allocator_supplies_results_and_no_staging),
      cmocka_unit_test(a_column_moves_between_two_devices_and_a_wrong_id_is_named),
      cmocka_unit_test(a_lookup_for_a_sycl_kernel_lies_in_device_usm),
      cmocka_unit_test(a_row_function_maps_a_usm_column_on_cuda),
      cmocka_unit_test(mistakes_are_refused_by_name),
  };
  if (count > 1) cmocka_set_test_filter(arguments[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
