/* Whether the two sides of a copy share bytes. Both tests take the copy as copy_from_views made it.
 * They are exact for slices and permutations of one dense array, and say yes when in doubt. */
#pragma once

#include "plan/normalise.h"

bool destination_overlaps_itself(const struct copy *copy);
bool source_overlaps_destination(const struct copy *copy);
/* Whether every element would be copied onto itself. */
bool copy_is_identity(const struct copy *copy);
