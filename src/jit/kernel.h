/* The one way to run a kernel. */
#pragma once

#include "device/work.h"

enum kernel_family {
  KERNEL_TILE,
  KERNEL_SCAN,
  KERNEL_PACK,
  KERNEL_MAP,
  KERNEL_MATRIX,
  KERNEL_VALID,
  KERNEL_PADDED,
  /* A caller's row function: `word` is the result's bytes, and `variant` its COLXCHG_DTYPE_. */
  KERNEL_ROWS
};

/* All that a kernel is specialised on, beside the architecture. It is compared whole, and holds
 * only numbers, so that nothing of a caller's can become source text or a path. */
struct kernel_key {
  int32_t family, word, vector, rank, variant;
};

/* Makes sure that the kernel is loaded on the work's GPU. Threads that race compile it once. */
colxchg_status kernel_prepare(struct work *work, const struct kernel_key *key);
/* Queues `blocks` blocks of BLOCK_THREADS threads. */
colxchg_status kernel_launch(struct work *work, const struct kernel_key *key, int64_t blocks,
                             int64_t shared_bytes, void **parameters);

/* The same two for KERNEL_ROWS, where the whole text of `source` is part of the key. */
colxchg_status kernel_prepare_source(struct work *work, const struct kernel_key *key,
                                     const char *source);
colxchg_status kernel_launch_source(struct work *work, const struct kernel_key *key,
                                    const char *source, int64_t blocks, int64_t shared_bytes,
                                    void **parameters);

struct cubin {
  char *data;
  size_t size;
};

/* The machine code of a kernel: from memory, from disk or from NVRTC. It lasts for the process. */
colxchg_status kernel_cubin(const struct kernel_key *key, int32_t architecture, struct cubin *out,
                            colxchg_error *error);
