/* Choosing the swizzle that spreads a warp's reads of the image over the banks of shared memory. */
#pragma once

#include "plan/normalise.h"
#include "plan/tile_launch.h"

enum { BANK_ROW = 128 };

/* Needs the plan's destination side. With `search`, narrow words in runs of several axes get the
 * best of all swizzles. */
void swizzle_choose(const struct copy *copy, const int64_t *extents, const int32_t *image_strides,
                    bool search, struct tile_plan *plan);
