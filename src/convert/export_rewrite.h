/* Rewrites the offsets, null counts and bitmaps of valid Arrow data that some consumers misread. */
#pragma once

#include "column/column.h"

/* Takes an Arrow column of one chunk, and follows the flags that count nulls and that serve cuDF.
 */
colxchg_status export_rewrite(struct work *work, colxchg_column *column, colxchg_column **out);
