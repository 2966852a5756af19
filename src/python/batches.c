/* Batches in capsules, and their epochs as iterators. A state is the bytes of its struct. */
#include "binding.h"

#include <string.h>

static const char BATCHES[] = "colxchg batches";

static colxchg_status open_block(void *opener, int64_t block, colxchg_stream **out,
                                 colxchg_error *error) {
  if (!Py_IsInitialized()) return COLXCHG_UNAVAILABLE;
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject *source = PyObject_CallFunction(opener, "L", (long long)block);
  *out = source ? reader_open(source) : NULL;
  const colxchg_status failure =
      PyErr_ExceptionMatches(PyExc_MemoryError) ? COLXCHG_OUT_OF_MEMORY : COLXCHG_STREAM_FAILED;
  if (!*out) describe_exception(error);
  Py_XDECREF(source);
  PyGILState_Release(state);
  return *out ? COLXCHG_OK : failure;
}

static void drop_batches(PyObject *capsule) {
  KEEPING_EXCEPTION(colxchg_batches_release(PyCapsule_GetPointer(capsule, BATCHES)));
}

static int read_batches(PyObject *capsule, void *out) {
  return (*(void **)out = PyCapsule_GetPointer(capsule, BATCHES)) != NULL;
}

static int read_state(PyObject *bytes, void *out) {
  const bool fits = PyBytes_Size(bytes) == sizeof(colxchg_batch_state);
  if (fits) memcpy(out, PyBytes_AsString(bytes), sizeof(colxchg_batch_state));
  return fits || refuse_type(bytes, "the bytes of a state");
}

/* The blocks' rows are the bytes of int64, or None for one block of unknown length. */
static PyObject *batches_new(PyObject *Py_UNUSED(module), PyObject *args) {
  colxchg_source source = {sizeof source};
  colxchg_batch_options batch = {sizeof batch};
  colxchg_encoder *encoder = NULL;
  colxchg_batches *made = NULL;
  colxchg_status status = COLXCHG_OK;
  PyObject *opener = NULL, *device = NULL, *stream = NULL;
  Py_ssize_t size = 0;
  struct call call;
  if (!PyArg_ParseTuple(args, "O&Oz#O&LiO&(LpKpiLL)OO", read_column, &source.table, &opener,
                        &source.block_rows, &size, read_column, &source.sample, &source.row_bytes,
                        &source.thread_count, read_encoder, &encoder, &batch.batch_size,
                        &batch.shuffle, &batch.seed, &batch.drop_last, &batch.rank,
                        &batch.world_size, &batch.memory, &device, &stream) ||
      !call_begin(&call, NULL, device, NULL, stream) || !call_follow(&call, source.table))
    return NULL;
  source.block_count = source.block_rows ? size / (Py_ssize_t)sizeof(int64_t) : 1;
  source.context = Py_NewRef(opener);
  source.open = source.table ? NULL : open_block;
  source.release = release_object;
  WITHOUT_GIL(status =
                  colxchg_batches_new(&source, encoder, &batch, &call.options, &made, &call.error));
  if (status) Py_DECREF(opener);
  if (status) return encoder_fail(&call.error, status);
  PyObject *capsule = PyCapsule_New(made, BATCHES, drop_batches);
  if (!capsule) KEEPING_EXCEPTION(colxchg_batches_release(made));
  return capsule;
}

static PyObject *batches_count(PyObject *Py_UNUSED(module), PyObject *capsule) {
  colxchg_batches *batches = NULL;
  return read_batches(capsule, (void *)&batches)
             ? PyLong_FromLongLong(colxchg_batches_count(batches))
             : NULL;
}

static PyObject *batches_state(PyObject *Py_UNUSED(module), PyObject *args) {
  colxchg_batches *batches = NULL;
  colxchg_batch_state state;
  colxchg_error error;
  long long epoch = 0;
  if (!PyArg_ParseTuple(args, "O&L", read_batches, &batches, &epoch)) return NULL;
  const colxchg_status status = colxchg_batches_state(batches, epoch, &state, &error);
  return status ? call_fail(&error, status)
                : PyBytes_FromStringAndSize((char *)&state, sizeof state);
}

static PyObject *batches_check_state(PyObject *Py_UNUSED(module), PyObject *args) {
  colxchg_batches *batches = NULL;
  colxchg_batch_state state;
  colxchg_error error;
  if (!PyArg_ParseTuple(args, "O&O&", read_batches, &batches, read_state, &state)) return NULL;
  const colxchg_status status = colxchg_batches_check_state(batches, &state, &error);
  return status ? call_fail_as(PyExc_ValueError, &error, status) : none();
}

struct epoch {
  PyObject_HEAD
  colxchg_epoch *epoch;     /* NULL once it is closed */
  colxchg_encoder *encoder; /* the epoch keeps it alive */
  PyObject *keys;
  colxchg_column **made;      /* a batch that is not yet wrapped */
  bool busy, was_interrupted; /* as in a reader */
};

static int64_t column_count(const struct epoch *epoch) {
  return epoch->encoder ? colxchg_encoder_result_count(epoch->encoder) : 1;
}

static void release_epoch(void *epoch) { colxchg_epoch_release(epoch); }

static bool release(struct epoch *epoch, bool is_impatient) {
  colxchg_epoch *own = epoch->epoch;
  epoch->epoch = NULL;
  return pause_release(release_epoch, own, is_impatient || epoch->was_interrupted);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
  colxchg_batches *batches = NULL;
  colxchg_encoder *encoder = NULL;
  colxchg_batch_state state;
  colxchg_error error;
  colxchg_status status = COLXCHG_OK;
  PyObject *keys = NULL;
  if (!PyArg_ParseTuple(args, "O&O&O&O", read_batches, &batches, read_state, &state, read_encoder,
                        &encoder, &keys))
    return NULL;
  struct epoch *epoch = (struct epoch *)PyType_GenericAlloc(type, 0);
  if (!epoch) return NULL;
  epoch->encoder = encoder;
  epoch->keys = Py_NewRef(keys);
  epoch->made = PyMem_Calloc((size_t)column_count(epoch), sizeof(colxchg_column *));
  if (epoch->made)
    WITHOUT_GIL(status = colxchg_batches_open(batches, &state, &epoch->epoch, &error));
  if (epoch->epoch) return (PyObject *)epoch;
  Py_DECREF(epoch);
  return status ? call_fail(&error, status) : PyErr_NoMemory();
}

static void destroy(PyObject *self) {
  struct epoch *epoch = (struct epoch *)self;
  PyTypeObject *type = Py_TYPE(self);
  const bool is_impatient = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
  KEEPING_EXCEPTION(if (!release(epoch, is_impatient)) raise_later());
  Py_DECREF(epoch->keys);
  PyMem_Free((void *)epoch->made);
  PyObject_Free(self);
  Py_DECREF(type);
}

static bool is_idle(const struct epoch *epoch) {
  if (epoch->busy)
    PyErr_SetString(PyExc_RuntimeError,
                    "the epoch is being read; use it from one thread at a time");
  return !epoch->busy;
}

static PyObject *close_epoch(PyObject *self, PyObject *is_impatient) {
  struct epoch *epoch = (struct epoch *)self;
  return is_idle(epoch) && release(epoch, is_impatient == Py_True) ? none() : NULL;
}

static PyObject *next_batch(PyObject *self) {
  struct epoch *epoch = (struct epoch *)self;
  colxchg_status status = COLXCHG_OK;
  colxchg_error error;
  if (!is_idle(epoch)) return NULL;
  if (!epoch->epoch)
    return PyErr_Format(PyExc_RuntimeError,
                        "the epoch was closed early; resume it from state_dict()");
  epoch->busy = true;
  WITHOUT_GIL(status = colxchg_epoch_next(epoch->epoch, epoch->made, &error));
  epoch->busy = false;
  epoch->was_interrupted = status == COLXCHG_INTERRUPTED;
  if (status) return encoder_fail(&error, status);
  if (!*epoch->made) return NULL;
  PyObject *batch = epoch->encoder ? encoder_wrap_results(epoch->encoder, epoch->keys, epoch->made)
                                   : handle_wrap(*epoch->made, NULL);
  /* An epoch that has lost a batch is closed, so that the gap cannot go unnoticed. */
  if (!batch) KEEPING_EXCEPTION(if (!release(epoch, true)) PyErr_Clear());
  return batch;
}

static PyObject *window_rows(PyObject *self, PyObject *Py_UNUSED(unused)) {
  const colxchg_batch_state *state = colxchg_epoch_state(((struct epoch *)self)->epoch);
  return PyLong_FromLongLong(state ? state->window_rows : 0);
}

EXCLUSIVE_METHOD(locked_close, close_epoch)
EXCLUSIVE_METHOD(locked_window_rows, window_rows)

static PyObject *locked_next(PyObject *self) {
  PyObject *batch = NULL;
  EXCLUSIVELY(self, batch = next_batch(self));
  return batch;
}

bool batches_init(PyObject *module) {
  static PyMethodDef functions[] = {{"batches_new", batches_new, METH_VARARGS},
                                    {"batches_count", batches_count, METH_O},
                                    {"batches_state", batches_state, METH_VARARGS},
                                    {"batches_check_state", batches_check_state, METH_VARARGS},
                                    {NULL}};
  static PyMethodDef methods[] = {
      {"close", locked_close, METH_O}, {"window_rows", locked_window_rows, METH_NOARGS}, {NULL}};
  static PyType_Slot slots[] = {{Py_tp_new, create},           {Py_tp_dealloc, destroy},
                                {Py_tp_methods, methods},      {Py_tp_iter, PyObject_SelfIter},
                                {Py_tp_iternext, locked_next}, {0}};
  static PyType_Spec spec = {"colxchg._native.Epoch", sizeof(struct epoch), 0, Py_TPFLAGS_DEFAULT,
                             slots};
  return module_add_type(module, &spec) && PyModule_AddFunctions(module, functions) == 0 &&
         PyModule_AddIntMacro(module, COLXCHG_BATCH_DEFAULT_MIB) == 0 &&
         PyModule_AddIntMacro(module, COLXCHG_BATCH_SAMPLE_ROWS) == 0;
}
