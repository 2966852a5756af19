/* Runs a step between lists and padded rows. It makes cells of WORD bytes and of the kind VARIANT,
 * from a source of the kind VECTOR - 1, which with RANK may be an encoder's. */
#include "padded.h"

enum { CELLS = WORD == 1 ? 8 : 16 / WORD, KIND = VECTOR - 1, TARGET = VARIANT };

#if WORD == 1
typedef uint8_t cell_bits;
#elif WORD == 2
typedef uint16_t cell_bits;
#elif WORD == 4
typedef uint32_t cell_bits;
#else
typedef uint64_t cell_bits;
#endif

typedef struct __attribute__((aligned(CELLS * WORD))) vector {
  cell_bits cells[CELLS];
} vector;

/* A vector that crosses rows, or whose items need more than a load and a conversion. */
INLINE void pad_cells(const struct padded_task *task, int64_t first, int64_t row, int64_t place) {
  ROLLED
  for (int64_t cell = first; cell < first + CELLS && row < task->rows; cell++) {
    int64_t lead = 0;
    const struct padded_row found = padded_fit(task, row, place == 0, &lead);
    padded_put(task, &found, row, place - lead, KIND, TARGET, task->padded + cell * WORD);
    if (task->byte_mask) task->byte_mask[cell] = (uint64_t)(place - lead) < (uint64_t)found.length;
    if (++place < task->width * task->lanes) continue;
    place = 0;
    row++;
  }
}

/* The output is cut into aligned vectors with no regard to its rows. A thread loads all of its
 * vectors before it stores any, and finds a row once for as many as lie in it. */
INLINE void pad_vectors(const struct padded_task *task) {
  enum { WARP = 32, STRIDE = WARP * CELLS };
  const int64_t warp = (int64_t)blockIdx.x * (BLOCK_THREADS / WARP) + threadIdx.x / WARP,
                first = warp * PADDED_VECTORS * STRIDE + threadIdx.x % WARP * CELLS,
                row_cells = task->width * task->lanes;
  vector values[PADDED_VECTORS];
  uint64_t masks[PADDED_VECTORS];
  uint32_t made = 0, slow = 0;
  const uint8_t *from = NULL;
  int64_t row = 0, place = first, known = -1, lead = 0, slot = 0, cells = 0;
  bool is_quick = false;
  UNROLL
  for (int32_t v = 0; v < PADDED_VECTORS; v++, place += STRIDE) {
    if (place >= row_cells) {
      const int64_t passed =
          /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a width of 0 launches nothing */
          place >> 32 ? place / row_cells : (uint32_t)place / (uint32_t)row_cells;
      row += passed;
      place -= passed * row_cells;
    }
    if (row >= task->rows) continue;
    if (row != known) {
      const struct padded_row found = padded_fit(task, known = row, place == 0, &lead);
      is_quick = KIND != (int)PADDED_ANY_KIND && found.source->is_plain &&
                 !found.source->validity && !found.item_validity && !task->places;
      from = found.source->values;
      slot = found.first - lead;
      cells = found.length * task->lanes;
    }
    slow |= 1U << v;
    if (place + CELLS > row_cells || !is_quick) continue;
    uint32_t loss = 0;
    masks[v] = 0;
    UNROLL
    for (int32_t i = 0; i < CELLS; i++) {
      const bool inside = (uint64_t)(place - lead + i) < (uint64_t)cells;
      values[v].cells[i] =
          inside ? (cell_bits)padded_convert(from, slot + place + i, true, KIND, TARGET, &loss)
                 : (cell_bits)task->source.fill;
      masks[v] |= (uint64_t)inside << 8 * i;
    }
    made |= (uint32_t) !(loss & task->source.refused) << v;
  }
  UNROLL
  for (int32_t v = 0; v < PADDED_VECTORS; v++)
    if (made >> v & 1) {
      *(vector *)(task->padded + (first + v * STRIDE) * WORD) = values[v];
      if (task->byte_mask) integer_store(task->byte_mask + first + v * STRIDE, CELLS, masks[v]);
    }
  ROLLED
  for (int64_t cell = first, left = slow & ~made; left; cell += STRIDE, left >>= 1)
    if (left & 1) pad_cells(task, cell, cell / row_cells, cell % row_cells);
}

INLINE void gather_row(const struct padded_task *task, int64_t row, int32_t lane) {
  const struct padded_row found = padded_find(task, row, false);
  uint8_t *to = task->values + task->offsets[row] * task->lanes * WORD;
  for (int64_t i = lane; i < found.length * task->lanes; i += PADDED_LANES)
    padded_put(task, &found, row, i, KIND, TARGET, to + i * WORD);
}

/* Enough to hide the wait for offsets before the wait for items. */
enum { RESIDENT_BLOCKS = 4 };

CROWDED_KERNEL(RESIDENT_BLOCKS) colxchg_padded(PARAMETER struct padded_task task) {
  const int64_t thread = (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x,
                item = task.step == PADDED_GATHER ? thread / PADDED_LANES : thread;
  if (task.step == PADDED_PAD)
    pad_vectors(&task);
  else if (item >= task.items)
    return;
  else if (task.step == PADDED_GATHER)
    gather_row(&task, item, (int32_t)(thread % PADDED_LANES));
  else if (task.step == PADDED_MEASURE)
    padded_measure(&task, item);
  else
    padded_piece(&task, item, WORD);
}
