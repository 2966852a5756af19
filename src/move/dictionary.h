/* Comparing the values of dictionaries. */
#pragma once

#include "column/array.h"

/* Numbers the values of validated host arrays by first appearance, a null like any other. The
 * numbers lie end to end, and belong to the work. */
colxchg_status dictionary_number(struct work *work, int64_t count, const struct type *const *types,
                                 struct array *const *arrays, int64_t **out);
