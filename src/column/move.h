/* Putting a column on a device, in the form that it has. */
#pragma once

#include "column/column.h"

/* Announces the copy that the policy or the target calls for, if either does, and sets `needed`. */
colxchg_status move_announce(struct work *work, const colxchg_column *column, colxchg_device target,
                             bool *needed);
/* One work has one GPU. If `column` and `target` are on two, or on CUDA and on oneAPI, replaces the
 * column by a copy on the host. */
colxchg_status move_within_reach(struct work *work, colxchg_column **column, colxchg_device target);
/* The same, and then chooses the work's GPU, for a caller that reads the column before it moves it.
 */
colxchg_status move_prepare(struct work *work, colxchg_column **column, colxchg_device target);

/* A writable column of new, row-major memory, with the shape and dtype of `view`. It updates
 * `view`. */
colxchg_status tensor_allocate(struct work *work, struct strided *view, colxchg_device device,
                               colxchg_column **out);
/* A row-major copy of a tensor column. The caller has announced it. */
colxchg_status tensor_copy(struct work *work, colxchg_column *column, colxchg_device target,
                           colxchg_column **out);

/* The same memory, as memory on a device that it serves as. */
colxchg_status column_relabel(struct work *work, colxchg_column *column, colxchg_device target,
                              colxchg_column **out);
/* The column on `target`, shared or copied as the policy says; with `join`, in one chunk. */
colxchg_status column_move(struct work *work, colxchg_column *column, colxchg_device target,
                           bool join, colxchg_column **out);
