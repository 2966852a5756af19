/* Chosen rows of any column. */
#pragma once

#include "move/operation.h"
#include "rows/choice.h"

/* A copy of the rows, in the column's own form. */
colxchg_status column_take(struct work *work, colxchg_column *column, struct selection *selection,
                           struct destination destination, colxchg_column **out);
/* A row-major copy of some rows of a tensor. The work may read it, and reaches both devices. */
colxchg_status tensor_take(struct work *work, const colxchg_column *tensor, struct picks picks,
                           colxchg_device target, colxchg_column **out);
