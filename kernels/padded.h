/* The steps between lists and padded rows. The host and the GPU run this same code, and each step
 * checks the offsets that it follows. */
#pragma once

#include "buffers.h"

enum padded_step {
  PADDED_MEASURE, /* an item is a group of rows: writes lengths to `offsets`, or notes the longest
                   */
  PADDED_PAD,     /* the GPU's item is a vector of the output, and the host's a row */
  PADDED_GATHER,  /* an item is a row: copies it to its place in `offsets` */
  PADDED_COUNT,   /* an item is a piece of a padded row: counts its mask into `offsets` */
  PADDED_COMPACT  /* the same: copies what the mask keeps to its place in `offsets` */
};

enum {
  PADDED_GROUP = 16, /* rows; each group makes one atomic operation on the same word */
  PADDED_PIECE = 64, /* cells; longer pieces need fewer counts, and give a GPU fewer threads */
  PADDED_LANES = 32, /* the GPU's threads that gather one row */
  PADDED_VECTORS = 4 /* for each thread, which spreads the cost of finding its place */
};

struct padded_chunk {
  const uint8_t *validity, *offsets, *sizes; /* only list views have sizes */
  const uint8_t *item_validity, *items;
  int64_t shift;                  /* from a row of the column to its slot here */
  int64_t item_first, item_count; /* the child's offset and length */
};

/* The first row with each fault, or INT64_MAX. */
struct padded_report {
  int64_t longest, bad_row, long_row, null_row;
};

struct padded_task {
  int32_t step, size, offset_width;
  bool holds_bits, on_left, keeps_end, truncates, refuses_nulls;
  int64_t items, rows, width;
  uint64_t fill;
  struct padded_chunk only;          /* if there is one chunk */
  const struct padded_chunk *chunks; /* otherwise */
  const int64_t *ends;               /* the row after each */
  int64_t chunk_count;
  uint8_t *padded, *mask, *values;
  int64_t *offsets;
  struct padded_report *report;
};

/* The items of a row, as slots of their buffers. */
struct padded_row {
  const uint8_t *validity, *items;
  int64_t first, length;
};

/* The cells of one vector. */
INLINE int32_t padded_vector_cells(int32_t size) { return size == 1 ? 8 : 16 / size; }

/* A null or bad row is empty. Only the one visitor that `reports` notes its faults. */
INLINE struct padded_row padded_find(const struct padded_task *task, int64_t row, bool reports) {
  struct padded_chunk chunk = task->only;
  if (task->chunks)
    chunk = task->chunks[run_at((const uint8_t *)task->ends, task->chunk_count, 8, row)];
  struct padded_row found = {chunk.item_validity, chunk.items, 0, 0};
  const int64_t slot = row + chunk.shift;
  if (!valid_at(chunk.validity, slot)) {
    if (reports && task->refuses_nulls) atomic_lower(&task->report->null_row, row);
    return found;
  }
  const uint8_t *more = chunk.sizes ? chunk.sizes : chunk.offsets + task->offset_width;
  const bool narrow = task->offset_width == 4;
  const uint64_t start =
                     narrow ? signed_at(chunk.offsets, slot, 4) : signed_at(chunk.offsets, slot, 8),
                 next = narrow ? signed_at(more, slot, 4) : signed_at(more, slot, 8),
                 length = chunk.sizes ? next : next - start, count = (uint64_t)chunk.item_count;
  if (length && (start > count || length > count - start)) {
    if (reports) atomic_lower(&task->report->bad_row, row);
  } else if (length) {
    found.first = chunk.item_first + (int64_t)start;
    found.length = (int64_t)length;
  }
  return found;
}

/* The same, cut to the width. `lead` is the padding before it. */
INLINE struct padded_row padded_fit(const struct padded_task *task, int64_t row, bool reports,
                                    int64_t *lead) {
  struct padded_row found = padded_find(task, row, reports);
  if (found.length > task->width) {
    if (reports && !task->truncates) atomic_lower(&task->report->long_row, row);
    if (task->keeps_end) found.first += found.length - task->width;
    found.length = task->width;
  }
  *lead = task->on_left ? task->width - found.length : 0;
  return found;
}

/* Writes item `index` of a row, or the fill if it has none there. Returns whether it has. */
INLINE bool padded_put(const struct padded_task *task, const struct padded_row *row, int64_t index,
                       int32_t size, uint8_t *to) {
  const int64_t slot = row->first + index;
  const bool valid = (uint64_t)index < (uint64_t)row->length && valid_at(row->validity, slot);
  integer_store(to, size,
                !valid             ? task->fill
                : task->holds_bits ? bit_at(row->items, slot)
                                   : unsigned_at(row->items, slot, size));
  return valid;
}

INLINE void padded_piece(const struct padded_task *task, int64_t item, int32_t size) {
  const int64_t pieces = (task->width + PADDED_PIECE - 1) / PADDED_PIECE,
                left = item % pieces * PADDED_PIECE, first = item / pieces * task->width + left,
                end = first + (task->width - left < PADDED_PIECE ? task->width - left
                                                                 : (int64_t)PADDED_PIECE);
  int64_t place = task->step == PADDED_COUNT ? 0 : task->offsets[item];
  for (int64_t cell = first; cell < end; cell++) {
    if (task->step == PADDED_COMPACT && task->mask[cell])
      integer_store(task->values + place * size, size, unsigned_at(task->padded, cell, size));
    place += task->mask[cell] != 0;
  }
  if (task->step == PADDED_COUNT) task->offsets[item] = place;
}

/* Any step but PADDED_PAD. A row is gathered by `lanes` threads. */
INLINE void padded_item(const struct padded_task *task, int64_t item, int32_t lane, int32_t lanes,
                        int32_t size) {
  if (task->step == PADDED_MEASURE) {
    int64_t longest = 0;
    for (int64_t row = item * PADDED_GROUP; row < (item + 1) * PADDED_GROUP && row < task->rows;
         row++) {
      const int64_t length = padded_find(task, row, true).length;
      if (task->offsets) task->offsets[row] = length;
      if (length > longest) longest = length;
    }
    if (!task->offsets) atomic_raise(&task->report->longest, longest);
  } else if (task->step == PADDED_GATHER) {
    const int64_t row = item;
    const struct padded_row found = padded_find(task, row, false);
    uint8_t *to = task->values + task->offsets[row] * size;
    for (int64_t i = lane; i < found.length; i += lanes)
      if (!padded_put(task, &found, i, size, to + i * size) && task->refuses_nulls)
        atomic_lower(&task->report->null_row, row);
  } else {
    padded_piece(task, item, size);
  }
}
