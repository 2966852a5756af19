/* Compiled kernels in a private, bounded folder that processes share. It is only ever a help: a
 * damaged entry is a miss, and a write that fails is dropped. */
#pragma once

#include "device/compilation.h"

/* An identity is the zero-padded text of everything that the machine code depends on. */
enum { CACHE_IDENTITY_SIZE = 256 };

/* The caller frees the result. */
bool disk_cache_read(const char *identity, struct machine_code *out);
void disk_cache_write(const char *identity, const struct machine_code *code);
