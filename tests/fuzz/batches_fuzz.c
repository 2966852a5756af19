/* Batches under any options, from any saved state, of a source that may misstate its rows. Each row
 * holds its own number. */
#include <string.h>

#include "core/integer.h"
#include "exercise.h"

enum { MOST_BLOCKS = 6, BLOCK_ROWS = 24, ROWS = MOST_BLOCKS * BLOCK_ROWS, STATE_WORDS = 12 };

struct blocks {
  colxchg_column *table;
  int64_t starts[MOST_BLOCKS + 1], declared[MOST_BLOCKS];
};

/* What an epoch gave. */
struct record {
  bool is_whole;
  int64_t batches, ends[ROWS + 1];
  uint8_t rows[ROWS];
  colxchg_batch_state states[ROWS + 1]; /* after so many batches */
};

static colxchg_status open_block(void *context, int64_t block, colxchg_stream **out,
                                 colxchg_error *error) {
  const struct blocks *blocks = context;
  colxchg_column *rows = NULL;
  CHECK(!colxchg_column_slice(blocks->table, blocks->starts[block],
                              blocks->starts[block + 1] - blocks->starts[block], &rows, error));
  const colxchg_status status = colxchg_stream_from_column(rows, NULL, out, error);
  colxchg_column_release(rows);
  return status;
}

/* Whatever its state, an epoch has no empty batch, none too long, and no row twice. */
static void read_epoch(colxchg_batches *batches, const colxchg_batch_state *state,
                       struct record *out) {
  colxchg_epoch *epoch = NULL;
  colxchg_column *batch = NULL;
  bool seen[ROWS] = {0};
  colxchg_status status = COLXCHG_OK;
  *out = (struct record){.states = {*state}};
  if (!worked(colxchg_batches_open(batches, state, &epoch, &last_error))) return;
  while (!(status = colxchg_epoch_next(epoch, &batch, &last_error)) && batch) {
    struct ArrowArray array;
    CHECK(!colxchg_to_arrow(batch, NULL, NULL, &array, &last_error));
    CHECK(array.length >= (state->drop_last ? state->batch_size : 1));
    CHECK(array.length <= state->batch_size);
    int64_t end = out->ends[out->batches];
    for (int64_t i = 0; i < array.length; i++) {
      const uint8_t row = ((const uint8_t *)array.buffers[1])[array.offset + i];
      CHECK(row < ROWS && !seen[row]);
      seen[out->rows[end++] = row] = true;
    }
    out->ends[++out->batches] = end;
    out->states[out->batches] = *colxchg_epoch_state(epoch);
    array.release(&array);
    colxchg_column_release(batch);
  }
  out->is_whole = worked(status == COLXCHG_STREAM_FAILED ? COLXCHG_INVALID : status);
  colxchg_epoch_release(epoch);
}

static void expect_the_rest(colxchg_batches *batches, const struct record *whole, int64_t batch) {
  static struct record rest;
  read_epoch(batches, &whole->states[batch], &rest);
  CHECK(rest.is_whole && batch + rest.batches == whole->batches);
  for (int64_t i = 0; i <= rest.batches; i++)
    CHECK(whole->ends[batch] + rest.ends[i] == whole->ends[batch + i]);
  CHECK(!memcmp(rest.rows, whole->rows + whole->ends[batch], (size_t)rest.ends[rest.batches]));
}

static void try_states(colxchg_batches *batches, bool is_honest, int64_t rows,
                       struct input *input) {
  static struct record record;
  colxchg_batch_state state;
  int64_t words[STATE_WORDS];
  _Static_assert(sizeof words == sizeof state, "a state is made of words");
  CHECK(!colxchg_batches_state(batches, take_byte(input), &state, &last_error));
  read_epoch(batches, &state, &record);
  const int64_t count = colxchg_batches_count(batches),
                batch = take_below(input, record.batches + 1);
  if (record.is_whole && is_honest) {
    CHECK(count < 0 || count == record.batches);
    CHECK(state.drop_last || state.world_size > 1 || record.ends[record.batches] == rows);
    expect_the_rest(batches, &record, batch);
  }
  memcpy(words, &record.states[batch], sizeof words);
  do {
    const int64_t word = take_below(input, STATE_WORDS);
    words[word] = take_hostile(input);
  } while (input->left);
  memcpy(&state, words, sizeof state);
  read_epoch(batches, &state, &record);
}

static int64_t mostly(struct input *input, int64_t least, int64_t count) {
  const uint8_t choice = take_byte(input);
  return choice < 240 ? least + choice % count : take_hostile(input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static uint8_t numbers[ROWS];
  struct input input = {data, size};
  const uint8_t choice = take_byte(&input);
  struct blocks blocks = {0};
  colxchg_source source = {sizeof source, (int32_t)mostly(&input, 0, 4), .context = &blocks};
  bool is_honest = true;
  source.block_count = (take_byte(&input) + 3) % (MOST_BLOCKS + 1);
  for (int64_t i = 0; i < source.block_count; i++) {
    const int64_t rows = (take_byte(&input) + 7) % (BLOCK_ROWS + 1);
    blocks.starts[i + 1] = blocks.starts[i] + rows;
    blocks.declared[i] = mostly(&input, rows, 1);
    is_honest &= blocks.declared[i] == rows;
  }
  const int64_t rows = blocks.starts[source.block_count];
  for (int i = 0; i < ROWS; i++) numbers[i] = (uint8_t)i;
  CHECK(!colxchg_from_view(
      &(colxchg_view){numbers, {COLXCHG_DEVICE_CPU}, 1, {COLXCHG_DTYPE_UINT, 8, 1}, &rows}, NULL,
      NULL, NULL, &blocks.table, &last_error));
  source.table = choice & 1 ? blocks.table : NULL;
  source.open = choice & 1 ? NULL : open_block;
  source.block_rows = choice & 2 ? NULL : blocks.declared;
  source.sample = choice & 4 ? NULL : blocks.table;
  source.row_bytes = mostly(&input, 0, 4);
  colxchg_batch_options options = {sizeof options, choice & 8, mostly(&input, 1, 20), choice,
                                   choice & 16};
  options.world_size = mostly(&input, 0, 5);
  options.rank = (int32_t)mostly(&input, 0, larger(options.world_size, 1));
  options.memory = mostly(&input, 0, 240);
  colxchg_batches *batches = NULL;
  if (worked(colxchg_batches_new(&source, NULL, &options, NULL, &batches, &last_error)))
    try_states(batches, is_honest, rows, &input);
  colxchg_batches_release(batches);
  colxchg_column_release(blocks.table);
  expect_nothing_live();
  return 0;
}
