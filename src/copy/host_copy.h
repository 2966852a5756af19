/* The copy engine of the host. */
#pragma once

#include "copy/host_kernels.h"
#include "plan/normalise.h"

/* Runs a normalised copy whose sides do not overlap, on several threads if it is large. */
void host_copy(const struct copy *copy);
void host_copy_bytes(void *to, const void *from, int64_t size);

/* host_copy with its choices made by the caller. A large copy is one that the caches cannot hold:
 * it is prefetched, and streamed. */
void host_copy_with(const struct copy *copy, const struct host_kernels *kernels, bool large);
