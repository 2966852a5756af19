/* What the conversions between lists and padded rows share. */
#pragma once

#include "column/column.h"
#include "kernels/padded.h"

struct padding {
  struct work *work;
  colxchg_device device;
  colxchg_dtype dtype;
  colxchg_column *lists;
  struct path path;
  struct padded_task task;
  struct padded_report report;
  int64_t block_items;
};

/* `count` rows or pieces, each of which moves about `bytes`. */
colxchg_status padding_run_step(struct padding *padding, int32_t step, int64_t count,
                                int64_t bytes);
colxchg_status padding_set_dtype(struct padding *padding, colxchg_dtype dtype, int64_t size);
/* A vector of `rows`, or, with a width that is not negative, a matrix. */
colxchg_status padding_allocate(const struct padding *padding, colxchg_dtype dtype, int64_t rows,
                                int64_t width, colxchg_column **out);
/* Runs a step that counts, and turns its counts into a new tensor of `count` + 1 offsets, which the
 * task then uses. Blocks to learn the last. */
colxchg_status padding_count_offsets(struct padding *padding, int32_t step, int64_t count,
                                     int64_t *out_total, colxchg_column **out);
