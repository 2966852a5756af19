/* How the values of an Arrow type or a dtype are read as numbers. */
#pragma once

#include "core/dtype.h"
#include "kernels/decimal.h"

/* False if the dtype is none of the plain kinds. */
bool cell_kind_of(colxchg_dtype dtype, int32_t *out);
struct decimal_type decimal_type_of(int64_t scale, bool is_unsigned);

enum { FLOAT8_VALUES = 256 };
/* The value of each bit pattern. False if the dtype is no float8. */
bool float8_values(colxchg_dtype dtype, double *out);
