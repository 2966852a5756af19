/* The run-time description of a table's columns, and the one plain way to make a matrix's cell from
 * it, which every faster loop must equal. */
#pragma once

#include "decimal.h"
#include "list_levels.h"

/* A block of the kernel makes this many rows of this many bytes. Longer runs suit the memory, and a
 * smaller tile lets more blocks share a multiprocessor. */
enum { MATRIX_TILE_ROWS = 256, MATRIX_TILE_BYTES = 128 };

/* What a value of a dictionary becomes. */
struct matrix_entry {
  uint64_t cell;
  uint64_t loss;
};

/* One chunk of one field. Row r of lane l is slot `first + r * step + l`. With `levels`, that is
 * its position among lists that have gaps, and they give the slot. */
struct __attribute__((aligned(16))) matrix_source {
  const uint8_t *values, *validity;
  int64_t first;
  int32_t step;
  uint8_t kind, width;
  uint8_t refused; /* the LOSS_ bits that are errors */
  bool is_plain;   /* aligned numbers or bits, without `levels` */
  uint64_t fill;
  uint64_t
      infinity; /* a float of greater magnitude is NaN, and counts as null; or NO_NAN_IS_NULL */
  const struct matrix_entry *entries; /* if set, the values index these */
  int64_t entry_count;
  const struct list_level *levels;
  int32_t depth;
  struct decimal_type decimal;
};

#define NO_NAN_IS_NULL (~0ULL)

FOLDED bool matrix_is_nan(const struct matrix_source *source, uint64_t cell, int32_t width) {
  return width == 8
             ? cell << 1 >> 1 > source->infinity
             : ((uint32_t)cell & (width == 4 ? 0x7fffffffU : 0x7fffU)) > (uint32_t)source->infinity;
}

struct matrix_column {
  int32_t field, lane;
};

/* Makes the rows from `begin` up to `end`, the first of which goes to `output`. */
struct matrix_task {
  const struct matrix_source *sources; /* by chunk, then by field */
  const struct matrix_column *columns;
  const int64_t *starts; /* each chunk's first row, and the end of the last */
  int64_t *fault;        /* the least of (row * column_count + column) * LOSS_LIMIT + loss */
  int64_t chunk_count;
  int32_t field_count, column_count;
  int64_t begin, end;
  uint8_t *output;
  int64_t row_stride, column_stride; /* in bytes */
  int32_t target;
  bool by_rows; /* a row's cells lie closer together than a column's */
};

/* The bytes from one column of a tile to the next, which put a row's cells in different banks. */
INLINE int32_t matrix_tile_pitch(int32_t size) {
  return MATRIX_TILE_ROWS * size + (size < 4 ? 4 : size);
}

INLINE int64_t matrix_chunk_of(const struct matrix_task *task, int64_t row) {
  return task->chunk_count == 1
             ? 0
             : run_at((const uint8_t *)(task->starts + 1), task->chunk_count, 8, row);
}

FOLDED uint64_t matrix_look_up(const struct matrix_entry *entries, int64_t count, uint64_t index,
                               uint32_t *loss) {
  if (index >= (uint64_t)count) {
    *loss |= LOSS_INDEX;
    return 0;
  }
  *loss |= (uint32_t)entries[index].loss;
  return entries[index].cell;
}

FOLDED uint64_t matrix_cell(const struct matrix_source *source, int64_t slot, int32_t target,
                            uint32_t *loss) {
  if (source->kind == CELL_NULL ||
      (source->levels ? !list_find_slot(source->levels, source->depth, source->step, slot, &slot)
                      : !valid_at(source->validity, slot)) ||
      (source->infinity != NO_NAN_IS_NULL &&
       matrix_is_nan(source, unsigned_at(source->values, slot, source->width), source->width))) {
    *loss |= LOSS_NULL;
    return source->fill;
  }
  if (source->kind == CELL_DECIMAL)
    return cell_of_decimal(source->values + slot * source->width, source->width, &source->decimal,
                           target, loss);
  const uint64_t cell = source->kind == CELL_TRUE ? 1
                        : source->kind == CELL_BIT
                            ? bit_at(source->values, slot)
                            : unsigned_at(source->values, slot, source->width);
  return source->entries ? matrix_look_up(source->entries, source->entry_count, cell, loss)
                         : cell_convert(cell, source->kind, target, loss);
}

/* Makes every `lanes`-th of `count` cells of a column, from `row` on, and reports the first fault.
 */
FOLDED void matrix_make_cells(const struct matrix_task *task, const struct matrix_source *source,
                              int64_t slot, int64_t row, int32_t column, int32_t count,
                              int32_t lanes, int32_t target, uint8_t *to) {
  bool reported = false;
  ROLLED
  for (int64_t i = 0; i < count; i += lanes) {
    uint32_t loss = 0;
    integer_store(to + i * cell_size(target), cell_size(target),
                  matrix_cell(source, slot + i * source->step, target, &loss));
    loss &= source->refused;
    if (!loss || reported) continue;
    atomic_lower(task->fault, ((row + i) * task->column_count + column) * LOSS_LIMIT + loss);
    reported = true;
  }
}
