/* The library's one lock. It guards short updates of shared lists, and is never held over a
 * callback, a compile or a wait for a device. Having one makes it simple to hold across fork. */
#pragma once

#include "core/error.h"

void lock_acquire(void);
void lock_release(void);
/* Releases the lock until some thread calls lock_notify. Wake-ups may be spurious. */
void lock_wait(void);
void lock_notify(void);
/* lock_wait, with interrupt_check. The lock is held again on any return. */
colxchg_status lock_wait_or_interrupt(int64_t *due, colxchg_error *error);

/* Rises in the child at each fork, so that state can tell that its threads and devices are gone. */
int32_t fork_generation(void);
