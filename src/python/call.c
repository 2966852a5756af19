/* Python's arguments as the library's options, and its failures as exceptions. */
#include "binding.h"

#include <string.h>

PyObject *text_object(const char *text) {
  return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : none();
}

bool module_add_type(PyObject *module, PyType_Spec *spec) {
  PyObject *type = PyType_FromSpec(spec);
  const bool good = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
  Py_XDECREF(type);
  return good;
}

bool find_attribute(PyObject *object, PyObject *name, PyObject **out) {
  *out = PyObject_GetAttr(object, name);
  if (!*out && !PyErr_ExceptionMatches(PyExc_AttributeError)) return false;
  if (!*out) PyErr_Clear();
  return true;
}

bool has_attribute(PyObject *object, PyObject *name, bool *out) {
  PyObject *found = NULL;
  const bool good = find_attribute(object, name, &found);
  *out = found;
  Py_XDECREF(found);
  return good;
}

static PyObject *dict_item(PyObject *dict, PyObject *key) {
#ifdef Py_GIL_DISABLED
  PyObject *item = NULL;
  if (PyDict_GetItemRef(dict, key, &item) < 0) PyErr_Clear();
  return item;
#else
  return Py_XNewRef(PyDict_GetItem(dict, key));
#endif
}

PyObject *loaded_global(PyObject *module_name, PyObject *name) {
  PyObject *module = dict_item(PyImport_GetModuleDict(), module_name);
  PyObject *value =
      module && PyModule_Check(module) ? dict_item(PyModule_GetDict(module), name) : NULL;
  Py_XDECREF(module);
  return value;
}

PyObject *call_method(PyObject *object, PyObject *name) {
  return PyObject_VectorcallMethod(name, &object, 1, NULL);
}

PyObject *refuse_type(PyObject *object, const char *wanted) {
  return PyErr_Format(PyExc_TypeError, "expected %s, but got %R", wanted, Py_TYPE(object));
}

bool parse_keywords(const char *function, PyObject *const *args, Py_ssize_t count,
                    Py_ssize_t wanted, PyObject *given, PyObject *const *keys, PyObject **values) {
  if (count != wanted) {
    PyErr_Format(PyExc_TypeError, "%s() takes %zd positional argument(s), but %zd were given",
                 function, wanted, count);
    return false;
  }
  for (Py_ssize_t i = 0, total = given ? PyTuple_Size(given) : 0; i < total; i++) {
    PyObject *key = PyTuple_GetItem(given, i);
    int slot = 0;
    while (keys[slot] && keys[slot] != key) slot++;
    /* Keywords are nearly always interned, but need not be. */
    if (!keys[slot])
      for (slot = 0; keys[slot] && PyUnicode_Compare(keys[slot], key) != 0;) slot++;
    if (!keys[slot]) {
      PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", function, key);
      return false;
    }
    values[slot] = args[count + i] == Py_None ? NULL : args[count + i];
  }
  return true;
}

static bool read_device(PyObject *device, colxchg_options *options) {
  unsigned long long flags = 0;
  PyObject *parsed = PyObject_CallFunctionObjArgs(package.parse_device, device, NULL);
  const bool good =
      parsed && PyArg_ParseTuple(parsed, "iiK", &options->device.type, &options->device.id, &flags);
  options->flags |= flags;
  Py_XDECREF(parsed);
  return good;
}

bool call_set_stream(struct call *call, PyObject *stream) {
  PyObject *number = stream, *parsed = NULL;
  unsigned long long flags = 0;
  if (!PyLong_CheckExact(stream)) {
    parsed = PyObject_CallFunctionObjArgs(package.parse_stream, stream, NULL);
    if (!parsed || !PyArg_ParseTuple(parsed, "OK", &number, &flags)) {
      Py_XDECREF(parsed);
      return false;
    }
  }
  call->options.flags |= flags;
  if (flags & COLXCHG_FLAG_SYCL_QUEUE) call->sycl_queue = stream;
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
  /* Linux maps nothing this low, so such a number is a mistake that the driver would crash on. */
  enum { PER_THREAD = 2, LOWEST_ADDRESS = 4096 };
  if (overflow || value < -1 || (value > PER_THREAD && value < LOWEST_ADDRESS))
    PyErr_Format(
        PyExc_ValueError,
        "stream is %R; pass a stream or its handle, 1 for the legacy default stream, 2 for "
        "the per-thread one, or -1 for no ordering",
        number);
  else if (value == -1)
    call->options.flags |= COLXCHG_FLAG_NO_SYNC;
  else if (value > 1)
    call->options.stream = PyLong_AsVoidPtr(number);
  call->has_stream = call->has_named_stream = true;
  Py_XDECREF(parsed);
  return !PyErr_Occurred();
}

/* A number that no double holds exactly: the nearest double, and the sign of the error. */
static bool read_inexact(PyObject *fill, colxchg_scalar *out) {
  PyObject *nearest = PyNumber_Float(fill);
  const int is_above = nearest ? PyObject_RichCompareBool(fill, nearest, Py_GT) : -1;
  if (is_above >= 0)
    *out = (colxchg_scalar){COLXCHG_SCALAR_ROUNDED, .integer = is_above ? 1 : -1,
                            .real = PyFloat_AsDouble(nearest)};
  Py_XDECREF(nearest);
  return is_above >= 0;
}

bool read_fill(PyObject *fill, colxchg_scalar *out) {
  int overflow = 0;
  if (PyBytes_Check(fill))
    *out = (colxchg_scalar){COLXCHG_SCALAR_BYTES, (uint32_t)PyBytes_Size(fill),
                            .bytes = PyBytes_AsString(fill)};
  else if (PyFloat_Check(fill))
    *out = (colxchg_scalar){COLXCHG_SCALAR_FLOAT, .real = PyFloat_AsDouble(fill)};
  else if (!PyLong_Check(fill))
    return read_inexact(fill, out);
  else
    *out = (colxchg_scalar){COLXCHG_SCALAR_INT,
                            .integer = PyLong_AsLongLongAndOverflow(fill, &overflow)};
  if (overflow)
    *out =
        (colxchg_scalar){COLXCHG_SCALAR_UINT, .integer = (int64_t)PyLong_AsUnsignedLongLong(fill)};
  return !PyErr_Occurred();
}

bool call_begin(struct call *call, const struct handle *source, PyObject *device, PyObject *copy,
                PyObject *stream) {
  call->options = (colxchg_options){.size = sizeof call->options};
  call->has_stream = call->has_named_stream = false;
  call->sycl_queue = NULL;
  if (source) {
    call->options.copy = source->copy;
    call->options.flags = source->flags;
    if (source->fill && !read_fill(source->fill, &call->fill)) return false;
    if (source->fill) call->options.fill = &call->fill;
  }
  if (copy && copy != Py_None) {
    if (!PyBool_Check(copy)) return refuse_type(copy, "True, False or None for copy");
    call->options.copy = copy == Py_True ? COLXCHG_COPY_ALWAYS : COLXCHG_COPY_NEVER;
  }
  if (device && device != Py_None && !read_device(device, &call->options)) return false;
  if (stream) stream = call_take_pool(call, stream);
  return !stream || stream == Py_None || call_set_stream(call, stream);
}

bool call_stays_on_cpu(const struct call *call, int32_t device_type) {
  return device_type == COLXCHG_DEVICE_CPU && call->options.device.type <= COLXCHG_DEVICE_CPU &&
         call->options.copy != COLXCHG_COPY_ALWAYS;
}

PyObject *call_fail(const colxchg_error *error, colxchg_status status) {
  PyObject *type = PyExc_RuntimeError;
  if (PyErr_Occurred()) return NULL;
  if (status == COLXCHG_INVALID) type = PyExc_ValueError;
  if (status == COLXCHG_OUT_OF_RANGE) type = PyExc_IndexError;
  if (status == COLXCHG_OUT_OF_MEMORY) type = PyExc_MemoryError;
  if (status == COLXCHG_UNSUPPORTED || status == COLXCHG_WOULD_COPY || status == COLXCHG_HAS_NULLS)
    type = PyExc_BufferError;
  const bool wants_fill = status == COLXCHG_HAS_NULLS && strstr(error->message, "fill");
  return PyErr_Format(type, "%s%s", error->message,
                      wants_fill ? " (pass fill=, or export column.with_options(fill=...))" : "");
}

PyObject *call_fail_as(PyObject *type, const colxchg_error *error, colxchg_status status) {
  if (PyErr_Occurred()) return NULL;
  return PyErr_Format(status == COLXCHG_OUT_OF_MEMORY ? PyExc_MemoryError : type, "%s",
                      error->message);
}

PyObject *call_finish(const struct call *call, colxchg_status status, colxchg_column *column,
                      const struct handle *like) {
  return status ? call_fail(&call->error, status) : handle_wrap(column, like);
}
