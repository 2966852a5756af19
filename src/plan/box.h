/* Choosing the box of indices that is copied at a time. */
#pragma once

#include "plan/normalise.h"

/* Fills `extents` with a box of about `words` words, and at most one and a half times as many, that
 * has long runs in the source and in the destination. `order` is copy_source_order's. On all axes
 * but two at most, the box is either whole or one index thick. The destination's run may be
 * `bias` times as long as the source's. */
void box_choose(const struct copy *copy, const int *order, int64_t words, int64_t bias,
                int64_t *extents);

int64_t box_count(const struct copy *copy, const int64_t *extents);
/* The part of the copy that lies in one box. Boxes are numbered along the axes in `order`, or in
 * the copy's own if that is NULL. The result is not normalised. */
void box_at(const struct copy *copy, const int64_t *extents, const int *order, int64_t index,
            struct copy *out);
