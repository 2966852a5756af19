/* What names a kernel. */
#pragma once

#include "core/error.h"

enum kernel_family {
  KERNEL_TILE,
  KERNEL_SCAN,
  KERNEL_PACK,
  KERNEL_MAP,
  KERNEL_MATRIX,
  KERNEL_VALID,
  KERNEL_PADDED,
  KERNEL_SUM,
  KERNEL_TAKE,
  KERNEL_LEARN,
  KERNEL_JOIN,
  /* A caller's row function: `word` is the result's bytes, and `variant` its COLXCHG_DTYPE_. With
     no bytes, it writes nested results. */
  KERNEL_ROWS
};

/* All that a kernel is specialised on, beside the architecture. It is compared whole, and holds
 * only numbers, so that nothing of a caller's can become source text or a path. */
struct kernel_key {
  int32_t family, word, vector, rank, variant;
  /* Of a tile kernel that casts, as in tile.cu; all zero for any other. */
  int32_t source_word, kind, target, terms, checks;
};
