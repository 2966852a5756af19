/* Streams that are handed to a consumer. Reading or releasing one may wait for a prefetching thread
 * whose producer needs the GIL, so those calls drop the GIL if their caller holds it. */
#include "binding.h"

#include <dlfcn.h>
#include <stdlib.h>

/* PyGILState_Check is outside the stable ABI. It may answer "yes" wrongly, and never "no"; and
 * without it, taking the GIL is the only way to be sure of dropping it. */
static int (*may_hold_gil)(void);

void stream_guard_init(void) {
  may_hold_gil = (int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Check");
}

struct pause {
  PyGILState_STATE state;
  PyThreadState *thread;
};

static struct pause pause_python(void) {
  if (!Py_IsInitialized() || (may_hold_gil && !may_hold_gil())) return (struct pause){0};
  const PyGILState_STATE state = PyGILState_Ensure();
  return (struct pause){state, PyEval_SaveThread()};
}

static void resume_python(struct pause pause) {
  gil_restore(pause.thread);
  if (pause.thread) PyGILState_Release(pause.state);
}

/* Both kinds of stream wrap a device stream of the library's. */

static int next_batch(struct ArrowDeviceArrayStream *inner, struct ArrowDeviceArray *out) {
  const struct pause pause = pause_python();
  const int code = inner->get_next(inner, out);
  resume_python(pause);
  return code;
}

/* Once the interpreter has ended, a thread that waits for the GIL could never be joined. */
static void release_inner(struct ArrowDeviceArrayStream *inner) {
  if (!Py_IsInitialized()) return;
  const struct pause pause = pause_python();
  inner->release(inner);
  resume_python(pause);
  free(inner);
}

static int schema_of(struct ArrowDeviceArrayStream *inner, struct ArrowSchema *out) {
  return inner->get_schema(inner, out);
}

static const char *error_of(struct ArrowDeviceArrayStream *inner) {
  return inner->get_last_error(inner);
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

PyObject *stream_guard_export(colxchg_stream *stream, struct call *call, bool on_device) {
  void *outer = NULL;
  struct ArrowDeviceArrayStream *inner = malloc(sizeof *inner);
  PyObject *capsule = inner
                          ? capsule_new(on_device ? CAPSULE_DEVICE_STREAM : CAPSULE_STREAM, &outer)
                          : PyErr_NoMemory();
  if (!on_device) call->options.device = (colxchg_device){COLXCHG_DEVICE_CPU, 0};
  const colxchg_status status =
      capsule ? colxchg_stream_to_arrow_device(stream, &call->options, inner, &call->error) : 0;
  if (!inner || !capsule || status) {
    free(inner);
    Py_XDECREF(capsule);
    return status ? call_fail(&call->error, status) : NULL;
  }
  if (on_device)
    *(struct ArrowDeviceArrayStream *)outer = (struct ArrowDeviceArrayStream){
        inner->device_type, device_schema, device_next, device_error, device_release, inner};
  else
    *(struct ArrowArrayStream *)outer =
        (struct ArrowArrayStream){host_schema, host_next, host_error, host_release, inner};
  return capsule;
}
