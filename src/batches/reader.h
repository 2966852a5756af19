/* Reads a rank's rows in an epoch's order of blocks. Each lane is a thread, and they take the
 * blocks in turn. */
#pragma once

#include "batches/handle.h"
#include "stream/ahead.h"

/* Some rows of one block. */
struct rows {
  colxchg_column *table;
  struct origin origin;
};

struct reader {
  const colxchg_batches *batches;
  struct block_walk walk;
  int64_t position; /* the epoch's rows before the next */
  int64_t blocks;   /* that were begun */
  bool in_block;
  struct type *type;   /* of the first rows */
  struct vector ready; /* of struct rows: read, and not yet taken */
  int64_t ready_rows;
  int32_t lane_count;
  struct lane *lanes;
};

/* Even after a failure, the reader must be closed. */
colxchg_status reader_start(struct reader *reader, const colxchg_batches *batches,
                            struct block_walk walk, struct crew *crew, colxchg_error *error);
/* Reads until so many rows are ready, or to the end. */
colxchg_status reader_fill(struct reader *reader, int64_t rows, colxchg_error *error);
/* Up to so many of the ready rows, of which there is at least one, as the chunks of one column. */
colxchg_status reader_peek(struct work *work, const struct reader *reader, int64_t rows,
                           colxchg_column **out);
/* The same, but they are no longer ready, and their origins are appended to a vector. */
colxchg_status reader_take(struct work *work, struct reader *reader, int64_t rows,
                           struct vector *origins, colxchg_column **out);
/* Once its crew has stopped. */
void reader_close(struct reader *reader);
