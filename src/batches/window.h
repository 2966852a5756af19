/* The device work of an epoch: loading a window, and gathering batches from it. */
#pragma once

#include "batches/handle.h"

/* Where rows are encoded and shuffled, if their batches go to `target`. */
static inline colxchg_device window_device(colxchg_device target) {
  return target.type == COLXCHG_DEVICE_CUDA ? target : DEVICE_CPU;
}

/* It has no rows yet. NULL with the error described. */
struct window *window_new(const colxchg_batches *batches, colxchg_error *error);
/* Moves a table to the window's device, and encodes its matrices and tensors. The window's target
 * and origins are set. */
colxchg_status window_load(struct work *work, const colxchg_batches *batches, colxchg_column *table,
                           struct window *window);
/* Makes the encoder's results, or a table, of so many of the window's rows from place `first` of a
 * shuffle, or of their own order if that is NULL. They belong to the work. */
colxchg_status window_gather(struct work *work, const colxchg_batches *batches,
                             const struct window *window, const struct shuffle *shuffle,
                             int64_t first, int64_t rows, colxchg_column **out);
