/* A row of any type, as bytes that are equal exactly when the values are. */
#pragma once

#include "column/array.h"

/* Appends to a vector of bytes. The array is validated, and in host memory. */
colxchg_status value_encode(const struct type *type, const struct array *array, int64_t row,
                            struct vector *bytes, colxchg_error *error);
