/* from_arrow: array, device and stream capsules. */
#include "binding.h"

#include <string.h>

static void *struct_in(PyObject *capsule, enum capsule_kind kind) {
  return PyCapsule_IsValid(capsule, capsule_names[kind])
             ? PyCapsule_GetPointer(capsule, capsule_names[kind])
             : NULL;
}

/* A struct leaves its capsule before the GIL is dropped, so that no other thread takes it too. All
 * zeros is a released struct of any kind. */
static void move_out(PyObject *capsule, void *contents, size_t size, void *out) {
  EXCLUSIVELY(capsule, (memcpy(out, contents, size), memset(contents, 0, size)));
}

static PyObject *from_pair(PyObject *pair, struct call *call) {
  const bool is_pair = PyTuple_Check(pair) && PyTuple_Size(pair) == 2;
  PyObject *second = is_pair ? PyTuple_GetItem(pair, 1) : NULL;
  const struct ArrowSchema *schema =
      is_pair ? struct_in(PyTuple_GetItem(pair, 0), CAPSULE_SCHEMA) : NULL;
  struct ArrowDeviceArray *on_device = struct_in(second, CAPSULE_DEVICE_ARRAY);
  struct ArrowArray *array = on_device ? &on_device->array : struct_in(second, CAPSULE_ARRAY);
  if (!schema || !array)
    return PyErr_Format(PyExc_ValueError,
                        "expected an arrow_schema capsule and an arrow_array or arrow_device_array "
                        "capsule, but got %.200R",
                        pair);
  struct handle *result = handle_reserve();
  if (!result) return NULL;
  struct ArrowDeviceArray moved = {.device_type = ARROW_DEVICE_CPU};
  const size_t size = on_device ? sizeof *on_device : sizeof *array;
  move_out(second, array, size, &moved);
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL_IF(
      !call_stays_on_cpu(call, moved.device_type),
      status = colxchg_from_arrow_device(schema, &moved, &call->options, &column, &call->error));
  if (status) {
    if (moved.array.release) EXCLUSIVELY(second, memcpy(array, &moved, size));
    call_fail(&call->error, status);
  }
  return handle_fill(result, column);
}

/* The result of the first of two methods that the object has; NULL with no exception if neither. */
static PyObject *call_either(PyObject *object, PyObject *first, PyObject *second) {
  PyObject *method = NULL;
  if (!find_attribute(object, first, &method) ||
      (!method && !find_attribute(object, second, &method)) || !method)
    return NULL;
  PyObject *result = PyObject_CallNoArgs(method);
  Py_DECREF(method);
  return result;
}

static colxchg_stream *open_capsule(PyObject *capsule) {
  struct ArrowArrayStream *plain = struct_in(capsule, CAPSULE_STREAM);
  struct ArrowDeviceArrayStream *on_device = struct_in(capsule, CAPSULE_DEVICE_STREAM);
  colxchg_stream *stream = NULL;
  colxchg_error error;
  colxchg_status status = COLXCHG_OK;
  if (!plain && !on_device) {
    PyErr_Format(PyExc_ValueError, "%.200R is not an Arrow stream capsule", capsule);
    return NULL;
  }
  union {
    struct ArrowArrayStream plain;
    struct ArrowDeviceArrayStream on_device;
  } moved;
  void *contents = plain ? (void *)plain : on_device;
  const size_t size = plain ? sizeof *plain : sizeof *on_device;
  move_out(capsule, contents, size, &moved);
  WITHOUT_GIL(status = plain ? colxchg_stream_from_arrow(&moved.plain, &stream, &error)
                             : colxchg_stream_from_arrow_device(&moved.on_device, &stream, &error));
  if (!status) return stream;
  if (plain ? moved.plain.release != NULL : moved.on_device.release != NULL)
    EXCLUSIVELY(capsule, memcpy(contents, &moved, size));
  stream_fail(&error, status);
  return NULL;
}

colxchg_stream *arrow_open_stream(PyObject *object, const char *wanted) {
  PyObject *capsule =
      PyCapsule_CheckExact(object)
          ? Py_NewRef(object)
          : call_either(object, names.__arrow_c_device_stream__, names.__arrow_c_stream__);
  if (!capsule && !PyErr_Occurred()) refuse_type(object, wanted);
  if (!capsule) return NULL;
  colxchg_stream *stream = open_capsule(capsule);
  KEEPING_EXCEPTION(Py_DECREF(capsule));
  return stream;
}

static PyObject *from_stream(PyObject *object, struct call *call) {
  colxchg_stream *stream = arrow_open_stream(
      object, "Arrow capsules, or an object with __arrow_c_array__, __arrow_c_stream__ "
              "or their device forms (tensors go to from_dlpack)");
  colxchg_column *column = NULL;
  if (!stream) return NULL;
  struct pause pause;
  pause_begin(&pause);
  const colxchg_status status =
      colxchg_stream_collect(stream, &call->options, &column, &call->error);
  colxchg_stream_release(stream);
  pause_end(&pause);
  if (!status && !PyErr_Occurred()) return handle_wrap(column, NULL);
  KEEPING_EXCEPTION(colxchg_column_release(column));
  return stream_fail(&call->error, status);
}

static PyObject *from_column(const struct handle *handle, struct call *call) {
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  if (!call_follow(call, handle->column)) return NULL;
  WITHOUT_GIL(status =
                  colxchg_from_chunks(1, &handle->column, &call->options, &column, &call->error));
  return call_finish(call, status, column, NULL);
}

/* nanoarrow offers an array whatever its chunks, and raises ValueError unless it has just one. */
static bool may_try_stream(PyObject *object) {
  bool offers = false;
  if (!PyErr_Occurred()) return true;
  if (PyErr_ExceptionMatches(PyExc_ValueError))
    KEEPING_EXCEPTION(offers = PyObject_HasAttr(object, names.__arrow_c_stream__));
  if (offers) PyErr_Clear();
  return offers;
}

/* The package reads the tables of other libraries, and gives None for any other object. */
static PyObject *from_table(PyObject *object, PyObject *const *values, struct call *call) {
  PyObject *result = PyObject_CallFunctionObjArgs(
      package.import_table, object, values[0] ? values[0] : Py_None,
      values[1] ? values[1] : Py_None, values[2] ? values[2] : Py_None, NULL);
  if (result != Py_None) return result;
  Py_DECREF(result);
  return PyTuple_CheckExact(object) ? from_pair(object, call) : from_stream(object, call);
}

static PyObject *from_object(PyObject *object, PyObject *const *values) {
  struct call call;
  struct producer producer;
  const struct handle *handle = handle_of(object);
  if (!call_begin(&call, handle, values[0], values[1], values[2])) return NULL;
  if (handle) return from_column(handle, &call);
  if (PyTuple_CheckExact(object) && PyTuple_Size(object) &&
      PyCapsule_CheckExact(PyTuple_GetItem(object, 0)))
    return from_pair(object, &call);
  colxchg_column *numbers = pyarrow_import_numbers(object, &call);
  if (numbers) return handle_wrap(numbers, NULL);
  if (!producer_find((PyObject *)Py_TYPE(object), &producer)) return NULL;
  if (producer.is_pylibcudf) return from_table(object, values, &call);
  PyObject *pair = call_either(object, names.__arrow_c_device_array__, names.__arrow_c_array__);
  if (!pair) return may_try_stream(object) ? from_table(object, values, &call) : NULL;
  PyObject *result = from_pair(pair, &call);
  KEEPING_EXCEPTION(Py_DECREF(pair));
  return result;
}

static PyObject *from_arrow(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                            PyObject *given) {
  PyObject *const keys[] = {names.device, names.copy, names.stream, names.allocator, NULL};
  PyObject *values[4] = {NULL};
  return parse_keywords("from_arrow", args, count, 1, given, keys, values)
             ? import_with_pool(from_object, args[0], values)
             : NULL;
}

bool arrow_import_init(PyObject *module) {
  static PyMethodDef functions[] = {
      {"from_arrow", METHOD(from_arrow), METH_FASTCALL | METH_KEYWORDS,
       "from_arrow(obj, /, *, device=None, copy=None, stream=None, allocator=None)\n--\n\n"
       "Arrow data as a read-only Column that shares its memory.\n\n"
       "`obj` offers Arrow's array, device or stream capsules, or is such a capsule or pair. A\n"
       "stream is read to its end, and its batches become the chunks. `device` moves the data, on\n"
       "`stream`. `copy` is True (always), False (never) or None (if needed). `allocator` is\n"
       "'torch', 'cupy' or 'rmm': the pool that supplies new GPU memory.\n\n"
       "It also takes cuDF's and pylibcudf's tables and columns, a Polars LazyFrame, a\n"
       "pyarrow.dataset, a Hugging Face Dataset, a mapping of columns, and any iterable of record\n"
       "batches."},
      {NULL}};
  return PyModule_AddFunctions(module, functions) == 0;
}
