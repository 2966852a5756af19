/* The smallest job that takes a kernel, for tests whose subject is what surrounds it. */
#pragma once

#include "check.h"

enum { TRANSPOSE_SIDE = 16, TRANSPOSE_COUNT = TRANSPOSE_SIDE * TRANSPOSE_SIDE };

/* A square of int32, row-major or transposed. */
colxchg_view square_at(void *data, colxchg_device device, bool transposed);
/* Transposes a square on the device, with the library's own memory and transfers, and compares
 * every element. A wrong one is COLXCHG_INVALID. Any thread may call it. */
colxchg_status transpose_on(colxchg_device device, colxchg_error *cause);
