/* Any column, in its Arrow form. */
#pragma once

#include "move/move.h"

/* An Arrow column on `target`, shared unless its layout or the intent needs a copy. */
colxchg_status column_to_arrow(struct work *work, colxchg_column *column, colxchg_device target,
                               enum intent intent, colxchg_column **out);
/* The type that column_to_arrow would give. */
colxchg_status column_arrow_type(struct work *work, colxchg_column *column, colxchg_device target,
                                 struct type **out);
