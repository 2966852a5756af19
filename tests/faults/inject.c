/* The countdown, and the faults of libc and of the oneAPI plug-in. */
#include "inject.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "core/error.h"
#include "device/oneapi_runtime.h"

static atomic_int chosen_kind;
static atomic_bool armed, lasting;
static _Atomic int64_t countdown, fired;
static _Thread_local bool sheltered;
_Thread_local bool gpu_work_is_queued;

void faults_arm(enum fault kind, int64_t nth, bool for_good) {
#ifdef WITH_CUDA
  if (kind != FAULT_LIBRARY) faults_patch_cuda();
#endif
  sheltered = true;
  chosen_kind = kind;
  countdown = nth;
  lasting = for_good;
  fired = 0;
  armed = true;
}

void faults_disarm(void) { armed = false; }
int64_t faults_fired(void) { return fired; }

colxchg_status faults_status(void) {
  if (chosen_kind == FAULT_LIBRARY) return COLXCHG_UNAVAILABLE;
  return chosen_kind <= FAULT_DEVICE_MEMORY ? COLXCHG_OUT_OF_MEMORY : COLXCHG_DEVICE_FAILED;
}

bool faults_expose(bool exposed) {
  const bool former = !sheltered;
  sheltered = !exposed;
  return former;
}

bool fault_strikes(enum fault kind) {
  if (!armed || sheltered || (int)kind != chosen_kind) return false;
  const int64_t left = countdown--;
  const bool strikes = lasting ? left <= 0 : left == 0;
  fired += strikes;
  return strikes;
}

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) {
  return fault_strikes(FAULT_HOST_MEMORY) ? NULL : __real_malloc(size);
}

void *__real_realloc(void *data, size_t size);
void *__wrap_realloc(void *data, size_t size) {
  return fault_strikes(FAULT_HOST_MEMORY) ? NULL : __real_realloc(data, size);
}

__typeof__(pthread_create) __real_pthread_create;
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
  return fault_strikes(FAULT_THREAD) ? EAGAIN
                                     : __real_pthread_create(thread, attributes, run, argument);
}

/* A real failure, so that dlerror has its text. */
void *__real_dlopen(const char *path, int flags);
void *__wrap_dlopen(const char *path, int flags) {
  return __real_dlopen(fault_strikes(FAULT_LIBRARY) ? "/dev/null/library" : path, flags);
}

const struct oneapi_plugin *__real_oneapi_loaded(void);

static colxchg_status allocate(int32_t id, uint64_t kind, size_t alignment, size_t size, void **out,
                               colxchg_error *cause) {
  *out = NULL;
  if (fault_strikes(FAULT_DEVICE_MEMORY)) return COLXCHG_OK;
  return __real_oneapi_loaded()->allocate(id, kind, alignment, size, out, cause);
}

static colxchg_status transfer(int32_t id, void *to, const void *from, size_t size,
                               colxchg_error *cause) {
  if (fault_strikes(FAULT_QUEUE)) return FAIL(cause, COLXCHG_DEVICE_FAILED, "no transfer");
  return __real_oneapi_loaded()->transfer(id, to, from, size, cause);
}

static colxchg_status record(int32_t id, void *queue, void **out, colxchg_error *cause) {
  if (fault_strikes(FAULT_QUEUE)) return FAIL(cause, COLXCHG_DEVICE_FAILED, "no event");
  return __real_oneapi_loaded()->record(id, queue, out, cause);
}

const struct oneapi_plugin *__wrap_oneapi_loaded(void) {
  static _Thread_local struct oneapi_plugin faulty;
  if (!__real_oneapi_loaded()) return NULL;
  faulty = *__real_oneapi_loaded();
  faulty.allocate = allocate;
  faulty.transfer = transfer;
  faulty.record = record;
  return &faulty;
}
