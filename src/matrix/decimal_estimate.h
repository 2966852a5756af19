/* The host's quick way from decimals to floats, which is right for nearly all of them and knows
 * which. */
#pragma once

#include "matrix/matrix.h"

bool decimals_estimable(const struct matrix_source *source, int32_t target);
/* Writes up to MATRIX_RUN doubles, from `slot` on. Each rounds to the same `target` as its decimal,
 * unless its entry in `doubts` is set. Says whether any is. */
bool decimals_estimate(const struct matrix_source *source, int64_t slot, int32_t count,
                       int32_t target, double *values, uint64_t *doubts);
