/* Batches from tables and from blocks, through the C API. The Python tests draw random sources. */
#include <stdio.h>
#include <unistd.h>

#include "producers.h"

enum { ROWS = 200, SIZE = 8, BLOCKS = 7 };
static const int64_t block_rows[BLOCKS] = {50, 0, 1, 79, 0, 40, 30};

struct blocks {
  colxchg_column *table;
  int64_t failing;               /* -1 if none fails */
  colxchg_epoch *_Atomic doomed; /* the failing block releases it instead */
  bool dooms;
  _Atomic int opened, released;
};

static colxchg_status open_block(void *context, int64_t block, colxchg_stream **out,
                                 colxchg_error *cause) {
  struct blocks *blocks = context;
  colxchg_column *rows = NULL;
  int64_t first = 0;
  blocks->opened++;
  if (block == blocks->failing) {
    while (blocks->dooms && !blocks->doomed) usleep(100);
    colxchg_epoch_release(blocks->doomed);
    snprintf(cause->message, sizeof cause->message, "the disk is gone");
    return COLXCHG_INVALID;
  }
  for (int64_t i = 0; i < block; i++) first += block_rows[i];
  colxchg_status status =
      colxchg_column_slice(blocks->table, first, block_rows[block], &rows, cause);
  if (!status) status = colxchg_stream_from_column(rows, NULL, out, cause);
  colxchg_column_release(rows);
  return status;
}

static void count_release(void *context) { ((struct blocks *)context)->released++; }

static colxchg_column *numbered(colxchg_device device) {
  return column_of_node(
      NODE("+s", ROWS, 1, {NONE}, {NODE("i", ROWS, 2, {NONE, counting(ROWS)}, .name = "n")}),
      device);
}

static colxchg_source source_of(struct blocks *blocks) {
  return (colxchg_source){sizeof(colxchg_source), 3,      NULL,       blocks,       open_block,
                          count_release,          BLOCKS, block_rows, blocks->table};
}

static colxchg_encoder *encoder_of(colxchg_column *table) {
  const colxchg_output output = {sizeof output, COLXCHG_OUTPUT_TENSOR, .input_count = 1,
                                 .inputs = &(colxchg_input){"n"}};
  colxchg_learner *learner = NULL;
  colxchg_encoder *encoder = NULL;
  OK(colxchg_learner_new(1, &output, NULL, &learner, &error));
  OK(colxchg_learner_add(learner, table, NULL, &error));
  OK(colxchg_learner_finish(learner, &encoder, &error));
  return encoder;
}

#define BATCH(...)                                                                                 \
  (&(colxchg_batch_options){sizeof(colxchg_batch_options), .batch_size = SIZE, __VA_ARGS__})

static colxchg_epoch *open_at(colxchg_batches *batches, int64_t number) {
  colxchg_batch_state first;
  colxchg_epoch *epoch = NULL;
  OK(colxchg_batches_state(batches, number, &first, &error));
  OK(colxchg_batches_open(batches, &first, &epoch, &error));
  return epoch;
}

/* Appends the numbers in up to so many batches, and gives how many there are now. */
static int64_t read_rows(colxchg_epoch *epoch, int batches, colxchg_device device, int32_t *numbers,
                         int64_t count) {
  for (; batches > 0; batches--) {
    colxchg_column *batch = NULL, *values = NULL;
    OK(colxchg_epoch_next(epoch, &batch, &error));
    if (!batch) break;
    const int64_t rows = colxchg_column_length(batch);
    assert_int_equal(colxchg_column_device(batch).type, device.type);
    assert_in_range(rows, 1, SIZE);
    assert_in_range(count + rows, 1, ROWS);
    if (colxchg_column_view(batch))
      colxchg_column_retain(values = batch);
    else
      OK(colxchg_column_child(batch, 0, NULL, &values, &error));
    colxchg_column_release(batch);
    OK(colxchg_from_view(&(colxchg_view){numbers + count, CPU, 1, INT32, &rows}, NULL, NULL, NULL,
                         &batch, &error));
    OK(colxchg_column_copy(batch, values, NULL, &error));
    colxchg_column_release(batch);
    colxchg_column_release(values);
    count += rows;
  }
  return count;
}

static void read_two_ranks(const colxchg_source *source, colxchg_encoder *encoder, int64_t memory,
                           colxchg_device device, int32_t *numbers) {
  int64_t count = 0;
  for (int32_t rank = 0; rank < 2; rank++) {
    colxchg_batches *batches = NULL;
    OK(colxchg_batches_new(source, encoder,
                           BATCH(.shuffle = 1, .rank = rank, .world_size = 2, .memory = memory),
                           OPTIONS(.device = device), &batches, &error));
    assert_int_equal(colxchg_batches_count(batches), 13);
    colxchg_epoch *epoch = open_at(batches, 1);
    count = read_rows(epoch, 5, device, numbers, count);
    const colxchg_batch_state saved = *colxchg_epoch_state(epoch);
    assert_int_equal(saved.batch, 5);
    assert_int_equal(saved.window_rows == COLXCHG_RESIDENT, memory == 0);
    colxchg_epoch_release(epoch);
    OK(colxchg_batches_open(batches, &saved, &epoch, &error));
    colxchg_batches_release(batches);
    count = read_rows(epoch, ROWS, device, numbers, count);
    colxchg_epoch_release(epoch);
  }
  assert_int_equal(count, ROWS);
}

TEST_ON_BOTH(every_row_comes_once_across_a_resume_and_in_the_hosts_order) {
  const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
  for (int choice = 0; choice < 8; choice++) {
    int32_t orders[3][ROWS], seen[ROWS] = {0}, in_place = 0;
    for (int route = 0; route < 3; route++) {
      struct blocks blocks = {numbered(route == 2 ? device : CPU), -1};
      colxchg_encoder *encoder = choice % 2 ? encoder_of(blocks.table) : NULL;
      colxchg_source source = source_of(&blocks);
      if (choice / 4) source = (colxchg_source){sizeof source, .table = blocks.table};
      read_two_ranks(&source, encoder, choice & 2 ? 500 : 0, route ? device : CPU, orders[route]);
      assert_int_equal(blocks.released, source.open ? 2 : 0);
      assert_memory_equal(orders[route], orders[0], sizeof *orders);
      colxchg_encoder_release(encoder);
      colxchg_column_release(blocks.table);
    }
    for (int i = 0; i < ROWS; i++) {
      assert_int_equal(seen[orders[0][i]]++, 0);
      in_place += orders[0][i] == i;
    }
    assert_in_range(in_place, 0, ROWS / 10);
  }
  OK(colxchg_trim(&error));
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES), live);
}

TEST(blocks_of_unknown_length_are_shuffled_and_resumed) {
  struct blocks blocks = {numbered(CPU), -1};
  colxchg_source source = source_of(&blocks);
  colxchg_batches *batches = NULL;
  int32_t whole[ROWS], resumed[ROWS], sum = 0;
  source.block_rows = NULL;
  REFUSED(colxchg_batches_new(&source, NULL, BATCH(.world_size = 2), NULL, &batches, &error),
          COLXCHG_UNSUPPORTED, "length is unknown");
  OK(colxchg_batches_new(&source, NULL, BATCH(.shuffle = 1, .memory = 500), NULL, &batches,
                         &error));
  assert_int_equal(colxchg_batches_count(batches), -1);
  colxchg_epoch *epoch = open_at(batches, 0);
  const int64_t count = read_rows(epoch, 11, CPU, whole, 0);
  const colxchg_batch_state saved = *colxchg_epoch_state(epoch);
  memcpy(resumed, whole, (size_t)count * sizeof *whole);
  assert_int_equal(read_rows(epoch, ROWS, CPU, whole, count), ROWS);
  colxchg_epoch_release(epoch);
  OK(colxchg_batches_open(batches, &saved, &epoch, &error));
  assert_int_equal(read_rows(epoch, ROWS, CPU, resumed, count), ROWS);
  assert_memory_equal(whole, resumed, sizeof whole);
  for (int i = 0; i < ROWS; i++) sum += whole[i];
  assert_int_equal(sum, ROWS * (ROWS - 1) / 2);
  colxchg_epoch_release(epoch);
  colxchg_batches_release(batches);
  colxchg_column_release(blocks.table);
}

TEST(a_block_that_fails_is_named_after_the_windows_before_it) {
  struct blocks blocks = {numbered(CPU), 5};
  const colxchg_source source = source_of(&blocks);
  colxchg_batches *batches = NULL;
  colxchg_column *batch = NULL;
  int32_t numbers[ROWS];
  OK(colxchg_batches_new(&source, NULL, BATCH(.memory = 100), NULL, &batches, &error));
  assert_int_equal(blocks.opened, 0);
  colxchg_epoch *epoch = open_at(batches, 0);
  assert_int_equal(read_rows(epoch, 16, CPU, numbers, 0), 128);
  for (int i = 0; i < 2; i++)
    REFUSED(colxchg_epoch_next(epoch, &batch, &error), COLXCHG_STREAM_FAILED,
            "block 5: the disk is gone");
  assert_int_equal(colxchg_epoch_state(epoch)->batch, 16);
  colxchg_epoch_release(epoch);
  colxchg_batches_release(batches);
  colxchg_column_release(blocks.table);
}

TEST(an_epoch_may_be_released_from_within_its_source) {
  static struct blocks blocks = {.failing = 3, .dooms = true};
  blocks.table = numbered(CPU);
  const colxchg_source source = source_of(&blocks);
  colxchg_batches *batches = NULL;
  OK(colxchg_batches_new(&source, NULL, BATCH(), NULL, &batches, &error));
  colxchg_epoch *epoch = open_at(batches, 0);
  colxchg_batches_release(batches);
  blocks.doomed = epoch;
  while (!blocks.released || colxchg_counter(COLXCHG_COUNTER_ENDING_STREAMS)) usleep(100);
  assert_int_equal(blocks.released, 1);
  colxchg_column_release(blocks.table);
}

TEST(bad_sources_and_options_are_refused_and_take_nothing) {
  struct blocks blocks = {numbered(CPU), -1};
  const colxchg_source good = source_of(&blocks);
  colxchg_source both = good, negative = good;
  colxchg_batches *batches = NULL;
  both.table = blocks.table;
  negative.block_rows = LIST(1, 2, -3, 4, 5, 6, 7);
  const struct {
    const colxchg_source *source;
    const colxchg_batch_options *batch;
    const char *words;
  } cases[] = {{&both, BATCH(), "either source.table or source.open"},
               {&(colxchg_source){sizeof good}, BATCH(), "either source.table or source.open"},
               {&(colxchg_source){0}, BATCH(), "sizeof(colxchg_source)"},
               {&negative, BATCH(), "number of rows is -3"},
               {&good, NULL, "batch is NULL"},
               {&good, &(colxchg_batch_options){sizeof(colxchg_batch_options)}, "batch_size is 0"},
               {&good, BATCH(.rank = 1), "rank is 1"},
               {&good, BATCH(.memory = -1), "memory is -1"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    REFUSED(colxchg_batches_new(cases[i].source, NULL, cases[i].batch, NULL, &batches, &error),
            COLXCHG_INVALID, cases[i].words);
  REFUSED(colxchg_batches_new(&good, NULL, BATCH(), NEVER, &batches, &error), COLXCHG_WOULD_COPY,
          "batches are copies");
  both = good;
  both.sample = NULL;
  REFUSED(colxchg_batches_new(&both, NULL, BATCH(.world_size = 2), NULL, &batches, &error),
          COLXCHG_INVALID, "set source.sample");
  assert_int_equal(blocks.released, 0);
  colxchg_column_release(blocks.table);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(every_row_comes_once_across_a_resume_and_in_the_hosts_order),
      cmocka_unit_test(blocks_of_unknown_length_are_shuffled_and_resumed),
      cmocka_unit_test(a_block_that_fails_is_named_after_the_windows_before_it),
      cmocka_unit_test(an_epoch_may_be_released_from_within_its_source),
      cmocka_unit_test(bad_sources_and_options_are_refused_and_take_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
