/* Turns a normalised copy into a launch of the tile kernel. It allocates nothing. */
#pragma once

#include "kernels/tile.h"
#include "plan/normalise.h"

/* A side that lies across the bus is visited in the order of its addresses. */
enum remote_side { REMOTE_NEITHER, REMOTE_SOURCE, REMOTE_DESTINATION };

struct tile_plan {
  int32_t vector, gather; /* with the copy's word and rank, these choose the kernel */
  int64_t blocks;
  int64_t shared_bytes;
  struct tile_header header;
  struct tile_axis axes[TILE_MAX_AXES];
  struct tile_step steps[TILE_MAX_STEPS];
};

/* False if the copy has more tiles than a launch can, which no real memory does. */
bool tile_plan(const struct copy *copy, int multiprocessors, enum remote_side remote,
               struct tile_plan *plan);
