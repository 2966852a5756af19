/* Any column, in its tensor form. */
#pragma once

#include "move/move.h"

/* A tensor column on `target`, shared unless its layout or the intent needs a copy. */
colxchg_status column_to_tensor(struct work *work, colxchg_column *column, colxchg_device target,
                                enum intent intent, colxchg_column **out);
/* A new bool tensor of that shape, for an Arrow column, on its device: false wherever a fill would
 * go. */
colxchg_status column_to_mask(struct work *work, colxchg_column *column, colxchg_column **out);
/* Whether that reads the column. */
bool column_mask_reads(struct work *work, const colxchg_column *column);
