/* The library's stream as an object, beneath colxchg.Stream. */
#include "binding.h"

#include <string.h>

struct reader {
  PyObject_HEAD
  colxchg_stream *stream; /* NULL once it is closed or exported */
  bool has_thread;
  bool busy;            /* a call is under way without the GIL */
  bool was_interrupted; /* in its last read, so its producer may never return */
  bool has_failed;
};

PyObject *stream_fail(const colxchg_error *error, colxchg_status status) {
  static const char LAST_LINE[] = "\nKeyboardInterrupt\n";
  if (PyErr_Occurred()) return NULL;
  const size_t size = strlen(error->message), wanted = strlen(LAST_LINE);
  if (status != COLXCHG_STREAM_FAILED || size < wanted ||
      strcmp(error->message + size - wanted, LAST_LINE) != 0)
    return call_fail(error, status);
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  return NULL;
}

static bool is_idle(const struct reader *reader) {
  if (reader->busy)
    PyErr_SetString(PyExc_RuntimeError,
                    "the stream is being read; use it from one thread at a time");
  return !reader->busy;
}

static bool is_usable(const struct reader *reader) {
  if (!reader->stream)
    PyErr_SetString(PyExc_ValueError,
                    "the stream was closed or handed to a consumer; it can be read only once");
  return reader->stream && is_idle(reader);
}

#define WHILE_BUSY(reader, statement)                                                              \
  do {                                                                                             \
    (reader)->busy = true;                                                                         \
    WITHOUT_GIL(statement);                                                                        \
    (reader)->busy = false;                                                                        \
  } while (0)

colxchg_stream *reader_open(PyObject *source) {
  const struct handle *handle = handle_of(source);
  colxchg_stream *stream = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  if (!handle)
    return arrow_open_stream(source,
                             "a Column, a stream capsule, or an object with __arrow_c_stream__ or "
                             "its device form (an array goes through from_arrow first)");
  if (!call_begin(&call, handle, NULL, NULL, NULL) || !call_follow(&call, handle->column))
    return NULL;
  WITHOUT_GIL(status =
                  colxchg_stream_from_column(handle->column, &call.options, &stream, &call.error));
  if (status) call_fail(&call.error, status);
  return stream;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
  PyObject *source = NULL;
  if (!PyArg_ParseTuple(args, "O", &source)) return NULL;
  PyObject *self = PyType_GenericAlloc(type, 0);
  if (self && !(((struct reader *)self)->stream = reader_open(source))) Py_CLEAR(self);
  return self;
}

static void release_stream(void *stream) { colxchg_stream_release(stream); }

static bool release(struct reader *reader, bool is_impatient) {
  colxchg_stream *stream = reader->stream;
  reader->stream = NULL;
  return pause_release(release_stream, stream, is_impatient || reader->was_interrupted);
}

static void destroy(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  const bool is_impatient = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
  KEEPING_EXCEPTION(if (!release((struct reader *)self, is_impatient)) raise_later());
  PyObject_Free(self);
  Py_DECREF(type);
}

static PyObject *close_stream(PyObject *self, PyObject *is_impatient) {
  struct reader *reader = (struct reader *)self;
  return is_idle(reader) && release(reader, is_impatient == Py_True) ? none() : NULL;
}

/* A signal that came during the read would be raised once it returns, and its result dropped. */
static colxchg_column *unless_interrupted(struct reader *reader, colxchg_column *batches) {
  reader->busy = true;
  reader->was_interrupted = PyErr_CheckSignals() < 0;
  reader->busy = false;
  if (!reader->was_interrupted) return batches;
  colxchg_error error;
  const colxchg_status status = colxchg_stream_unread(reader->stream, batches, &error);
  KEEPING_EXCEPTION(colxchg_column_release(batches));
  if (!status) return NULL;
  /* A stream that has lost batches is closed, so that the gap cannot go unnoticed. */
  PyErr_Clear();
  if (release(reader, true)) call_fail(&error, status);
  return NULL;
}

static PyObject *read_batches(PyObject *self, PyObject *args) {
  struct reader *reader = (struct reader *)self;
  PyObject *device = NULL, *copy = NULL, *stream = NULL;
  int all = 0;
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  if (!PyArg_ParseTuple(args, "pOOO", &all, &device, &copy, &stream) ||
      !call_begin(&call, NULL, device, copy, stream) || !is_usable(reader))
    return NULL;
  struct handle *result = handle_reserve();
  if (!result) return NULL;
  WHILE_BUSY(reader, status = (all ? colxchg_stream_collect : colxchg_stream_next)(
                         reader->stream, &call.options, &column, &call.error));
  reader->was_interrupted = status == COLXCHG_INTERRUPTED;
  if (status) (reader->has_failed ? call_fail : stream_fail)(&call.error, status);
  reader->has_failed |= status == COLXCHG_STREAM_FAILED;
  PyObject *batch = handle_fill(result, column ? unless_interrupted(reader, column) : NULL);
  return batch || PyErr_Occurred() ? batch : none();
}

static PyObject *prefetch(PyObject *self, PyObject *args) {
  struct reader *reader = (struct reader *)self;
  PyObject *device = NULL, *copy = NULL, *pooled = NULL;
  int depth = 0;
  colxchg_stream *ahead = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  if (!PyArg_ParseTuple(args, "iOOO", &depth, &device, &copy, &pooled) ||
      !call_begin(&call, NULL, device, copy, pooled) || !is_usable(reader))
    return NULL;
  WHILE_BUSY(reader, status = colxchg_stream_prefetch(reader->stream, depth, &call.options, &ahead,
                                                      &call.error));
  if (status) return call_fail(&call.error, status);
  reader->stream = ahead;
  reader->has_thread = true;
  return none();
}

static PyObject *schema(PyObject *self, PyObject *Py_UNUSED(unused)) {
  const struct reader *reader = (struct reader *)self;
  void *out = NULL;
  colxchg_error error;
  PyObject *capsule = is_usable(reader) ? capsule_new(CAPSULE_SCHEMA, &out) : NULL;
  const colxchg_status status = capsule ? colxchg_stream_schema(reader->stream, out, &error) : 0;
  if (!status) return capsule;
  Py_DECREF(capsule);
  return call_fail(&error, status);
}

static PyObject *empty_batch(PyObject *self, PyObject *Py_UNUSED(unused)) {
  const struct reader *reader = (struct reader *)self;
  colxchg_column *batch = NULL;
  colxchg_error error;
  if (!is_usable(reader)) return NULL;
  const colxchg_status status = colxchg_stream_empty_batch(reader->stream, &batch, &error);
  return status ? call_fail(&error, status) : handle_wrap(batch, NULL);
}

static PyObject *export_stream(PyObject *self, PyObject *args) {
  struct reader *reader = (struct reader *)self;
  PyObject *device = NULL, *copy = NULL, *pooled = NULL;
  int on_device = 0;
  unsigned long long flags = 0;
  struct call call;
  if (!PyArg_ParseTuple(args, "pOOK|O", &on_device, &device, &copy, &flags, &pooled) ||
      !call_begin(&call, NULL, device, copy, pooled) || !is_usable(reader))
    return NULL;
  const int32_t type = call.options.device.type;
  if (on_device)
    flags |= device_export_flags(type ? type : colxchg_stream_device_type(reader->stream));
  call.options.flags |= flags;
  PyObject *capsule = stream_guard_export(reader->stream, &call, on_device, reader->has_thread);
  if (capsule) reader->stream = NULL;
  return capsule;
}

EXCLUSIVE_METHOD(locked_read, read_batches)
EXCLUSIVE_METHOD(locked_prefetch, prefetch)
EXCLUSIVE_METHOD(locked_export, export_stream)
EXCLUSIVE_METHOD(locked_schema, schema)
EXCLUSIVE_METHOD(locked_close, close_stream)
EXCLUSIVE_METHOD(locked_empty_batch, empty_batch)

bool reader_init(PyObject *module) {
  static PyMethodDef methods[] = {{"read", locked_read, METH_VARARGS},
                                  {"prefetch", locked_prefetch, METH_VARARGS},
                                  {"export", locked_export, METH_VARARGS},
                                  {"schema", locked_schema, METH_NOARGS},
                                  {"close", locked_close, METH_O},
                                  {"empty_batch", locked_empty_batch, METH_NOARGS},
                                  {NULL}};
  static PyType_Slot slots[] = {
      {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"colxchg._native.Reader", sizeof(struct reader), 0, Py_TPFLAGS_DEFAULT,
                             slots};
  return module_add_type(module, &spec);
}
