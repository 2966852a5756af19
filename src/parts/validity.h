/* Which rows are null. */
#pragma once

#include "column/column.h"

/* A new bool tensor on the column's device, true for each row of an Arrow column that is not null.
 */
colxchg_status column_validity(struct work *work, colxchg_column *column, colxchg_column **out);
