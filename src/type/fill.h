/* A caller's fill value, as an element of a dtype. */
#pragma once

#include "core/dtype.h"

/* Writes `size` bytes. A number is rounded to a float dtype, and must fit any other exactly. */
colxchg_status fill_encode(const colxchg_scalar *fill, colxchg_dtype dtype, int64_t size,
                           uint8_t *out, colxchg_error *error);
