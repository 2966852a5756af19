/* Pageable host memory. */
#include <sys/mman.h>

#include "core/integer.h"
#include "device/backend.h"

/* Blocks of this size ask for huge pages: first touch would otherwise cost more than the copy. */
enum { HUGE_PAGE = 2 << 20, SMALLEST_HUGE_BLOCK = 2 * HUGE_PAGE };

static colxchg_status count(int32_t *out, colxchg_error *error) {
  (void)error;
  *out = 1;
  return COLXCHG_OK;
}

static colxchg_status allocate(struct queue *queue, int32_t type, int64_t size, struct block **out,
                               colxchg_error *error) {
  (void)queue;
  const int64_t alignment = size >= SMALLEST_HUGE_BLOCK ? HUGE_PAGE : BLOCK_ALIGNMENT;
  struct block *block = heap_reserve(sizeof *block + (size_t)(alignment + size), error);
  if (!block) return COLXCHG_OUT_OF_MEMORY;
  char *data = (char *)(block + 1) + (-(uintptr_t)(block + 1) & (uintptr_t)(alignment - 1));
  if (alignment == HUGE_PAGE) madvise(data, (size_t)(size / HUGE_PAGE * HUGE_PAGE), MADV_HUGEPAGE);
  *block = (struct block){.data = data, .size = size, .type = type};
  *out = block;
  return COLXCHG_OK;
}

static void free_block(struct block *block) { heap_free(block); }

const struct backend host_backend = {.count = count, .allocate = allocate, .free = free_block};
