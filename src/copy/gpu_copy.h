/* Copies between memory that the work's GPU can reach. */
#pragma once

#include "device/work.h"
#include "plan/tile_plan.h"

/* Queues a normalised copy whose sides do not overlap. It allocates nothing. */
colxchg_status gpu_copy(struct work *work, const struct copy *copy, enum remote_side remote);
/* Loads the kernel that gpu_copy would run. */
colxchg_status gpu_copy_prepare(struct work *work, const struct copy *copy);
