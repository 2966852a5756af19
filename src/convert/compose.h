/* Columns made of other columns. */
#pragma once

#include "column/column.h"

/* The chunks of `count` Arrow columns, which are all of `type` and on `device`. */
colxchg_status columns_chain(struct work *work, struct type *type, colxchg_device device,
                             int64_t count, colxchg_column *const *columns, colxchg_column **out);
