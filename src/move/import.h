/* The steps that every import shares. */
#pragma once

#include "column/column.h"

/* Marks a producer's memory as ready after `sync_event`, or else, if `by_stream`, in the order of
 * the work's stream. */
colxchg_status import_readiness(struct work *work, struct memory *memory, void *sync_event,
                                bool by_stream);

/* Moves the column as the options ask, and commits. Only then, with nothing left to fail, does the
 * memory take over `release(context)`. Ends the work. */
colxchg_status import_finish(struct work *work, colxchg_status status, colxchg_column *column,
                             struct memory *memory, void (*release)(void *), void *context,
                             colxchg_column **out);

/* colxchg_from_view, with the flags of strided_from_view. Errors name `field`. `owner` is set
 * if the memory is known to be that of other columns. */
colxchg_status import_view(const colxchg_view *view, int flags, bool read_only, const char *field,
                           struct memory *owner, void (*release)(void *), void *context,
                           const colxchg_options *options, colxchg_column **out,
                           colxchg_error *error);
