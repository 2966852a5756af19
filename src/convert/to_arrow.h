/* Any column, in its Arrow form. */
#pragma once

#include "column/column.h"

/* An Arrow column on `target`, shared or copied as the policy says; with `join`, in one chunk. */
colxchg_status column_to_arrow(struct work *work, colxchg_column *column, colxchg_device target,
                               bool join, colxchg_column **out);
/* The type that column_to_arrow would give. */
colxchg_status column_arrow_type(struct work *work, colxchg_column *column, colxchg_device target,
                                 struct type **out);
