/* The one way to allocate bookkeeping on the host. */
#pragma once

#include <stdatomic.h>

#include "core/error.h"

/* Zeroed memory, or NULL with the error described. */
void *heap_allocate(size_t size, colxchg_error *error);
/* The same, not zeroed. */
void *heap_reserve(size_t size, colxchg_error *error);
void heap_free(void *data);

/* A growing array of items of one size. Zeroed, it is empty. */
struct vector {
  void *items;
  int64_t count, capacity;
};

/* Adds `count` zeroed items and returns the first, or NULL. Earlier items may move. */
void *vector_grow(struct vector *vector, size_t item_size, int64_t count, colxchg_error *error);
/* Adds `size` bytes to a vector of bytes, at an offset that stays a multiple of 16. */
colxchg_status vector_append(struct vector *bytes, const void *data, size_t size, int64_t *offset,
                             colxchg_error *error);
void vector_free(struct vector *vector);

typedef _Atomic int64_t reference_count;

static inline void reference_add(reference_count *count) {
  atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* True for the last reference. */
static inline bool reference_drop(reference_count *count) {
  return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}
