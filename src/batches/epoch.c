/* An epoch is a pipeline of threads. The reader's lanes read blocks, the loader makes windows of
 * their rows, and the gatherer makes groups of batches. The consumer only slices those.
 *
 * Each thread waits for its device work before it hands a result on. So a batch is ready on every
 * stream, and what a thread has used is freed at once. */
#include "batches/budget.h"
#include "batches/reader.h"
#include "batches/window.h"
#include "column/slice.h"
#include "core/exit.h"
#include "core/integer.h"

struct loaded {
  struct window *window;
  struct span span;
};

struct group {
  struct span span;
  int64_t window_rows;
  colxchg_device device;
  void *stream; /* the gatherer's */
  colxchg_column **columns;
};

struct colxchg_epoch {
  colxchg_batches *batches;
  struct crew crew;
  struct order order; /* if its `window_rows` is 0, the loader sets it before the first window */
  int64_t column_count;

  struct reader reader;
  struct ahead loader;
  struct own_stream loader_stream;
  int64_t batch_to_load;
  struct loaded windows[WINDOWS_AHEAD];

  struct ahead gatherer;
  struct own_stream gatherer_stream;
  int64_t batch_to_gather;
  /* One more than the ring's, for the one in use. */
  struct group groups[GROUPS_AHEAD + 1];

  /* The consumer's. */
  colxchg_batch_state state;
  colxchg_status status;
  colxchg_error failure;
  colxchg_column *columns[];
};

static colxchg_status begin_step(struct work *work, const colxchg_epoch *epoch,
                                 colxchg_error *error) {
  TRY(work_begin_copy(work, &epoch->batches->lasting.options, error));
  work->background = true;
  const colxchg_status status = exit_defer(error);
  return status ? work_end(work, status) : COLXCHG_OK;
}

static colxchg_status end_step(struct work *work, colxchg_status status) {
  if (!status && work->busy) status = work_synchronize(work);
  status = work_end(work, status);
  exit_allow();
  return status;
}

/* The rows before `begin` were read only to be measured. */
static colxchg_status measure_sample(struct work *work, colxchg_epoch *epoch, int64_t begin) {
  colxchg_column *sample = NULL;
  TRY(reader_peek(work, &epoch->reader, COLXCHG_BATCH_SAMPLE_ROWS, &sample));
  TRY(own_stream_use(&epoch->loader_stream, work, DEVICE_CPU, sample->device));
  TRY(budget_window_rows(work, epoch->batches, sample, false, &epoch->order.window_rows));
  struct vector origins = {0};
  const colxchg_status status = reader_take(work, &epoch->reader, begin, &origins, &sample);
  vector_free(&origins);
  return status;
}

/* Every rank measures the epoch's first rows, so that one's state serves all. */
static colxchg_status measure_rows(colxchg_epoch *epoch, colxchg_error *error) {
  struct block_walk *walk = &epoch->reader.walk;
  const int64_t begin = walk->begin;
  struct work work;
  walk->begin = 0;
  walk->end = larger(walk->end, COLXCHG_BATCH_SAMPLE_ROWS);
  TRY(reader_fill(&epoch->reader, COLXCHG_BATCH_SAMPLE_ROWS, error));
  walk->begin = begin;
  if (epoch->reader.ready_rows == 0) return COLXCHG_OK;
  TRY(begin_step(&work, epoch, error));
  return end_step(&work, measure_sample(&work, epoch, begin));
}

static colxchg_status load_rows(struct work *work, colxchg_epoch *epoch, int64_t rows,
                                struct window *window) {
  colxchg_column *table = NULL;
  TRY(reader_take(work, &epoch->reader, rows, &window->origins, &table));
  window->target = column_target(work, table);
  TRY(own_stream_use(&epoch->loader_stream, work, window_device(window->target), table->device));
  return window_load(work, epoch->batches, table, window);
}

static colxchg_status read_window(colxchg_epoch *epoch, struct loaded *out, colxchg_error *error) {
  const struct order *order = &epoch->order;
  const int64_t rows = order_is_global(order) ? order->rows : out->span.rows,
                size = order->options.batch_size;
  struct work work;
  TRY(reader_fill(&epoch->reader, rows, error));
  if (order->rows == UNKNOWN) {
    out->span.rows = smaller(rows, epoch->reader.ready_rows);
    out->span.batches =
        order->options.drop_last ? out->span.rows / size : divide_up(out->span.rows, size);
    if (out->span.first_batch + out->span.batches <= epoch->batch_to_load) return COLXCHG_OK;
  }
  if (!(out->window = window_new(epoch->batches, error))) return COLXCHG_OUT_OF_MEMORY;
  TRY(begin_step(&work, epoch, error));
  TRY(end_step(&work, load_rows(&work, epoch, rows, out->window)));
  if (order->window_rows != COLXCHG_RESIDENT ||
      epoch->batches->order.window_rows != COLXCHG_RESIDENT)
    return COLXCHG_OK;
  if (atomic_compare_exchange_strong(&epoch->batches->resident, &(struct window *){NULL},
                                     out->window))
    reference_add(&out->window->references);
  return COLXCHG_OK;
}

static colxchg_status load(void *context, int64_t slot, bool *out_filled, colxchg_error *error) {
  colxchg_epoch *epoch = context;
  struct loaded *loaded = &epoch->windows[slot];
  if (epoch->batch_to_load == epoch->order.steps) return COLXCHG_OK;
  if (!epoch->order.window_rows) TRY(measure_rows(epoch, error));
  if (!epoch->order.window_rows) return COLXCHG_OK;
  loaded->span = order_window(&epoch->order, epoch->batch_to_load);
  if (!loaded->window) TRY(read_window(epoch, loaded, error));
  epoch->batch_to_load = loaded->span.first_batch + loaded->span.batches;
  *out_filled = loaded->window;
  return COLXCHG_OK;
}

static colxchg_status gather_rows(struct work *work, colxchg_epoch *epoch,
                                  const struct loaded *loaded, struct group *group) {
  const struct order *order = &epoch->order;
  const struct window *window = loaded->window;
  const struct shuffle shuffle = order_of_window(order, loaded->span.first_batch, window->rows);
  const int64_t first = group->span.first_row - loaded->span.first_row +
                        (order_is_global(order) ? order->share_start : 0);
  colxchg_column **made = work_temporary(work, epoch->column_count, sizeof(colxchg_column *));
  if (!made) return COLXCHG_OUT_OF_MEMORY;
  TRY(own_stream_use(&epoch->gatherer_stream, work, window->target, DEVICE_CPU));
  TRY(window_gather(work, epoch->batches, window, order->options.shuffle ? &shuffle : NULL, first,
                    group->span.rows, made));
  for (int64_t i = 0; i < epoch->column_count; i++)
    colxchg_column_retain(group->columns[i] = made[i]);
  group->device = window->target;
  group->stream = work->queue.stream;
  group->window_rows = order->window_rows;
  return COLXCHG_OK;
}

static colxchg_status gather(void *context, int64_t slot, bool *out_filled, colxchg_error *error) {
  colxchg_epoch *epoch = context;
  int64_t window_slot = 0;
  TRY(ahead_wait(&epoch->loader, &window_slot, error));
  if (window_slot < 0) return COLXCHG_OK;
  struct loaded *loaded = &epoch->windows[window_slot];
  const int64_t first = epoch->batch_to_gather,
                last = loaded->span.first_batch + loaded->span.batches,
                end = smaller(first + budget_group_batches(epoch->batches, loaded->window), last),
                first_row = order_boundary(&epoch->order, first),
                end_row = smaller(order_boundary(&epoch->order, end),
                                  loaded->span.first_row + loaded->span.rows);
  struct work work;
  epoch->groups[slot].span = (struct span){first, end - first, first_row, end_row - first_row};
  TRY(begin_step(&work, epoch, error));
  TRY(end_step(&work, gather_rows(&work, epoch, loaded, &epoch->groups[slot])));
  epoch->batch_to_gather = end;
  *out_filled = true;
  if (end < last) return COLXCHG_OK;
  window_release(loaded->window);
  loaded->window = NULL;
  ahead_advance(&epoch->loader);
  return COLXCHG_OK;
}

static void empty_group(const colxchg_epoch *epoch, struct group *group) {
  for (int64_t i = 0; i < epoch->column_count; i++) {
    colxchg_column_release(group->columns[i]);
    group->columns[i] = NULL;
  }
  group->span.batches = 0;
}

/* At the end, the group that is in use stays empty. */
static colxchg_status take_group(colxchg_epoch *epoch, colxchg_error *error) {
  struct group *own = &epoch->groups[GROUPS_AHEAD];
  int64_t slot = 0;
  empty_group(epoch, own);
  if (own->stream) {
    const colxchg_options options = {.size = sizeof options, .stream = own->stream};
    TRY(ahead_keep_house(own->device, &options, budget_parked_bytes(epoch->order.options.memory),
                         error));
  }
  const colxchg_status status = ahead_wait(&epoch->gatherer, &slot, error);
  if (status && status != COLXCHG_INTERRUPTED) {
    epoch->status = status;
    epoch->failure = epoch->gatherer.failure;
  }
  if (status || slot < 0) return status;
  const struct group taken = epoch->groups[slot];
  epoch->groups[slot] = *own;
  *own = taken;
  ahead_advance(&epoch->gatherer);
  epoch->state.window_rows = taken.window_rows;
  return COLXCHG_OK;
}

static colxchg_status slice_group(struct work *work, const colxchg_epoch *epoch,
                                  const struct group *group, colxchg_column **out) {
  const struct span *span = &group->span;
  const int64_t first = order_boundary(&epoch->order, epoch->state.batch) - span->first_row,
                end =
                    smaller(order_boundary(&epoch->order, epoch->state.batch + 1) - span->first_row,
                            span->rows);
  colxchg_column **made = work_temporary(work, epoch->column_count, sizeof(colxchg_column *));
  if (!made) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < epoch->column_count; i++) {
    made[i] = group->columns[i];
    if (span->batches > 1) TRY(column_slice(work, made[i], first, end - first, &made[i]));
  }
  for (int64_t i = 0; i < epoch->column_count; i++) colxchg_column_retain(out[i] = made[i]);
  return COLXCHG_OK;
}

colxchg_status colxchg_epoch_next(colxchg_epoch *epoch, colxchg_column **out,
                                  colxchg_error *error) {
  REQUIRE(error, epoch);
  REQUIRE(error, out);
  if (!crew_exists(&epoch->crew))
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "an epoch's threads do not survive fork; start the epoch in the child");
  if (epoch->status) return FAIL(error, epoch->status, "%s", epoch->failure.message);
  const struct group *own = &epoch->groups[GROUPS_AHEAD];
  if (epoch->state.batch >= own->span.first_batch + own->span.batches)
    TRY(take_group(epoch, error));
  if (own->span.batches == 0) {
    for (int64_t i = 0; i < epoch->column_count; i++) out[i] = NULL;
    return COLXCHG_OK;
  }
  struct work work;
  TRY(work_begin(&work, NULL, error));
  TRY(work_end(&work, slice_group(&work, epoch, own, out)));
  epoch->state.batch++;
  return COLXCHG_OK;
}

const colxchg_batch_state *colxchg_epoch_state(const colxchg_epoch *epoch) {
  return epoch ? &epoch->state : NULL;
}

void colxchg_epoch_release(colxchg_epoch *epoch) {
  if (!epoch || !crew_exists(&epoch->crew) || crew_stop(&epoch->crew)) return;
  ahead_join(&epoch->gatherer);
  ahead_join(&epoch->loader);
  reader_close(&epoch->reader);
  for (int i = 0; i < WINDOWS_AHEAD; i++) window_release(epoch->windows[i].window);
  for (int i = 0; i <= GROUPS_AHEAD; i++) empty_group(epoch, &epoch->groups[i]);
  own_stream_close(&epoch->loader_stream);
  own_stream_close(&epoch->gatherer_stream);
  colxchg_batches_release(epoch->batches);
  heap_free(epoch);
}

static void release(void *epoch) { colxchg_epoch_release(epoch); }

static colxchg_status start(colxchg_epoch *epoch, colxchg_error *error) {
  const int64_t batch = epoch->state.batch;
  struct window *resident = epoch->batches->resident;
  if (resident && epoch->order.window_rows == COLXCHG_RESIDENT) {
    reference_add(&resident->references);
    epoch->windows[0].window = resident;
  } else if (batch != epoch->order.steps) {
    TRY(reader_start(&epoch->reader, epoch->batches, order_walk(&epoch->order, batch), &epoch->crew,
                     error));
  }
  TRY(ahead_start(&epoch->loader, error));
  return ahead_start(&epoch->gatherer, error);
}

colxchg_status colxchg_batches_open(colxchg_batches *batches, const colxchg_batch_state *state,
                                    colxchg_epoch **out, colxchg_error *error) {
  REQUIRE(error, out);
  TRY(colxchg_batches_check_state(batches, state, error));
  const int64_t count = larger(colxchg_encoder_result_count(batches->encoder), 1);
  colxchg_epoch *epoch = heap_allocate(
      sizeof *epoch + (GROUPS_AHEAD + 1) * (size_t)count * sizeof(colxchg_column *), error);
  if (!epoch) return COLXCHG_OUT_OF_MEMORY;
  reference_add(&batches->references);
  epoch->batches = batches;
  epoch->crew = crew_of(epoch, release);
  epoch->state = *state;
  epoch->order = batches->order;
  epoch->order.epoch = state->epoch;
  /* Without a shuffle, the windows do not change the order. */
  if (state->window_rows && (state->shuffle || !epoch->order.window_rows))
    epoch->order.window_rows = state->window_rows;
  epoch->column_count = count;
  epoch->loader = (struct ahead){&epoch->crew, load, epoch, WINDOWS_AHEAD};
  epoch->gatherer = (struct ahead){&epoch->crew, gather, epoch, GROUPS_AHEAD};
  epoch->batch_to_load = epoch->batch_to_gather = state->batch;
  for (int i = 0; i <= GROUPS_AHEAD; i++) epoch->groups[i].columns = epoch->columns + i * count;
  const colxchg_status status = start(epoch, error);
  if (status) return colxchg_epoch_release(epoch), status;
  *out = epoch;
  return COLXCHG_OK;
}
