/* The handle: a source, an encoder and the options, which every epoch shares. */
#pragma once

#include "batches/order.h"
#include "stream/stream.h"

/* Rows on the device that computes, encoded as far as that can be done before they are batched. */
struct window {
  reference_count references;
  int64_t rows;
  colxchg_device target; /* of its batches */
  struct vector origins; /* of struct origin, for errors */
  /* NULL, or what is still to be encoded: the inputs of lists, or without an encoder all columns.
   */
  colxchg_column *table;
  int64_t result_count;
  colxchg_column *results[]; /* NULL for those of lists */
};

/* Where some consecutive rows came from. */
struct origin {
  int64_t block; /* UNKNOWN in a table */
  int64_t first_row, rows;
};

struct colxchg_batches {
  reference_count references;
  colxchg_source source; /* its table has only the columns that are read */
  colxchg_encoder *encoder;
  struct lasting_options lasting;
  struct order order; /* its `window_rows` is 0 if there was no sample */
  uint64_t block_digest;
  struct window *_Atomic resident; /* set once */
  int64_t block_rows[];
};

/* The columns that the encoder reads. */
colxchg_status batches_project(struct work *work, const colxchg_batches *batches,
                               colxchg_column **table);
/* Refuses a number by its name. */
colxchg_status batches_check_range(const char *name, int64_t value, int64_t least, int64_t most,
                                   colxchg_error *error);
/* Accepts NULL. */
void window_release(struct window *window);
