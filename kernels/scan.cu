/* Runs a batch of scans. */
#include "scan.h"

KERNEL colxchg_scan(PARAMETER struct scan_batch batch) {
  scan_block(&batch, blockIdx.x, (int32_t)threadIdx.x, BLOCK_THREADS);
}
