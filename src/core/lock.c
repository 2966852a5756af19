/* The library's one lock, and its passage through fork. */
#include "core/lock.h"

#include <pthread.h>
#include <time.h>

#include "core/interrupt.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int32_t generation;

void lock_acquire(void) { pthread_mutex_lock(&mutex); }
void lock_release(void) { pthread_mutex_unlock(&mutex); }
void lock_wait(void) { pthread_cond_wait(&changed, &mutex); }
void lock_notify(void) { pthread_cond_broadcast(&changed); }
int32_t fork_generation(void) { return generation; }

colxchg_status lock_wait_or_interrupt(int64_t *due, colxchg_error *error) {
  if (!interrupt_is_set()) return lock_wait(), COLXCHG_OK;
  enum { SECOND = 1000000000 };
  struct timespec end;
  clock_gettime(CLOCK_REALTIME, &end);
  end.tv_sec += (end.tv_nsec + INTERRUPT_PERIOD_NS) / SECOND;
  end.tv_nsec = (end.tv_nsec + INTERRUPT_PERIOD_NS) % SECOND;
  pthread_cond_timedwait(&changed, &mutex, &end);
  lock_release();
  const colxchg_status status = interrupt_check(due, error);
  lock_acquire();
  return status;
}

static void resume_in_child(void) {
  generation++;
  pthread_cond_init(&changed, NULL);
  lock_release();
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(lock_acquire, lock_release, resume_in_child);
}
