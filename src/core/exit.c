/* The wait at exit. */
#include "core/exit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Longer than a compile. The thread may be in a callback that waits for the one that exits. */
enum { MOST_MILLISECONDS = 5000 };

static atomic_int deferrals;
static atomic_bool exiting;
static _Thread_local bool exits_here;

static void wait_for_deferrals(void) {
  if (atomic_exchange(&exiting, true)) return;
  exits_here = true;
  for (int i = 0; i < MOST_MILLISECONDS && deferrals > 0; i++) usleep(1000);
}

void exit_watch(void) { atexit(wait_for_deferrals); }

colxchg_status exit_defer(colxchg_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, exit_watch);
  deferrals++;
  if (!exiting || exits_here) return COLXCHG_OK;
  exit_allow();
  return FAIL(error, COLXCHG_UNAVAILABLE, "the process is exiting; finish the work before that");
}

void exit_allow(void) { deferrals--; }

static void forget_threads(void) { deferrals = 0; }

static void on_main_thread_exit(void *unused) {
  (void)unused;
  wait_for_deferrals();
}

__attribute__((weak)) int __cxa_thread_atexit_impl(void (*run)(void *), void *argument,
                                                   void *in_library);

/* NVRTC registers handlers in the middle of its first compile, which no handler of ours can
 * precede. The destructors of the exiting thread's own variables do, where libc has them. */
__attribute__((constructor)) static void watch_main_thread(void) {
  pthread_atfork(NULL, NULL, forget_threads);
  if (__cxa_thread_atexit_impl && syscall(SYS_gettid) == getpid())
    __cxa_thread_atexit_impl(on_main_thread_exit, NULL, (void *)&deferrals);
}
