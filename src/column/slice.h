/* Ranges of a column's rows. */
#pragma once

#include "column/column.h"

/* The range must lie in the column. */
colxchg_status column_slice(struct work *work, colxchg_column *column, int64_t start,
                            int64_t length, colxchg_column **out);
