/* A pool of workers that share one loop at a time. */
#include "core/threads.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <colxchg/colxchg.h>

#include "core/cpu_quota.h"
#include "core/float_mode.h"
#include "core/integer.h"

enum {
  MAX_THREADS = 256,
  /* Less work than this takes no longer than waking a thread for it. */
  BYTES_PER_THREAD = 512 << 10,
  /* How often a thread yields before it sleeps: CPU time against the latency of the next loop of a
   * staged transfer. */
  YIELDS_BEFORE_SLEEP = 400
};

struct loop {
  void (*task)(void *, int64_t);
  void *context;
  int64_t count;
  _Atomic int64_t next;
};

static struct pool {
  pthread_mutex_t mutex;
  pthread_cond_t posted, drained;
  struct loop *loop;
  int workers;
  atomic_int seats;  /* workers that the loop still wants */
  atomic_int active; /* workers inside the loop */
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .drained = PTHREAD_COND_INITIALIZER};

static atomic_int chosen_count;

/* It is read once, since that takes longer than a small copy. */
static int64_t own_quota(void) {
  static _Atomic int64_t quota;
  if (!quota) quota = cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return quota;
}

void colxchg_set_thread_count(int32_t count) {
  chosen_count = (int)smaller(larger(count, 0), MAX_THREADS);
}

int32_t colxchg_thread_count(void) {
  int64_t count = chosen_count;
  const char *setting = count ? NULL : getenv("COLXCHG_THREADS");
  if (setting) count = strtol(setting, NULL, 10);
  if (count <= 0) {
    cpu_set_t allowed;
    count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
    count = smaller(count, own_quota());
  }
  return (int32_t)smaller(larger(count, 1), MAX_THREADS);
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t blocked, previous;
  sigfillset(&blocked);
  /* A fault must still reach the host's handler. */
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  const bool started = pthread_create(thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return started;
}

static void drain(struct loop *loop) {
  for (int64_t index; (index = atomic_fetch_add(&loop->next, 1)) < loop->count;)
    loop->task(loop->context, index);
}

static void *serve(void *unused) {
  float_mode_set(FLOAT_MODE_DEFAULT);
  for (;;) {
    for (int i = 0; i < YIELDS_BEFORE_SLEEP && !pool.seats; i++) sched_yield();
    pthread_mutex_lock(&pool.mutex);
    while (!pool.seats) pthread_cond_wait(&pool.posted, &pool.mutex);
    pool.seats--;
    pool.active++;
    struct loop *loop = pool.loop;
    pthread_mutex_unlock(&pool.mutex);
    drain(loop);
    pthread_mutex_lock(&pool.mutex);
    pool.seats = 0;
    if (--pool.active == 0) pthread_cond_signal(&pool.drained);
    pthread_mutex_unlock(&pool.mutex);
  }
  return unused;
}

static bool post(struct loop *loop, int helpers) {
  pthread_mutex_lock(&pool.mutex);
  const bool idle = !pool.loop;
  if (idle) {
    for (pthread_t thread; pool.workers < helpers && thread_start(&thread, serve, NULL);
         pool.workers++)
      pthread_detach(thread);
    pool.loop = loop;
    pool.seats = helpers;
    pthread_cond_broadcast(&pool.posted);
  }
  pthread_mutex_unlock(&pool.mutex);
  return idle;
}

static void withdraw(void) {
  for (int i = 0; i < YIELDS_BEFORE_SLEEP && pool.active; i++) sched_yield();
  pthread_mutex_lock(&pool.mutex);
  pool.seats = 0;
  while (pool.active) pthread_cond_wait(&pool.drained, &pool.mutex);
  pool.loop = NULL;
  pthread_mutex_unlock(&pool.mutex);
}

void threads_run(int64_t count, int64_t bytes, void (*task)(void *context, int64_t index),
                 void *context) {
  struct loop loop = {.task = task, .context = context, .count = count};
  int64_t threads = smaller(count, bytes / BYTES_PER_THREAD);
  if (threads > 1) threads = smaller(threads, colxchg_thread_count());
  const bool shared = threads > 1 && post(&loop, (int)threads - 1);
  drain(&loop);
  if (shared) withdraw();
}

static void forget_workers(void) {
  pool = (struct pool){.mutex = PTHREAD_MUTEX_INITIALIZER,
                       .posted = PTHREAD_COND_INITIALIZER,
                       .drained = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}
