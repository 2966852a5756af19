/* Maps: making each item of a new buffer from Arrow data or from bools. The host and the GPU run
 * this same code. Offsets and indices must have been checked by a scan. */
#pragma once

#include "cell.h"
#include "list_levels.h"
#include "shuffle.h"

enum map_kind {
  MAP_VALUES, /* an element beneath lists, or the fill; `values` is a bitmap if `width` is 0 */
  MAP_MASK,   /* whether such an element is valid */
  MAP_FALSE,  /* a zero byte */
  MAP_STRICT_BOOLS,  /* eight bytes of the output itself, each as 0 or 1 */
  MAP_PACK_BOOLS,    /* a byte of bits, set for the valid slots whose value is not 0 */
  MAP_PACK_SIGNS,    /* the same, for those whose value is not negative */
  MAP_INHERIT,       /* a byte of a child's bitmap, cleared where its parent is null */
  MAP_INDEX_VALID,   /* whether an index is valid, and the dictionary's value at it too */
  MAP_UNION_VALID,   /* for the rows of one type id, whether their value in that child is valid */
  MAP_RUN_VALID,     /* whether the value of a row's run is valid */
  MAP_STRING,        /* the `width` bytes of a string or a string view */
  MAP_SHUFFLED,      /* what the shuffle puts in place `base` + item, in `width` bytes */
  MAP_INTEGERS,      /* (value - base) / divisor, in `width` bytes; without values, item * step */
  MAP_NOT_ZERO,      /* a bool */
  MAP_WITHIN_LENGTH, /* whether an item's place in its row is less than that row's value */
  MAP_PERMUTED,      /* an int32 position, which the table gives within each row */
  MAP_FLOAT8,        /* these three widen to float32; this one by a table of doubles */
  MAP_FLOAT16,
  MAP_BFLOAT16
};

enum { MAP_BLOCK_ITEMS = 4096 };

struct map_task {
  int32_t kind, width;
  int64_t items;
  uint8_t *output;
  const uint8_t *validity, *values, *offsets;
  int64_t offset; /* the first slot of `validity` and `values` */
  int64_t end;    /* the slot after the last, for a map that makes bits */

  /* MAP_VALUES and MAP_MASK */
  const struct list_level *levels;
  const uint8_t *fill;
  int64_t row_size;      /* the product of the levels' extents */
  int64_t first_element; /* of the tensor, which becomes item 0 */
  int32_t depth;
  int32_t word; /* the widest access that suits an element's size and address */

  /* MAP_INHERIT */
  const uint8_t *parent_validity;
  int64_t parent_offset;
  int32_t slots_per_row; /* of the child, in each row of the parent */

  /* MAP_INDEX_VALID, MAP_UNION_VALID and MAP_RUN_VALID */
  int32_t type_id;
  int64_t run_count;
  const uint8_t *branch_valid; /* a bool for each value of the dictionary or the child */

  /* MAP_STRING */
  const uint8_t *const *data_buffers;
  int64_t data_buffer_count;
  int32_t offset_width; /* VIEW_SIZE for views; for the kinds that read numbers, their width */

  /* MAP_INTEGERS and after */
  int32_t is_signed;
  int64_t base, divisor, step;
  const void *table;
  int64_t table_size;

  struct shuffle shuffle;
};

INLINE void map_value(const struct map_task *task, int64_t item) {
  int64_t slot = 0;
  const bool valid =
      list_find_slot(task->levels, task->depth, task->row_size, task->first_element + item, &slot);
  if (task->kind == MAP_MASK) {
    task->output[item] = valid;
  } else if (task->width == 0) {
    task->output[item] = valid ? bit_at(task->values, slot) : *task->fill;
  } else {
    const uint8_t *from = valid ? task->values + slot * task->width : task->fill;
    for (int32_t at = 0; at < task->width; at += task->word)
      integer_store(task->output + item * task->width + at, task->word,
                    unsigned_at(from + at, 0, task->word));
  }
}

INLINE uint8_t map_inherit(const struct map_task *task, int64_t item) {
  uint32_t bits = 0;
  for (int32_t bit = 0; bit < 8; bit++) {
    const int64_t slot = 8 * item + bit, index = slot - task->offset;
    if (index >= 0 && slot < task->end && valid_at(task->validity, slot) &&
        bit_at(task->parent_validity,
               task->parent_offset +
                   (task->slots_per_row == 1 ? index : index / task->slots_per_row)))
      bits |= 1U << bit;
  }
  return (uint8_t)bits;
}

/* `values` starts at the slot `offset`, and holds bytes unless `offset_width` is set. */
INLINE uint8_t map_pack(const struct map_task *task, int64_t item) {
  const int64_t first = 8 * item, begin = first < task->offset ? task->offset : first,
                end = first + 8 < task->end ? first + 8 : task->end;
  const int32_t width = task->offset_width;
  uint32_t bits = 0;
  if (task->kind == MAP_PACK_BOOLS && width <= 1)
    for (int64_t slot = begin; slot < end; slot++)
      bits |= (uint32_t)(task->values[slot - task->offset] != 0) << (slot - first);
  else
    for (int64_t slot = begin; slot < end; slot++) {
      const int64_t value = signed_at(task->values, slot - task->offset, width);
      bits |= (uint32_t)(task->kind == MAP_PACK_SIGNS ? value >= 0 : value != 0) << (slot - first);
    }
  return (uint8_t)(task->validity && begin < end ? bits & task->validity[item] : bits);
}

INLINE void map_string(const struct map_task *task, int64_t item) {
  const uint8_t *const *buffers = task->data_buffers;
  const uint8_t *from = NULL;
  if (!valid_at(task->validity, item))
    from = NULL;
  else if (task->offset_width != VIEW_SIZE)
    from = buffers[0] + signed_at(task->offsets, item, task->offset_width);
  else if (task->width <= VIEW_INLINE)
    from = task->offsets + (item + 1) * VIEW_SIZE - VIEW_INLINE;
  else
    from = buffers[view_word(task->offsets, item, VIEW_BUFFER)] +
           view_word(task->offsets, item, VIEW_OFFSET);
  for (int32_t at = 0; at < task->width; at++)
    task->output[item * task->width + at] = from ? from[at] : 0;
}

INLINE void map_number(const struct map_task *task, int64_t item) {
  const int64_t index = task->kind == MAP_WITHIN_LENGTH ? item / task->row_size : item;
  const int64_t value = task->values
                            ? integer_at(task->values, index, task->offset_width, task->is_signed)
                            : item * task->step;
  const uint64_t rebased = (uint64_t)value - (uint64_t)task->base;
  if (task->kind == MAP_INTEGERS)
    integer_store(task->output + item * task->width, task->width,
                  task->divisor == 1 ? rebased : rebased / (uint64_t)task->divisor);
  else if (task->kind == MAP_NOT_ZERO)
    task->output[item] = value != 0;
  else if (task->kind == MAP_WITHIN_LENGTH)
    task->output[item] = item - index * task->row_size < value;
  else if (task->kind == MAP_PERMUTED)
    ((int32_t *)task->output)[item] = (int32_t)(item - item % task->row_size) +
                                      ((const int32_t *)task->table)[item % task->row_size];
  else if (task->kind == MAP_BFLOAT16)
    ((uint32_t *)task->output)[item] = (uint32_t)value << 16;
  else
    ((float *)task->output)[item] = task->kind == MAP_FLOAT16
                                        ? half_widen((uint32_t)value & 0xffff, true)
                                        : (float)((const double *)task->table)[value & 0xff];
}

INLINE void map_item(const struct map_task *task, int64_t item) {
  const int64_t slot = task->offset + item;
  if (task->kind == MAP_VALUES || task->kind == MAP_MASK) {
    map_value(task, item);
  } else if (task->kind == MAP_FALSE) {
    task->output[item] = 0;
  } else if (task->kind == MAP_STRICT_BOOLS) {
    const uint64_t low = 0x7f7f7f7f7f7f7f7fULL, bytes = ((uint64_t *)task->output)[item];
    ((uint64_t *)task->output)[item] = ((((bytes & low) + low) | bytes) & ~low) >> 7;
  } else if (task->kind == MAP_PACK_BOOLS || task->kind == MAP_PACK_SIGNS) {
    task->output[item] = map_pack(task, item);
  } else if (task->kind == MAP_INHERIT) {
    task->output[item] = map_inherit(task, item);
  } else if (task->kind == MAP_INDEX_VALID) {
    task->output[item] = valid_at(task->validity, slot) &&
                         task->branch_valid[unsigned_at(task->values, slot, task->width)];
  } else if (task->kind == MAP_UNION_VALID) {
    if (task->values[slot] == task->type_id)
      task->output[item] =
          task->branch_valid[task->offsets ? signed_at(task->offsets, slot, 4) : item];
  } else if (task->kind == MAP_STRING) {
    map_string(task, item);
  } else if (task->kind == MAP_SHUFFLED) {
    integer_store(task->output + item * task->width, task->width,
                  (uint64_t)shuffle_at(&task->shuffle, task->base + item));
  } else if (task->kind >= MAP_INTEGERS) {
    map_number(task, item);
  } else {
    task->output[item] =
        task->branch_valid[run_at(task->values, task->run_count, task->width, slot)];
  }
}

/* One of `lanes` threads does its share of a block. */
INLINE void map_block(const struct map_task *task, int64_t block, int32_t lane, int32_t lanes) {
  const int64_t begin = block * MAP_BLOCK_ITEMS,
                end = task->items - begin < MAP_BLOCK_ITEMS ? task->items : begin + MAP_BLOCK_ITEMS;
  for (int64_t item = begin + lane; item < end; item += lanes) map_item(task, item);
}
