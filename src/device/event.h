/* References to events, our own and those that a producer lends. */
#pragma once

#include "device/backend.h"

/* Wraps a producer's sync_event, which lives as long as the memory that it came with. */
colxchg_status event_borrow(colxchg_device device, void *slot, struct event **out,
                            colxchg_error *error);

/* Both accept NULL. */
struct event *event_retain(struct event *event);
void event_release(struct event *event);
