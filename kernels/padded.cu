/* Runs a step between lists and padded rows, on items of WORD bytes. */
#include "padded.h"

enum { CELLS = WORD == 1 ? 8 : 16 / WORD };

#if WORD == 1
typedef uint8_t word;
#elif WORD == 2
typedef uint16_t word;
#elif WORD == 4
typedef uint32_t word;
#else
typedef uint64_t word;
#endif

typedef struct __attribute__((aligned(CELLS * WORD))) vector {
  word cells[CELLS];
} vector;

/* A vector that crosses rows, or whose items need more than a load. */
INLINE void pad_cells(const struct padded_task *task, int64_t first, int64_t row, int64_t place) {
  ROLLED
  for (int64_t cell = first; cell < first + CELLS && row < task->rows; cell++) {
    int64_t lead = 0;
    const struct padded_row found = padded_fit(task, row, place == 0, &lead);
    task->mask[cell] = padded_put(task, &found, place - lead, WORD, task->padded + cell * WORD);
    if (++place < task->width) continue;
    place = 0;
    row++;
  }
}

/* The output is cut into aligned vectors with no regard to its rows. A thread loads all of its
 * vectors before it stores any, and finds a row once for as many as lie in it. */
INLINE void pad_vectors(const struct padded_task *task) {
  enum { WARP = 32, STRIDE = WARP * CELLS };
  const int64_t warp = (int64_t)blockIdx.x * (BLOCK_THREADS / WARP) + threadIdx.x / WARP,
                first = warp * PADDED_VECTORS * STRIDE + threadIdx.x % WARP * CELLS;
  vector values[PADDED_VECTORS];
  uint64_t masks[PADDED_VECTORS];
  uint32_t made = 0;
  struct padded_row found = {NULL, NULL, 0, 0};
  int64_t row = 0, place = first, known = -1, lead = 0;
  UNROLL
  for (int32_t v = 0; v < PADDED_VECTORS; v++, place += STRIDE) {
    if (place >= task->width) {
      const int64_t passed =
          /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a width of 0 launches nothing */
          place >> 32 ? place / task->width : (uint32_t)place / (uint32_t)task->width;
      row += passed;
      place -= passed * task->width;
    }
    if (row >= task->rows) continue;
    if (row != known) found = padded_fit(task, known = row, place == 0, &lead);
    if (place + CELLS > task->width || found.validity || task->holds_bits ||
        (uintptr_t)found.items % WORD) {
      pad_cells(task, first + v * STRIDE, row, place);
      continue;
    }
    const word *from = (const word *)found.items + found.first + (place - lead);
    made |= 1U << v;
    masks[v] = 0;
    UNROLL
    for (int32_t i = 0; i < CELLS; i++) {
      const bool inside = (uint64_t)(place - lead + i) < (uint64_t)found.length;
      values[v].cells[i] = inside ? from[i] : (word)task->fill;
      masks[v] |= (uint64_t)inside << 8 * i;
    }
  }
  UNROLL
  for (int32_t v = 0; v < PADDED_VECTORS; v++)
    if (made >> v & 1) {
      *(vector *)(task->padded + (first + v * STRIDE) * WORD) = values[v];
      integer_store(task->mask + first + v * STRIDE, CELLS, masks[v]);
    }
}

/* Enough to hide the wait for offsets before the wait for items. */
enum { RESIDENT_BLOCKS = 4 };

CROWDED_KERNEL(RESIDENT_BLOCKS) colxchg_padded(PARAMETER struct padded_task task) {
  const int32_t lanes = task.step == PADDED_GATHER ? PADDED_LANES : 1;
  const int64_t thread = (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x,
                item = lanes > 1 ? thread / PADDED_LANES : thread;
  if (task.step == PADDED_PAD)
    pad_vectors(&task);
  else if (item < task.items)
    padded_item(&task, item, (int32_t)(thread - item * lanes), lanes, WORD);
}
