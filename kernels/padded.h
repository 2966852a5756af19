/* The steps between lists and padded rows. The host and the GPU run this same code, and each step
 * checks the offsets that it follows. */
#pragma once

#include "matrix.h"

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
  const uint8_t *validity, *offsets,
      *sizes;                   /* only list views have sizes; fixed-size lists have neither */
  const uint8_t *item_validity; /* NULL if the task's source has it */
  int64_t shift;                /* from a row of the column to its slot here */
  int64_t low; /* the offset at which the items start, if they are a slice of the child */
  int64_t item_first, item_count; /* their slot and their length */
};

/* The first row with each fault, or INT64_MAX; `loss` is row * LOSS_LIMIT + the LOSS_ bits. */
struct padded_report {
  int64_t longest, bad_row, long_row, loss;
};

/* Makes one tensor. A mask is one too, from a source of CELL_TRUE. */
struct padded_task {
  int32_t step, target, offset_width;
  bool on_left, keeps_end, truncates, refuses_nulls, heeds_item_validity;
  int64_t items, rows, width;
  int64_t list_size;        /* of a fixed-size list */
  int64_t lanes;            /* the cells of an item */
  const int32_t *places;    /* the slot of each from the item's; NULL if they are in order */
  int64_t entries;          /* of the lists in each item: 1, or all its cells for a flat tensor */
  struct padded_chunk only; /* if there is one chunk */
  struct matrix_source source;
  const struct padded_chunk *chunks; /* otherwise */
  const struct matrix_source *sources;
  const int64_t *ends; /* the row after each */
  int64_t chunk_count;
  uint8_t *padded, *values;
  uint8_t *byte_mask; /* if set, a GPU that pads also writes here whether each cell has an item */
  const uint8_t *mask;
  int64_t *offsets;
  struct padded_report *report;
};

/* The items of a row. */
struct padded_row {
  const struct matrix_source *source;
  const uint8_t *item_validity;
  int64_t item, first; /* the slots of the first item, and of its first cell */
  int64_t length;      /* in items */
};

/* The `kind` of a source that may be anything. */
enum { PADDED_ANY_KIND = -1 };

/* The cells of one vector. */
INLINE int32_t padded_vector_cells(int32_t size) { return size == 1 ? 8 : 16 / size; }

INLINE void padded_report_loss(const struct padded_task *task, int64_t row, uint32_t loss) {
  if (loss) atomic_lower(&task->report->loss, row * LOSS_LIMIT + loss);
}

/* A null or bad row is empty. Only the one visitor that `reports` notes its faults. */
INLINE struct padded_row padded_find(const struct padded_task *task, int64_t row, bool reports) {
  const int64_t index =
      task->chunks ? run_at((const uint8_t *)task->ends, task->chunk_count, 8, row) : 0;
  struct padded_chunk chunk = task->only;
  if (task->chunks) chunk = task->chunks[index];
  struct padded_row found = {task->sources ? task->sources + index : &task->source,
                             task->heeds_item_validity ? chunk.item_validity : NULL, 0, 0, 0};
  const int64_t slot = row + chunk.shift;
  if (!valid_at(chunk.validity, slot)) {
    if (reports && task->refuses_nulls) padded_report_loss(task, row, LOSS_NULL);
    return found;
  }
  uint64_t start = (uint64_t)(slot * task->list_size), length = (uint64_t)task->list_size;
  if (chunk.offsets) {
    const uint8_t *more = chunk.sizes ? chunk.sizes : chunk.offsets + task->offset_width;
    const bool narrow = task->offset_width == 4;
    const uint64_t next = narrow ? signed_at(more, slot, 4) : signed_at(more, slot, 8);
    start = narrow ? signed_at(chunk.offsets, slot, 4) : signed_at(chunk.offsets, slot, 8);
    length = chunk.sizes ? next : next - start;
  }
  const uint64_t count = (uint64_t)chunk.item_count, entries = (uint64_t)task->entries;
  start -= (uint64_t)chunk.low;
  if (length && (start > count || length > count - start || (entries > 1 && length % entries))) {
    if (reports) atomic_lower(&task->report->bad_row, row);
  } else if (length) {
    found.item = chunk.item_first + (int64_t)start;
    found.first = found.source->first + (int64_t)start * (entries > 1 ? 1 : task->lanes);
    found.length = (int64_t)(entries > 1 ? length / entries : length);
  }
  return found;
}

/* The same, cut to the width. `lead` is the padding before it, in cells. */
INLINE struct padded_row padded_fit(const struct padded_task *task, int64_t row, bool reports,
                                    int64_t *lead) {
  struct padded_row found = padded_find(task, row, reports);
  if (found.length > task->width) {
    const int64_t dropped = task->keeps_end ? found.length - task->width : 0;
    if (reports && !task->truncates) atomic_lower(&task->report->long_row, row);
    found.item += dropped;
    found.first += dropped * task->lanes;
    found.length = task->width;
  }
  *lead = task->on_left ? (task->width - found.length) * task->lanes : 0;
  return found;
}

/* The number in a slot of a source that has no dictionary, decimals or levels. */
FOLDED uint64_t padded_convert(const uint8_t *values, int64_t slot, bool is_aligned, int32_t kind,
                               int32_t target, uint32_t *loss) {
  const int32_t size = cell_size(kind);
  const uint64_t cell = kind == CELL_TRUE  ? 1
                        : kind == CELL_BIT ? bit_at(values, slot)
                        : !is_aligned      ? unsigned_at(values, slot, size)
                        : size == 8        ? ((const uint64_t *)values)[slot]
                        : size == 4        ? ((const uint32_t *)values)[slot]
                        : size == 2        ? ((const uint16_t *)values)[slot]
                                           : values[slot];
  return kind == target && kind != CELL_BOOL ? cell : cell_convert(cell, kind, target, loss);
}

/* Writes cell `index` of a row's items, or the fill if it has none there. */
FOLDED void padded_put(const struct padded_task *task, const struct padded_row *found, int64_t row,
                       int64_t index, int32_t kind, int32_t target, uint8_t *to) {
  const struct matrix_source *source = found->source;
  uint64_t cell = source->fill;
  if ((uint64_t)index < (uint64_t)(found->length * task->lanes)) {
    const int64_t item = task->lanes == 1 ? index : index / task->lanes,
                  lane = index - item * task->lanes,
                  slot = found->first + index + (task->places ? task->places[lane] - lane : 0);
    uint32_t loss = 0;
    if (!valid_at(found->item_validity, found->item + item))
      loss = task->refuses_nulls ? LOSS_NULL : 0;
    else if (kind == PADDED_ANY_KIND)
      cell = matrix_cell(source, slot, 0, target, &loss);
    else if (valid_at(source->validity, slot))
      cell = padded_convert(source->values, slot, false, kind, target, &loss);
    else
      loss = LOSS_NULL;
    padded_report_loss(task, row, loss & source->refused);
  }
  integer_store(to, cell_size(target), cell);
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

INLINE void padded_measure(const struct padded_task *task, int64_t item) {
  int64_t longest = 0;
  for (int64_t row = item * PADDED_GROUP; row < (item + 1) * PADDED_GROUP && row < task->rows;
       row++) {
    const int64_t length = padded_find(task, row, true).length;
    if (task->offsets) task->offsets[row] = length;
    if (length > longest) longest = length;
  }
  if (!task->offsets) atomic_raise(&task->report->longest, longest);
}
