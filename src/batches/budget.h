/* How the option `memory` is divided. */
#pragma once

#include "batches/handle.h"

/* Three quarters are for windows, of which two may be encoded while a third lies as it is stored.
 * An eighth is for the groups of batches that are made ahead and the one in use, and an eighth for
 * those that were released, but that a consumer's queued work may still read. */
enum { WINDOWS_AHEAD = 2, GROUPS_AHEAD = 3 };

static inline int64_t budget_parked_bytes(int64_t memory) { return memory / 8 + 1; }

/* The rows of a window, from the size of the sample's; or with `may_reside`, COLXCHG_RESIDENT if
 * all the source's fit. The result does not depend on the sample's device or chunks. */
colxchg_status budget_window_rows(struct work *work, const colxchg_batches *batches,
                                  colxchg_column *sample, bool may_reside, int64_t *out);
/* How many batches to make of a window at once. */
int64_t budget_group_batches(const colxchg_batches *batches, const struct window *window);
