/* Checked allocation, and growing arrays. */
#include "core/heap.h"

#include <stdlib.h>
#include <string.h>

#include "core/integer.h"

static void *out_of_memory(size_t size, colxchg_error *error) {
  error_write(error, "out of host memory for %zu bytes; release columns that are not needed", size);
  return NULL;
}

void *heap_reserve(size_t size, colxchg_error *error) {
  void *data = malloc(size ? size : 1);
  return data ? data : out_of_memory(size, error);
}

void *heap_allocate(size_t size, colxchg_error *error) {
  void *data = heap_reserve(size, error);
  /* A compiler would turn malloc and memset into calloc, which bypasses glibc's per-thread cache.
   */
  if (data) explicit_bzero(data, size);
  return data;
}

void heap_free(void *data) { free(data); }

void *vector_grow(struct vector *vector, size_t item_size, int64_t count, colxchg_error *error) {
  const int64_t needed = vector->count + count;
  if (needed > vector->capacity || !vector->items) {
    const int64_t capacity = larger(larger(needed, 2 * vector->capacity), 8);
    int64_t size = 0;
    if (!multiply_within_limit(capacity, (int64_t)item_size, &size))
      return out_of_memory(SIZE_MAX, error);
    void *items = realloc(vector->items, (size_t)size);
    if (!items) return out_of_memory((size_t)size, error);
    vector->items = items;
    vector->capacity = capacity;
  }
  char *first = (char *)vector->items + (size_t)vector->count * item_size;
  vector->count = needed;
  return memset(first, 0, (size_t)count * item_size);
}

colxchg_status vector_append(struct vector *bytes, const void *data, size_t size, int64_t *offset,
                             colxchg_error *error) {
  *offset = bytes->count;
  void *added = vector_grow(bytes, 1, round_up((int64_t)size, 16), error);
  if (!added) return COLXCHG_OUT_OF_MEMORY;
  if (size) memcpy(added, data, size);
  return COLXCHG_OK;
}

void vector_free(struct vector *vector) {
  free(vector->items);
  *vector = (struct vector){0};
}
