/* Plain memory in and out: the buffer protocol, a described address, and serialized columns. */
#include "binding.h"

#include <stdlib.h>
#include <string.h>

/* This may run on any thread. After the interpreter has finalised, the buffer is leaked. */
static void release_buffer(void *context) {
  if (Py_IsInitialized()) {
    const PyGILState_STATE state = PyGILState_Ensure();
    KEEPING_EXCEPTION(PyBuffer_Release(context));
    PyGILState_Release(state);
  }
  free(context);
}

static bool read_dtype(const Py_buffer *buffer, colxchg_dtype *out) {
  static const char *const letters[] = {[COLXCHG_DTYPE_INT] = "bhilqn",
                                        [COLXCHG_DTYPE_UINT] = "BHILQNc",
                                        [COLXCHG_DTYPE_FLOAT] = "efd",
                                        [COLXCHG_DTYPE_COMPLEX] = "FD",
                                        [COLXCHG_DTYPE_BOOL] = "?"};
  const char *whole = buffer->format ? buffer->format : "B";
  const char *format = whole + (*whole && strchr(PY_LITTLE_ENDIAN ? "@=<" : "@=>!", *whole));
  if (strcmp(format, "Zf") == 0 || strcmp(format, "Zd") == 0) format = "F";
  for (int code = 0; code <= COLXCHG_DTYPE_BOOL && strlen(format) == 1; code++) {
    if (!letters[code] || !strchr(letters[code], *format)) continue;
    *out = (colxchg_dtype){(uint8_t)code, (uint8_t)(8 * buffer->itemsize), 1};
    return true;
  }
  PyErr_Format(PyExc_BufferError,
               "the buffer's format is \"%s\"; cast it to one number in native byte order", whole);
  return false;
}

static colxchg_column *import_buffer(Py_buffer *buffer, struct call *call) {
  int64_t shape[PyBUF_MAX_NDIM], strides[PyBUF_MAX_NDIM];
  colxchg_view view = {buffer->buf,
                       {COLXCHG_DEVICE_CPU, 0},
                       buffer->ndim,
                       .shape = shape,
                       .strides = buffer->strides ? strides : NULL};
  if (!read_dtype(buffer, &view.dtype)) return NULL;
  for (int axis = 0; axis < buffer->ndim && axis < PyBUF_MAX_NDIM; axis++) {
    const Py_ssize_t step = buffer->strides ? buffer->strides[axis] : 0;
    shape[axis] = buffer->shape[axis];
    strides[axis] = step / buffer->itemsize;
    if (step % buffer->itemsize == 0 || shape[axis] <= 1) continue;
    PyErr_Format(
        PyExc_BufferError,
        "the buffer's stride of %zd bytes is not a whole number of elements; copy it first", step);
    return NULL;
  }
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  colxchg_options options = call->options;
  if (buffer->readonly) options.flags |= COLXCHG_FLAG_READ_ONLY;
  WITHOUT_GIL_IF(
      !call_stays_on_cpu(call, COLXCHG_DEVICE_CPU),
      status = colxchg_from_view(&view, release_buffer, buffer, &options, &column, &call->error));
  if (status) call_fail(&call->error, status);
  return column;
}

colxchg_column *buffer_import(PyObject *object, struct call *call) {
  Py_buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) return PyErr_NoMemory(), NULL;
  if (PyObject_GetBuffer(object, buffer, PyBUF_RECORDS_RO) < 0) {
    free(buffer);
    return NULL;
  }
  colxchg_column *column = import_buffer(buffer, call);
  if (!column) release_buffer(buffer);
  return column;
}

static bool read_axes(PyObject *tuple, int32_t count, int64_t *out) {
  for (int32_t axis = 0; axis < count && axis < COLXCHG_MAX_RANK && !PyErr_Occurred(); axis++) {
    PyObject *item = PyTuple_GetItem(tuple, axis);
    if (item) out[axis] = PyLong_AsLongLong(item);
  }
  return !PyErr_Occurred();
}

static PyObject *from_address(PyObject *Py_UNUSED(module), PyObject *args) {
  int64_t shape[COLXCHG_MAX_RANK], strides[COLXCHG_MAX_RANK];
  colxchg_view view = {.dtype.lanes = 1, .shape = shape};
  PyObject *owner = NULL, *address = NULL, *extents = NULL, *steps = NULL, *stream = NULL;
  int read_only = 0;
  struct call call;
  if (!PyArg_ParseTuple(args, "OO(ii)(bb)O!OpO", &owner, &address, &view.device.type,
                        &view.device.id, &view.dtype.code, &view.dtype.bits, &PyTuple_Type,
                        &extents, &steps, &read_only, &stream) ||
      !call_begin(&call, NULL, NULL, NULL, stream))
    return NULL;
  view.data = PyLong_AsVoidPtr(address);
  view.ndim = (int32_t)PyTuple_Size(extents);
  if (steps != Py_None) view.strides = strides;
  if (!read_axes(extents, view.ndim, shape) ||
      (view.strides && !read_axes(steps, view.ndim, strides)))
    return NULL;
  if (read_only) call.options.flags |= COLXCHG_FLAG_READ_ONLY;
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  colxchg_producer tie;
  const struct producer producer = {.has_interface = true};
  if (view.device.type != COLXCHG_DEVICE_CPU) producer_tie(&call, owner, &producer, &tie);
  /* The memory already holds a reference to `owner`, so the producer needs none of its own. */
  tie.release = NULL;
  Py_INCREF(owner);
  WITHOUT_GIL(status = colxchg_from_view(&view, release_object, owner, &call.options, &column,
                                         &call.error));
  if (status) Py_DECREF(owner);
  return call_finish(&call, status, column, NULL);
}

/* A byte tensor on the CPU, seen through the buffer protocol. It is laid out as a handle. */
static PyTypeObject *bytes_type;

static int get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
  static char nothing;
  const colxchg_column *column = ((struct handle *)self)->column;
  void *data = colxchg_column_view(column)->data;
  return PyBuffer_FillInfo(buffer, self, data ? data : &nothing, colxchg_column_length(column),
                           colxchg_column_is_read_only(column), flags);
}

static PyObject *bytes_wrap(colxchg_column *column) {
  struct handle *bytes = (struct handle *)PyType_GenericAlloc(bytes_type, 0);
  if (bytes)
    bytes->column = column;
  else
    KEEPING_EXCEPTION(colxchg_column_release(column));
  return (PyObject *)bytes;
}

static PyObject *serialize(PyObject *Py_UNUSED(module), PyObject *object) {
  const struct handle *handle = handle_of(object);
  colxchg_column *header = NULL, *data = NULL;
  colxchg_error error;
  colxchg_status status = COLXCHG_OK;
  if (!handle) return refuse_type(object, "a Column");
  WITHOUT_GIL(status = colxchg_column_serialize(handle->column, NULL, &header, &data, &error));
  if (status) return call_fail(&error, status);
  return Py_BuildValue("NN", bytes_wrap(header), bytes_wrap(data));
}

static PyObject *deserialize(PyObject *Py_UNUSED(module), PyObject *args) {
  struct handle *header = NULL, *data = NULL;
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  if (!PyArg_ParseTuple(args, "O!O!", handle_type, &header, handle_type, &data)) return NULL;
  WITHOUT_GIL(status = colxchg_column_deserialize(header->column, data->column, NULL, &column,
                                                  &call.error));
  /* Nothing is exported here, so a type or version that is not known is bad input too. */
  return call_finish(&call, status == COLXCHG_UNSUPPORTED ? COLXCHG_INVALID : status, column, NULL);
}

bool buffer_init(PyObject *module) {
  static PyMethodDef functions[] = {{"from_address", from_address, METH_VARARGS},
                                    {"serialize", serialize, METH_O},
                                    {"deserialize", deserialize, METH_VARARGS},
                                    {NULL}};
  static PyType_Slot slots[] = {{Py_tp_dealloc, handle_free}, {Py_bf_getbuffer, get_buffer}, {0}};
  static PyType_Spec spec = {"colxchg._native.Bytes", sizeof(struct handle), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  bytes_type = (PyTypeObject *)PyType_FromSpec(&spec);
  return bytes_type && PyModule_AddFunctions(module, functions) == 0;
}
