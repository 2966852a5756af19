/* Turns a normalised copy into a launch of the tile kernel. It allocates nothing. */
#pragma once

#include "plan/normalise.h"
#include "plan/tile_launch.h"

/* A side that lies across the bus is visited in the order of its addresses. */
enum remote_side { REMOTE_NEITHER, REMOTE_SOURCE, REMOTE_DESTINATION };

/* False if the copy has more tiles than a launch can, which no real memory does. */
bool tile_plan(const struct copy *copy, int multiprocessors, enum remote_side remote,
               struct tile_plan *plan);
