/* Turns a normalised copy into a launch of the tile kernel. It allocates nothing. */
#pragma once

#include "kernels/tile.h"
#include "plan/normalise.h"

struct tile_plan {
  int32_t vector, gather; /* with the copy's word and rank, these choose the kernel */
  int64_t blocks;
  int64_t shared_bytes;
  struct tile_header header;
  struct tile_axis axes[TILE_MAX_AXES];
  struct tile_step steps[TILE_MAX_STEPS];
};

/* False if the copy has more tiles than a launch can, which no real memory does. */
bool tile_plan(const struct copy *copy, int multiprocessors, struct tile_plan *plan);
