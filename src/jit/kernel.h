/* The one way to run a kernel. */
#pragma once

#include "device/work.h"
#include "jit/kernel_key.h"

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

/* The machine code of a kernel: from memory, from disk or from a compile. It lasts for the process.
 */
colxchg_status kernel_code(const struct kernel_key *key, const struct queue *queue,
                           struct machine_code *out, colxchg_error *error);
