/* A producer's memory: exactly sized blocks that are freed together, so that ASan sees any access
 * past a block or after its release. */
#pragma once

#include "fuzz.h"

struct arena;

/* The arenas that are not yet freed. */
extern int live_arenas;

struct arena *arena_new(void);
/* Zeros, `shift` bytes past an aligned address. */
void *arena_block(struct arena *arena, int64_t size, int shift);
void *arena_copy(struct arena *arena, const void *data, size_t size);
void arena_free(void *arena);
