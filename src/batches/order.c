#include "batches/order.h"

#include "core/integer.h"

/* More blocks mix a sorted table better, and take longer to lay out. */
enum { TABLE_BLOCKS_IN_WINDOW = 32 };

/* Where part `index` starts, if the first parts are the longer ones. */
static int64_t part_start(int64_t total, int64_t parts, int64_t index) {
  return total / parts * index + smaller(index, total % parts);
}

colxchg_status order_divide(struct order *order, colxchg_error *error) {
  const colxchg_batch_options *options = &order->options;
  const int64_t rows = order->rows, ranks = options->world_size;
  if (rows == UNKNOWN) {
    order->share = order->steps = UNKNOWN;
    if (ranks == 1) return COLXCHG_OK;
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "the source's length is unknown, so ranks cannot take equal steps; give its number "
                "of rows (in Python, length=), or read it from files");
  }
  order->share_start = part_start(rows, ranks, options->rank);
  order->share = part_start(rows, ranks, options->rank + 1) - order->share_start;
  order->steps = options->drop_last ? rows / ranks / options->batch_size
                                    : divide_up(divide_up(rows, ranks), options->batch_size);
  if (order->steps <= rows / ranks) return COLXCHG_OK;
  return FAIL(error, COLXCHG_UNSUPPORTED,
              "%" PRId64 " rows cannot give each of %" PRId64 " ranks %" PRId64
              " batches that are not empty; set drop_last, or use %s",
              rows, ranks, order->steps, rows < ranks ? "fewer ranks" : "larger batches");
}

int64_t order_boundary(const struct order *order, int64_t batch) {
  const int64_t full = batch * order->options.batch_size;
  if (order->rows == UNKNOWN || order->options.drop_last) return full;
  /* Each later batch needs a row. */
  return smaller(full, order->share - (order->steps - batch));
}

struct span order_window(const struct order *order, int64_t batch) {
  if (order->window_rows == COLXCHG_RESIDENT)
    return (struct span){0, order->steps, 0, order->share};
  const int64_t most = larger(order->window_rows / order->options.batch_size, 1);
  int64_t first = batch / most * most, end = first + most;
  if (order->rows != UNKNOWN) {
    /* Windows are of one size, since a short last one would mix badly. */
    const int64_t count = divide_up(order->steps, most), least = order->steps / count,
                  longer = order->steps % count,
                  index = larger(batch / (least + 1), (batch - longer) / least);
    first = part_start(order->steps, count, index);
    end = part_start(order->steps, count, index + 1);
  }
  const int64_t first_row = order_boundary(order, first);
  return (struct span){first, end - first, first_row,
                       (end == order->steps ? order->share : order_boundary(order, end)) -
                           first_row};
}

/* SplitMix64's step, so that neighbouring seeds and epochs give unrelated keys. */
static uint64_t key_with(uint64_t key, int64_t number) {
  key += ((uint64_t)number + 1) * UINT64_C(0x9e3779b97f4a7c15);
  key = (key ^ key >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  key = (key ^ key >> 27) * UINT64_C(0x94d049bb133111eb);
  return key ^ key >> 31;
}

static uint64_t epoch_key(const struct order *order) {
  return key_with(key_with(0, (int64_t)order->options.seed), order->epoch);
}

struct shuffle order_of_window(const struct order *order, int64_t first_batch, int64_t rows) {
  const uint64_t key = epoch_key(order);
  return shuffle_of(
      order_is_global(order) ? key : key_with(key_with(key, order->options.rank), first_batch),
      rows);
}

struct block_walk order_walk(const struct order *order, int64_t batch) {
  struct block_walk walk = {order, order->share_start, order->share_start + order->share};
  if (batch) walk.begin += order_window(order, batch).first_row;
  if (order->rows == UNKNOWN) walk.end = INT64_MAX;
  if (order_is_global(order)) walk = (struct block_walk){order, 0, order->rows};
  int64_t count = order->block_count;
  if (count == 0) {
    const bool is_whole = order->window_rows == COLXCHG_RESIDENT || !order->options.shuffle;
    walk.table_block =
        larger(is_whole ? order->rows : order->window_rows / TABLE_BLOCKS_IN_WINDOW, 1);
    count = divide_up(order->rows, walk.table_block);
  }
  walk.shuffles = order->options.shuffle && !order_is_global(order);
  walk.shuffle = shuffle_of(epoch_key(order), count);
  return walk;
}

bool block_walk_next(struct block_walk *walk) {
  const struct order *order = walk->order;
  while (walk->place < walk->shuffle.count && walk->passed < walk->end) {
    walk->block = walk->shuffles ? shuffle_at(&walk->shuffle, walk->place) : walk->place;
    walk->place++;
    if (order->rows == UNKNOWN) return walk->rows = UNKNOWN, true;
    walk->rows = order->block_count
                     ? order->block_rows[walk->block]
                     : smaller(walk->table_block, order->rows - walk->block * walk->table_block);
    walk->passed += walk->rows;
    if (walk->rows && walk->passed > walk->begin) return true;
  }
  return false;
}
