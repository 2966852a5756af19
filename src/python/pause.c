/* Calls into the library without the GIL, and how Ctrl-C reaches their waits. */
#include "binding.h"

#include <dlfcn.h>

static _Thread_local struct pause *current;

/* PyGILState_Check is outside the stable ABI. It has false positives but no false negatives.
 * Without it, the GIL must first be acquired so that it can safely be released. */
static int (*may_hold_gil)(void);

void pause_init(void) { may_hold_gil = (int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Check"); }

static PyObject *take_exception(void) {
  PyObject *type = NULL, *value = NULL, *trace = NULL;
  PyErr_Fetch(&type, &value, &trace);
  PyErr_NormalizeException(&type, &value, &trace);
  if (trace) PyException_SetTraceback(value, trace);
  Py_XDECREF(type);
  Py_XDECREF(trace);
  return value;
}

/* Takes the reference. */
static int set_exception(void *value) {
  PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(value)), value, PyException_GetTraceback(value));
  return -1;
}

void raise_later(void) { Py_AddPendingCall(set_exception, take_exception()); }

bool pause_keep_exception(void) {
  if (!current) return false;
  PyObject *earlier = current->raised;
  current->raised = take_exception();
  Py_XDECREF(earlier);
  return true;
}

/* A consumer would turn an interrupted read into an error of its own. So Ctrl-C is first left for
 * Python to raise when the consumer returns. A second one, or a wait of this many more polls (about
 * a second), fails the read. */
enum { CONSUMERS_PATIENCE = 50 };
static _Thread_local bool is_deferred;

static int raise_deferred(void *value) {
  is_deferred = false;
  return set_exception(value);
}

static void defer_or_keep_exception(const struct pause *pause) {
  if (!pause->is_foreign || is_deferred) {
    pause_keep_exception();
    return;
  }
  is_deferred = Py_AddPendingCall(raise_deferred, take_exception()) == 0;
}

static int32_t is_interrupted(void *context) {
  struct pause *pause = context;
  if (!pause->raised && !pause->is_impatient && Py_IsInitialized()) {
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred() && PyErr_CheckSignals() < 0) defer_or_keep_exception(pause);
    PyGILState_Release(state);
  }
  return pause->raised || pause->is_impatient ||
         (is_deferred && ++pause->polls > CONSUMERS_PATIENCE);
}

static void enter(struct pause *pause) {
  pause->outer = current;
  pause->interrupt = (colxchg_interrupt){pause, is_interrupted};
  pause->outer_interrupt = colxchg_set_interrupt(&pause->interrupt);
  current = pause;
}

static void leave(const struct pause *pause) {
  colxchg_set_interrupt(pause->outer_interrupt);
  current = pause->outer;
}

void pause_begin(struct pause *pause) {
  threads_follow_worker();
  *pause = (struct pause){PyEval_SaveThread()};
  enter(pause);
}

void pause_end(struct pause *pause) {
  leave(pause);
  PyEval_RestoreThread(pause->thread);
  if (pause->raised) set_exception(pause->raised);
}

bool pause_release(void (*release)(void *object), void *object, bool is_impatient) {
  struct pause pause;
  /* Once the interpreter has ended, a thread that waits for the GIL could never be joined. */
  if (!object || !Py_IsInitialized()) return true;
  pause_begin(&pause);
  pause.is_impatient = is_impatient;
  release(object);
  pause_end(&pause);
  return !PyErr_Occurred();
}

void pause_begin_foreign(struct pause *pause) {
  *pause = (struct pause){.is_foreign = true};
  if (!Py_IsInitialized()) return;
  /* A thread that Python does not know gets no signal, and a call from colxchg is already in a
   * pause. */
  if (!current && PyGILState_GetThisThreadState()) enter(pause);
  if (may_hold_gil && !may_hold_gil()) return;
  pause->state = PyGILState_Ensure();
  pause->thread = PyEval_SaveThread();
}

void pause_end_foreign(struct pause *pause) {
  if (current == pause) leave(pause);
  if (pause->raised) Py_AddPendingCall(set_exception, pause->raised);
  if (!pause->thread) return;
  PyEval_RestoreThread(pause->thread);
  PyGILState_Release(pause->state);
}
