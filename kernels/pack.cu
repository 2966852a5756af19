/* Packs a window of a block. */
#include "pack.h"

KERNEL colxchg_pack(PARAMETER struct pack_batch batch) {
  pack_block(&batch, blockIdx.x, (int32_t)threadIdx.x, BLOCK_THREADS);
}
