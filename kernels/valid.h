/* Arrow's validity bitmaps for the columns of a matrix, from a mask and from NaNs. The host and the
 * GPU run this same code. */
#pragma once

#include "cell.h"

struct valid_task {
  const uint8_t *values, *mask; /* either may be NULL; the values' columns are dense */
  int64_t rows, value_pitch;    /* in elements, from one column to the next */
  int64_t mask_strides[2];
  uint8_t *output;
  int64_t pitch, items; /* the bytes of one bitmap, and of all */
  int32_t kind;
};

INLINE void valid_item(const struct valid_task *task, int64_t item) {
  const int64_t column = item / task->pitch, first = item % task->pitch * 8;
  uint32_t bits = 0, unused = 0;
  for (int64_t row = first; row < first + 8 && row < task->rows; row++) {
    bool valid =
        !task->mask || task->mask[row * task->mask_strides[0] + column * task->mask_strides[1]];
    if (task->values) {
      const uint64_t cell =
          unsigned_at(task->values, column * task->value_pitch + row, cell_size(task->kind));
      valid &= cell_convert(cell, task->kind, CELL_FLOAT64, &unused) << 1 <= 0x7ffULL << 53;
    }
    bits |= (uint32_t)valid << (row - first);
  }
  task->output[item] = (uint8_t)bits;
}
