/* Full validation of Arrow data. */
#pragma once

#include "column/array.h"

/* Checks the chunks, which the work must be allowed to read. Blocks. */
colxchg_status validate_chunks(struct work *work, const struct type *type, const struct path *path,
                               colxchg_device device, int64_t count, struct array *const *chunks);
