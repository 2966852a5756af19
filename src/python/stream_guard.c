/* Streams that are handed to a consumer. Reading or releasing one may wait for a prefetching thread
 * whose producer needs the GIL, so those calls drop the GIL if their caller holds it. */
#include "binding.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* Both kinds of stream wrap a device stream of the library's. Those with a thread are listed, so
 * that it can be stopped while the interpreter can still serve it. */
struct guard {
  struct ArrowDeviceArrayStream inner; /* its `release` is NULL once it is stopped */
  struct guard *next;
  int readers;
  bool was_interrupted; /* in its last read, so its producer may never return */
};

static struct guard *threaded;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_guards(void) { pthread_mutex_lock(&mutex); }
static void unlock_guards(void) { pthread_mutex_unlock(&mutex); }
/* Consumers take the lock without the GIL, so one may hold it when Python forks. */
static void watch_forks(void) { pthread_atfork(lock_guards, unlock_guards, unlock_guards); }

void stream_guard_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
}

static bool enter(struct guard *guard) {
  pthread_mutex_lock(&mutex);
  const bool open = guard->inner.release;
  guard->readers += open;
  pthread_mutex_unlock(&mutex);
  return open;
}

static int leave(struct guard *guard, int code) {
  pthread_mutex_lock(&mutex);
  guard->readers--;
  guard->was_interrupted = code == EINTR;
  pthread_mutex_unlock(&mutex);
  return code;
}

static int next_batch(struct guard *guard, struct ArrowDeviceArray *out) {
  if (!enter(guard)) return ECANCELED;
  struct pause pause;
  pause_begin_foreign(&pause);
  const int code = guard->inner.get_next(&guard->inner, out);
  pause_end_foreign(&pause);
  return leave(guard, code);
}

/* Stops `wanted`, or if it is NULL any listed stream that is idle. False if there was none to stop.
 */
static bool stop(struct guard *wanted, bool is_impatient) {
  pthread_mutex_lock(&mutex);
  struct guard **link = &threaded;
  while (*link && (wanted ? *link != wanted : (*link)->readers > 0)) link = &(*link)->next;
  struct guard *guard = *link ? *link : wanted;
  if (*link) *link = guard->next;
  struct ArrowDeviceArrayStream inner = guard ? guard->inner : (struct ArrowDeviceArrayStream){0};
  if (guard) guard->inner.release = NULL;
  is_impatient |= guard && guard->was_interrupted;
  pthread_mutex_unlock(&mutex);
  if (!inner.release) return false;
  struct pause pause;
  pause_begin_foreign(&pause);
  pause.is_impatient = is_impatient;
  inner.release(&inner);
  pause_end_foreign(&pause);
  return true;
}

PyObject *stream_guard_stop_threads(PyObject *Py_UNUSED(module), PyObject *is_impatient) {
  while (stop(NULL, is_impatient == Py_True)) {
  }
  return none();
}

/* Once the interpreter has ended, a thread that waits for the GIL could never be joined. */
static void release_inner(struct guard *guard) {
  if (!Py_IsInitialized()) return;
  stop(guard, false);
  free(guard);
}

static int schema_of(struct guard *guard, struct ArrowSchema *out) {
  return enter(guard) ? leave(guard, guard->inner.get_schema(&guard->inner, out)) : ECANCELED;
}

static const char *error_of(struct guard *guard) {
  return guard->inner.release ? guard->inner.get_last_error(&guard->inner)
                              : "the prefetching stream was stopped, since Python is exiting";
}

static int host_schema(struct ArrowArrayStream *outer, struct ArrowSchema *out) {
  return schema_of(outer->private_data, out);
}

static int host_next(struct ArrowArrayStream *outer, struct ArrowArray *out) {
  struct ArrowDeviceArray batch;
  const int code = next_batch(outer->private_data, &batch);
  if (!code) *out = batch.array;
  return code;
}

static const char *host_error(struct ArrowArrayStream *outer) {
  return error_of(outer->private_data);
}

static void host_release(struct ArrowArrayStream *outer) {
  outer->release = NULL;
  release_inner(outer->private_data);
}

static int device_schema(struct ArrowDeviceArrayStream *outer, struct ArrowSchema *out) {
  return schema_of(outer->private_data, out);
}

static int device_next(struct ArrowDeviceArrayStream *outer, struct ArrowDeviceArray *out) {
  return next_batch(outer->private_data, out);
}

static const char *device_error(struct ArrowDeviceArrayStream *outer) {
  return error_of(outer->private_data);
}

static void device_release(struct ArrowDeviceArrayStream *outer) {
  outer->release = NULL;
  release_inner(outer->private_data);
}

PyObject *stream_guard_export(colxchg_stream *stream, struct call *call, bool on_device,
                              bool has_thread) {
  void *outer = NULL;
  struct guard *guard = calloc(1, sizeof *guard);
  struct ArrowDeviceArrayStream *inner = guard ? &guard->inner : NULL;
  PyObject *capsule = inner
                          ? capsule_new(on_device ? CAPSULE_DEVICE_STREAM : CAPSULE_STREAM, &outer)
                          : PyErr_NoMemory();
  if (!on_device) call->options.device = (colxchg_device){COLXCHG_DEVICE_CPU, 0};
  const colxchg_status status =
      capsule ? colxchg_stream_to_arrow_device(stream, &call->options, inner, &call->error) : 0;
  if (!inner || !capsule || status) {
    free(guard);
    Py_XDECREF(capsule);
    return status ? call_fail(&call->error, status) : NULL;
  }
  if (on_device)
    *(struct ArrowDeviceArrayStream *)outer = (struct ArrowDeviceArrayStream){
        inner->device_type, device_schema, device_next, device_error, device_release, guard};
  else
    *(struct ArrowArrayStream *)outer =
        (struct ArrowArrayStream){host_schema, host_next, host_error, host_release, guard};
  if (has_thread) {
    pthread_mutex_lock(&mutex);
    guard->next = threaded;
    threaded = guard;
    pthread_mutex_unlock(&mutex);
  }
  return capsule;
}
