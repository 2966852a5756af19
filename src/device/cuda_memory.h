/* The memory operations of the CUDA back end; struct backend has their contracts. */
#pragma once

#include "device/backend.h"

colxchg_status cuda_allocate(struct queue *queue, int32_t type, int64_t size, struct block **out,
                             colxchg_error *error);
void cuda_free(struct block *block);
colxchg_status cuda_reclaim(struct queue *queue, int64_t most_parked, colxchg_error *error);
