/* Maps: making each item of a new buffer from Arrow data or from bools. The host and the GPU run
 * this same code. Offsets and indices must have been checked by a scan. */
#pragma once

#include "nest.h"

enum map_kind {
  MAP_VALUES,      /* an element of a nest, or the fill; `values` is a bitmap if `width` is 0 */
  MAP_MASK,        /* whether an element of a nest is valid */
  MAP_FALSE,       /* a zero byte */
  MAP_PACK_BOOLS,  /* a byte of bits, from eight of the `limit` bytes of `values` */
  MAP_INHERIT,     /* a byte of a child's bitmap, cleared where its parent is null */
  MAP_INDEX_VALID, /* whether an index is valid, and `more` is true at it */
  MAP_UNION_VALID, /* for rows of type id `first`, `more` at their place in that child */
  MAP_RUN_VALID,   /* `more` at a row's run */
  MAP_STRING /* a string of `width` bytes, by `offsets` of `first` bytes, from the buffers in `more`
              */
};

enum { MAP_BLOCK_ITEMS = 4096 };

struct map_task {
  int32_t kind, width;
  int64_t items;
  uint8_t *output;
  const uint8_t *validity, *values, *more, *offsets;
  int64_t offset; /* the first slot of `validity` and `values` */
  int64_t first, limit;
  /* For a nest: `limit` is the product of its extents, and `more` the fill. */
  const struct nest_level *levels;
  int32_t depth;
  int32_t word; /* the widest access that suits an element's size and address */
};

INLINE void map_value(const struct map_task *task, int64_t item) {
  int64_t slot = 0;
  const bool valid = nest_find(task->levels, task->depth, task->limit, item, &slot);
  if (task->kind == MAP_MASK) {
    task->output[item] = valid;
  } else if (task->width == 0) {
    task->output[item] = valid ? bit_at(task->values, slot) : *task->more;
  } else {
    const uint8_t *from = valid ? task->values + slot * task->width : task->more;
    for (int32_t at = 0; at < task->width; at += task->word)
      integer_store(task->output + item * task->width + at, task->word,
                    unsigned_at(from + at, 0, task->word));
  }
}

/* The child's slots from `offset` up to `limit` belong to the parent's from `first`, `width` to
 * each. */
INLINE uint8_t map_inherit(const struct map_task *task, int64_t item) {
  uint32_t bits = 0;
  for (int32_t bit = 0; bit < 8; bit++) {
    const int64_t slot = 8 * item + bit, index = slot - task->offset;
    if (index >= 0 && slot < task->limit && valid_at(task->validity, slot) &&
        bit_at(task->more, task->first + (task->width == 1 ? index : index / task->width)))
      bits |= 1U << bit;
  }
  return (uint8_t)bits;
}

INLINE void map_string(const struct map_task *task, int64_t item) {
  const uint8_t *const *buffers = (const uint8_t *const *)task->more;
  const uint8_t *from = NULL;
  if (!valid_at(task->validity, item))
    from = NULL;
  else if (task->first != VIEW_SIZE)
    from = buffers[0] + signed_at(task->offsets, item, (int32_t)task->first);
  else if (task->width <= VIEW_INLINE)
    from = task->offsets + (item + 1) * VIEW_SIZE - VIEW_INLINE;
  else
    from = buffers[view_word(task->offsets, item, VIEW_BUFFER)] +
           view_word(task->offsets, item, VIEW_OFFSET);
  for (int32_t at = 0; at < task->width; at++)
    task->output[item * task->width + at] = from ? from[at] : 0;
}

INLINE void map_item(const struct map_task *task, int64_t item) {
  const int64_t slot = task->offset + item;
  if (task->kind == MAP_VALUES || task->kind == MAP_MASK) {
    map_value(task, item);
  } else if (task->kind == MAP_FALSE) {
    task->output[item] = 0;
  } else if (task->kind == MAP_PACK_BOOLS) {
    uint32_t bits = 0;
    for (int32_t bit = 0; bit < 8 && 8 * item + bit < task->limit; bit++)
      bits |= (uint32_t)(task->values[8 * item + bit] != 0) << bit;
    task->output[item] = (uint8_t)bits;
  } else if (task->kind == MAP_INHERIT) {
    task->output[item] = map_inherit(task, item);
  } else if (task->kind == MAP_INDEX_VALID) {
    task->output[item] =
        valid_at(task->validity, slot) && task->more[unsigned_at(task->values, slot, task->width)];
  } else if (task->kind == MAP_UNION_VALID) {
    if (task->values[slot] == task->first)
      task->output[item] = task->more[task->offsets ? signed_at(task->offsets, slot, 4) : item];
  } else if (task->kind == MAP_STRING) {
    map_string(task, item);
  } else {
    task->output[item] = task->more[run_at(task->values, task->limit, task->width, slot)];
  }
}

/* One of `lanes` threads does its share of a block. */
INLINE void map_block(const struct map_task *task, int64_t block, int32_t lane, int32_t lanes) {
  const int64_t begin = block * MAP_BLOCK_ITEMS,
                end = task->items - begin < MAP_BLOCK_ITEMS ? task->items : begin + MAP_BLOCK_ITEMS;
  for (int64_t item = begin + lane; item < end; item += lanes) map_item(task, item);
}
