/* Runs a map. */
#include "map.h"

KERNEL colxchg_map(PARAMETER struct map_task task) {
  map_block(&task, blockIdx.x, (int32_t)threadIdx.x, BLOCK_THREADS);
}
