/* The library's one lock, and its passage through fork. */
#include "core/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int32_t generation;

void lock_acquire(void) { pthread_mutex_lock(&mutex); }
void lock_release(void) { pthread_mutex_unlock(&mutex); }
void lock_wait(void) { pthread_cond_wait(&changed, &mutex); }
void lock_notify(void) { pthread_cond_broadcast(&changed); }
int32_t fork_generation(void) { return generation; }

static void resume_in_child(void) {
  generation++;
  pthread_cond_init(&changed, NULL);
  lock_release();
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(lock_acquire, lock_release, resume_in_child);
}
