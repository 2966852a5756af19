/* Each thread's interrupt. */
#include "core/interrupt.h"

#include <time.h>

/* A wait spins for one period, as a driver's does. After that it sleeps this long at a time. */
enum { NAP_NS = 200000 };

static _Thread_local const colxchg_interrupt *current;

const colxchg_interrupt *colxchg_set_interrupt(const colxchg_interrupt *interrupt) {
  const colxchg_interrupt *previous = current;
  current = interrupt;
  return previous;
}

bool interrupt_is_set(void) { return current && current->is_requested; }

colxchg_status interrupt_ask(colxchg_error *error) {
  if (!interrupt_is_set() || !current->is_requested(current->context)) return COLXCHG_OK;
  return FAIL(error, COLXCHG_INTERRUPTED, "the wait was interrupted, as by Ctrl-C");
}

colxchg_status interrupt_check(int64_t *due, colxchg_error *error) {
  if (!interrupt_is_set()) return COLXCHG_OK;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec, previous = *due;
  if (now < previous) return COLXCHG_OK;
  *due = now + INTERRUPT_PERIOD_NS;
  return previous ? interrupt_ask(error) : COLXCHG_OK;
}

colxchg_status interrupt_poll(bool (*is_done)(void *context), void *context, colxchg_error *error) {
  for (int64_t due = 0, first_due = 0; !is_done(context);) {
    TRY(interrupt_check(&due, error));
    if (!first_due) first_due = due;
    if (due != first_due) nanosleep(&(struct timespec){0, NAP_NS}, NULL);
  }
  return COLXCHG_OK;
}
