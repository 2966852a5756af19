/* Deep copies of Arrow data, of any type and between any devices. A move and a join are one
 * algorithm: each new array is a concatenation of slices of old ones. */
#pragma once

#include "column/array.h"

/* Copies what the chunks' rows reach into one allocation on `to`. It makes one array if `join`, and
 * otherwise one for each chunk. The work must be allowed to read the chunks. */
colxchg_status concat_chunks(struct work *work, const struct type *type, const struct path *path,
                             colxchg_device to, colxchg_device from, int64_t count,
                             struct array *const *chunks, bool join, struct array **out);
