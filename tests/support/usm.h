/* USM on oneapi:0 for the tests, straight from the plug-in, be it the real or the simulated one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { USM_KINDS = 3 };
/* The COLXCHG_FLAG_USM_ values, device USM first. */
extern const uint64_t usm_kinds[USM_KINDS];
/* The kind in which producers put their buffers. */
extern uint64_t producers_usm;

bool usm_exists(void);
void *usm_allocate(uint64_t kind, size_t size);
void usm_free(void *data);
/* Copies between USM and any host memory, and waits. */
void usm_copy_now(void *to, const void *from, size_t size);
