/* Strided copies to and from device USM, which only the runtime's plain transfers can reach. */
#pragma once

#include "device/work.h"
#include "plan/normalise.h"

/* Asks the runtime about memory on `device`, once the caller's queue is idle. USM that the host can
 * reach is from then on the CPU's, and any other device is left as it is. */
colxchg_status usm_resolve(struct work *work, const void *data, colxchg_device *device);
/* Runs a normalised copy whose sides do not overlap. Each is device USM or the CPU's. Blocks. */
colxchg_status usm_copy(struct work *work, const struct copy *copy, colxchg_device to,
                        colxchg_device from);
