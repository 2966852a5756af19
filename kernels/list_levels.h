/* Walking nested lists as if they were a tensor. */
#pragma once

#include "buffers.h"

/* One array on the way from the root to the values. */
struct list_level {
  const uint8_t *validity;
  const uint8_t *offsets, *sizes; /* NULL for a fixed-size list; only a list view has sizes */
  int64_t offset;
  int64_t extent; /* the entries in each of its rows */
  int64_t child_length;
  int32_t width, unused; /* of an offset */
};

/* Finds the slot in `levels[depth]` of the row-major `position` in the tensor that the levels
 * before it span; `inner` is the product of their extents. False if the slot or a list above it is
 * null. The lists above it must have been measured. */
INLINE bool list_find_slot(const struct list_level *levels, int32_t depth, int64_t inner,
                           int64_t position, int64_t *slot) {
  int64_t base = 0;
  for (int32_t at = 0;; at++) {
    const struct list_level *level = &levels[at];
    const int64_t index = inner > 1 ? position / inner : position;
    *slot = level->offset + base + index;
    if (!valid_at(level->validity, *slot)) return false;
    if (at == depth) return true;
    position -= index * inner;
    inner = at + 1 == depth ? 1 : inner / level->extent;
    base = level->offsets ? signed_at(level->offsets, *slot, level->width) : *slot * level->extent;
  }
}
