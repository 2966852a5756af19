/* The copy engine of the host. */
#pragma once

#include "plan/normalise.h"

/* Runs a normalised copy whose sides do not overlap, on several threads if it is large. */
void host_copy(const struct copy *copy);
void host_copy_bytes(void *to, const void *from, int64_t size);
