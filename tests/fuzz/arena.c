/* A producer's memory. */
#include "arena.h"

#include <stdlib.h>
#include <string.h>

/* The first link holds no block. */
struct arena {
  struct arena *next;
  void *block;
};

int live_arenas;

struct arena *arena_new(void) {
  live_arenas++;
  return exact_copy(NULL, sizeof(struct arena));
}

void *arena_block(struct arena *arena, int64_t size, int shift) {
  char *block = exact_copy(NULL, (size_t)(size + shift));
  arena->next = exact_copy(&(struct arena){arena->next, block}, sizeof *arena);
  return block + shift;
}

void *arena_copy(struct arena *arena, const void *data, size_t size) {
  return memcpy(arena_block(arena, (int64_t)size, 0), data, size);
}

void arena_free(void *arena) {
  live_arenas--;
  for (struct arena *link = arena, *next = NULL; link; link = next) {
    next = link->next;
    free(link->block);
    free(link);
  }
}
