/* Waits that the calling thread's colxchg_interrupt can end. */
#pragma once

#include "core/error.h"

/* Shorter answers Ctrl-C sooner, and takes a host such as Python's lock more often. */
enum { INTERRUPT_PERIOD_NS = 20000000 };

bool interrupt_is_set(void);
/* Fails with COLXCHG_INTERRUPTED if that is requested. No lock may be held. */
colxchg_status interrupt_ask(colxchg_error *error);
/* The same for a loop, once in each period. `*due` starts as 0. */
colxchg_status interrupt_check(int64_t *due, colxchg_error *error);
/* Polls until `is_done(context)`, or until an interrupt. */
colxchg_status interrupt_poll(bool (*is_done)(void *context), void *context, colxchg_error *error);
