/* Keeps `exit` from tearing down NVRTC or a driver under another thread, which would crash it. */
#pragma once

#include "core/error.h"

/* Until exit_allow, an exit waits for this thread. Fails once another thread has begun to exit. */
colxchg_status exit_defer(colxchg_error *error);
void exit_allow(void);
/* Puts that wait ahead of the exit handlers that have been registered so far. */
void exit_watch(void);
