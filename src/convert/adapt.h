/* Turns valid Arrow data into the forms of it that real consumers read rightly. */
#pragma once

#include "column/column.h"

/* Takes an Arrow column of one chunk, and follows the flags that count nulls and that serve cuDF.
 */
colxchg_status adapt_for_consumers(struct work *work, colxchg_column *column, colxchg_column **out);
