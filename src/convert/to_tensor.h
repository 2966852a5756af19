/* Any column, in its tensor form. */
#pragma once

#include "column/column.h"

/* A tensor column on `target`, shared or copied as the policy says. */
colxchg_status column_to_tensor(struct work *work, colxchg_column *column, colxchg_device target,
                                colxchg_column **out);
/* A new bool tensor of that shape, for an Arrow column, on its device: false wherever a fill would
 * go. */
colxchg_status column_to_mask(struct work *work, colxchg_column *column, colxchg_column **out);
