/* From a kernel's key to its machine code. */
#pragma once

#include "jit/kernel_key.h"

/* The files of kernels/, which the build embeds. */
extern const struct kernel_source { const char *name, *text; } kernel_sources[];
extern const int kernel_source_count;

const char *kernel_family_name(int32_t family);

/* Reads the cache folder, or else compiles and stores. Only KERNEL_ROWS reads `source`, which is
 * its row function. The caller frees the result. */
colxchg_status compile_or_read(const struct kernel_key *key, const char *source,
                               int32_t architecture, struct cubin *out, colxchg_error *error);
