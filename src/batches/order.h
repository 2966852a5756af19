/* Which rows make each batch of an epoch. It is pure arithmetic, which saved states depend on. */
#pragma once

#include "core/error.h"
#include "kernels/shuffle.h"

enum { UNKNOWN = -1 };

struct order {
  colxchg_batch_options options;
  int64_t rows;  /* of the source, or UNKNOWN; then so are the next two */
  int64_t share; /* this rank's rows */
  int64_t steps;
  int64_t share_start; /* among the epoch's rows */
  int64_t block_count; /* 0 for a table */
  const int64_t *block_rows;

  /* Of one epoch. */
  int64_t epoch, window_rows;
};

/* Sets the share and the steps, or refuses options under which ranks cannot take equal steps. */
colxchg_status order_divide(struct order *order, colxchg_error *error);
/* Where a batch starts in the rank's share. */
int64_t order_boundary(const struct order *order, int64_t batch);

/* Some of the rank's batches, and their rows in its share. */
struct span {
  int64_t first_batch, batches, first_row, rows;
};

/* The window that holds a batch. A source of unknown length may end within it. */
struct span order_window(const struct order *order, int64_t batch);
/* Whether every rank holds all rows, and takes its share of one permutation of them. */
static inline bool order_is_global(const struct order *order) {
  return order->options.shuffle && order->window_rows == COLXCHG_RESIDENT;
}
struct shuffle order_of_window(const struct order *order, int64_t first_batch, int64_t rows);

/* Walks the blocks that hold a range of the epoch's rows. Blocks of no rows are passed. */
struct block_walk {
  const struct order *order;
  int64_t begin, end;
  int64_t place, passed; /* the blocks and the rows that lie behind */
  int64_t table_block;   /* the rows in each block of a table */
  bool shuffles;
  struct shuffle shuffle;

  int64_t block, rows; /* the current one; its rows may be UNKNOWN */
};

/* From the window that holds `batch` to the end of the rank's share. */
struct block_walk order_walk(const struct order *order, int64_t batch);
/* False at the end. */
bool block_walk_next(struct block_walk *walk);
