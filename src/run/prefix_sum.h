/* Turns lengths into offsets where they lie. */
#pragma once

#include "device/work.h"

/* Replaces `count` lengths of 0 to SIZE_LIMIT by `count` + 1 offsets from 0, which stop growing at
 * SIZE_LIMIT. On a GPU it is only queued. */
colxchg_status prefix_sum(struct work *work, colxchg_device device, int64_t *values, int64_t count);
