/* Brings extension types into the storage from which a tensor is read: lists of fixed-width values.
 */
#pragma once

#include "column/column.h"

/* Whether it is a tensor with a shape for each row, or has a dtype that is stored as strings. */
bool storage_differs(const struct type *type);
/* Rows of one shape become a list tagged with it, which shares their data and blocks to read the
 * shapes. A dtype's strings are copied, and set `*out_copied`. Any other column stays as it is. */
colxchg_status storage_restore(struct work *work, const struct path *path, colxchg_column **column,
                               bool *out_copied);
