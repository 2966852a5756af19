/* Worker threads for host copies. They start on first need. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Equals `for (i = 0; i < count; i++) task(context, i);` in any order. `bytes` is the memory that
 * the whole loop moves, and decides how many threads are worth waking. While the workers serve
 * another caller, or if none can start, the loop runs on the calling thread. */
void threads_run(int64_t count, int64_t bytes, void (*task)(void *context, int64_t index),
                 void *context);

/* Starts a thread that takes none of the process's signals. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
