/* Element types, as DLPack defines them. */
#pragma once

#include "core/error.h"

/* Short text that a message can take by value. */
struct label {
  char text[48];
};

/* Refuses an unknown or inconsistent dtype, and gives the bytes of an element. With `padded`, each
 * lane of fewer than 8 bits takes a byte. */
colxchg_status dtype_check(colxchg_dtype dtype, bool padded, int64_t *size, colxchg_error *error);
struct label dtype_label(colxchg_dtype dtype);

static inline bool dtype_equal(colxchg_dtype a, colxchg_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

#define DTYPE_BOOL ((colxchg_dtype){COLXCHG_DTYPE_BOOL, 8, 1})
#define DTYPE_BYTE ((colxchg_dtype){COLXCHG_DTYPE_UINT, 8, 1})

static inline colxchg_dtype dtype_integer(int64_t bytes) {
  return (colxchg_dtype){COLXCHG_DTYPE_INT, (uint8_t)(8 * bytes), 1};
}
