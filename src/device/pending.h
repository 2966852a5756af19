/* Queued device work, and the memory that must outlive it. */
#pragma once

#include "device/memory.h"

struct hold {
  struct memory *memory;
  bool written;
  struct event *after; /* for a write, the last one that it has waited for */
};

/* Keeps the memory of each hold alive until `event` has completed. */
colxchg_status pending_add(struct event *event, const struct hold *holds, int64_t count,
                           colxchg_error *error);
bool pending_exists(void);
/* Adds a reference to the event of each queued read of `memory` to a vector of `struct event *`. */
colxchg_status pending_events(const struct memory *memory, struct vector *events,
                              colxchg_error *error);

struct pending;
/* Takes out the work that is done. It first waits for all of it if asked, and otherwise for as much
 * as brings the rest within the limits. `out` is set after an interrupt too. */
colxchg_status pending_take_done(bool wait_for_all, struct pending **out, colxchg_error *error);
/* Drops the holds of that work, which may run producers' callbacks. */
void pending_release(struct pending *done);
