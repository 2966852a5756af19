/* From a kernel's key to its machine code. */
#pragma once

#include "device/backend.h"
#include "jit/kernel_key.h"

/* The files of kernels/, which the build embeds. */
extern const struct kernel_source { const char *name, *text; } kernel_sources[];
extern const int kernel_source_count;

const char *kernel_family_name(int32_t family);

/* Reads the cache folder, or else compiles for the queue's back end and architecture, and stores.
 * Only KERNEL_ROWS reads `source`, which is its row function. The caller frees the result. */
colxchg_status compile_or_read(const struct kernel_key *key, const char *source,
                               const struct queue *queue, struct machine_code *out,
                               colxchg_error *error);
