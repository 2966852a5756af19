/* The children of a column. */
#pragma once

#include "column/column.h"

/* A branch of an Arrow column, as colxchg_column_child describes it. */
colxchg_status column_branch(struct work *work, colxchg_column *column, int64_t index,
                             colxchg_column **out);
/* Whether that may read bitmaps. */
bool column_branch_reads(const struct work *work, const colxchg_column *column, int64_t index);
