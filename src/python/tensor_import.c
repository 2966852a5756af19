/* from_dlpack: a producer's exchange table, its __dlpack__, or a bare capsule. */
#include "binding.h"

#include <string.h>

/* The keywords of __dlpack__ are `stream`, `max_version` and `copy`: each range of them, by its
 * start and its end. */
static PyObject *keywords[2][4], *version;

static colxchg_column *take(void *tensor, bool legacy, struct call *call) {
  const DLManagedTensorVersioned *versioned = tensor;
  int32_t device_type = COLXCHG_DEVICE_CPU;
  if (legacy)
    device_type = (int32_t)((DLManagedTensor *)tensor)->dl_tensor.device.device_type;
  else if (versioned->version.major == DLPACK_MAJOR_VERSION)
    device_type = (int32_t)versioned->dl_tensor.device.device_type;
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  const colxchg_producer *producer = call->options.producer;
  if (producer && device_type == COLXCHG_DEVICE_CPU && !producer->will_write)
    call->options.producer = producer = NULL;
  if (producer) Py_INCREF((PyObject *)producer->context);
  WITHOUT_GIL_IF(
      !call_stays_on_cpu(call, device_type),
      status = legacy ? colxchg_from_dlpack_legacy(tensor, &call->options, &column, &call->error)
                      : colxchg_from_dlpack(tensor, &call->options, &column, &call->error));
  if (producer && status) Py_DECREF((PyObject *)producer->context);
  call->options.producer = NULL;
  if (status) call_fail(&call->error, status);
  return column;
}

static colxchg_column *take_or_delete(DLManagedTensorVersioned *tensor, struct call *call) {
  colxchg_column *column = take(tensor, false, call);
  if (!column && tensor->deleter) KEEPING_EXCEPTION(tensor->deleter(tensor));
  return column;
}

/* CuPy divides a negative stride by the element's size as if it were unsigned. No memory is as
 * large as the stride that results, so it is unambiguous. */
static void repair_strides(DLTensor *tensor) {
  const int64_t size = tensor->dtype.bits * tensor->dtype.lanes / 8, farthest = INT64_C(1) << 48;
  const DLDeviceType type = tensor->device.device_type;
  if ((type != kDLCUDA && type != kDLCUDAManaged) || size < 2 || !tensor->strides ||
      tensor->ndim > COLXCHG_MAX_RANK)
    return;
  const uint64_t wrap = UINT64_MAX / (uint64_t)size + 1;
  for (int32_t axis = 0; axis < tensor->ndim; axis++) {
    const uint64_t below = wrap - (uint64_t)tensor->strides[axis];
    if (below > 0 && below < (uint64_t)(farthest / size)) tensor->strides[axis] = -(int64_t)below;
  }
}

static colxchg_column *consume(PyObject *capsule, struct call *call) {
  const char *name = PyCapsule_CheckExact(capsule) ? PyCapsule_GetName(capsule) : NULL;
  const bool is_versioned = name && strcmp(name, "dltensor_versioned") == 0;
  if (!is_versioned && (!name || strcmp(name, "dltensor") != 0)) {
    PyErr_Format(PyExc_ValueError, "%R is not an unused DLPack capsule; export the tensor again",
                 capsule);
    return NULL;
  }
  void *tensor = PyCapsule_GetPointer(capsule, name);
  DLManagedTensorVersioned *versioned = tensor;
  if (!is_versioned)
    repair_strides(&((DLManagedTensor *)tensor)->dl_tensor);
  else if (versioned->version.major == DLPACK_MAJOR_VERSION)
    repair_strides(&versioned->dl_tensor);
  /* It is marked before the GIL is dropped, so that no other thread takes it too. */
  PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
  colxchg_column *column = take(tensor, !is_versioned, call);
  if (!column) PyCapsule_SetName(capsule, name);
  return column;
}

static colxchg_column *from_capsule(PyObject *capsule, struct call *call) {
  colxchg_column *column = NULL;
  EXCLUSIVELY(capsule, column = consume(capsule, call));
  return column;
}

/* The `stream` that __dlpack__ is given. */
static PyObject *stream_for(PyObject *object, bool names_stream, struct call *call,
                            bool *on_oneapi) {
  PyObject *pair = NULL, *method = NULL;
  int type = COLXCHG_DEVICE_CPU, id = 0;
  if (!find_attribute(object, names.__dlpack_device__, &method)) return NULL;
  const bool good =
      !method || ((pair = PyObject_CallNoArgs(method)) && PyArg_Parse(pair, "(ii)", &type, &id));
  Py_XDECREF(method);
  Py_XDECREF(pair);
  if (!good) return NULL;
  *on_oneapi = type == COLXCHG_DEVICE_ONEAPI;
  if (*on_oneapi && call->sycl_queue) return Py_NewRef(call->sycl_queue);
  if (type != COLXCHG_DEVICE_CUDA && type != COLXCHG_DEVICE_CUDA_MANAGED && type != kDLROCM)
    return none();
  if (call->options.flags & COLXCHG_FLAG_NO_SYNC) return PyLong_FromLong(-1);
  /* Given no stream, PyTorch would not order the tensor before ROCm's default one. */
  if (type == kDLROCM) return PyLong_FromLong(0);
  if (names_stream && type == COLXCHG_DEVICE_CUDA && !call_follow_tensor(call, object, id))
    return NULL;
  return call->options.stream && !call->sycl_queue ? PyLong_FromVoidPtr(call->options.stream)
                                                   : PyLong_FromLong(1);
}

/* Given no queue, dpctl orders nothing, so the column is made ready after the array's own. */
static colxchg_column *after_own_queue(PyObject *object, PyObject *capsule,
                                       const struct call *call) {
  struct call own = *call;
  PyObject *queue = NULL;
  bool good = (call->options.flags & COLXCHG_FLAG_NO_SYNC) ||
              find_attribute(object, names.sycl_queue, &queue);
  if (queue && call->has_stream) {
    /* The call already has a CUDA stream, so the host waits for the queue. */
    PyObject *result = call_method(queue, names.wait);
    good = result;
    Py_XDECREF(result);
  } else if (queue) {
    good = call_set_stream(&own, queue);
  }
  colxchg_column *column = good ? from_capsule(capsule, &own) : NULL;
  KEEPING_EXCEPTION(Py_XDECREF(queue));
  return column;
}

static colxchg_column *from_method(PyObject *object, const struct producer *producer,
                                   struct call *call) {
  bool on_oneapi = false;
  PyObject *stream = producer->is_numpy
                         ? none()
                         : stream_for(object, producer->has_interface && !producer->is_immutable,
                                      call, &on_oneapi);
  if (!stream) return NULL;
  /* A stream of None is the default, and NumPy is quicker for not having to parse it. */
  const int first = stream == Py_None, end = call->options.copy == COLXCHG_COPY_NEVER ? 3 : 2;
  PyObject *args[] = {object, first ? object : stream, version, Py_False};
  PyObject *capsule =
      PyObject_VectorcallMethod(names.__dlpack__, args + first, 1, keywords[first][end]);
  if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    capsule = PyObject_VectorcallMethod(names.__dlpack__, args, 1, first ? NULL : keywords[0][1]);
  }
  Py_DECREF(stream);
  if (!capsule) return NULL;
  colxchg_column *column =
      on_oneapi && first ? after_own_queue(object, capsule, call) : from_capsule(capsule, call);
  KEEPING_EXCEPTION(Py_DECREF(capsule));
  return column;
}

/* The same memory, imported again so that it is also ready after the call's stream. Takes `column`.
 */
static colxchg_column *after_stream(colxchg_column *column, struct call *call) {
  const colxchg_options sharing = {.size = sizeof sharing,
                                   .copy = COLXCHG_COPY_NEVER,
                                   .flags = call->options.flags & COLXCHG_FLAG_SYCL_QUEUE,
                                   .stream = call->options.stream};
  DLManagedTensorVersioned *tensor = NULL;
  colxchg_status status = COLXCHG_OK;
  if (!column) return NULL;
  WITHOUT_GIL(status = colxchg_to_dlpack_v1(column, &sharing, &tensor, &call->error));
  KEEPING_EXCEPTION(colxchg_column_release(column));
  if (status) call_fail(&call->error, status);
  return tensor ? take_or_delete(tensor, call) : NULL;
}

static bool needs_stream(const colxchg_column *column, const struct call *call) {
  return call->has_stream && !(call->options.flags & COLXCHG_FLAG_NO_SYNC) &&
         colxchg_column_view(column) && colxchg_column_device(column).type != COLXCHG_DEVICE_CPU;
}

/* An exchange table never synchronises, so its tensor is ready on the producer's current stream. On
 * any device but the CPU and CUDA, __dlpack__ orders the streams, or says what is wrong. */
static colxchg_column *from_table(PyObject *object, const struct producer *producer,
                                  struct call *call) {
  const DLPackExchangeAPI *table = producer->table;
  DLManagedTensorVersioned *tensor = NULL;
  if (table->managed_tensor_from_py_object_no_sync(object, &tensor) == 0 && tensor) {
    if (tensor->version.major != DLPACK_MAJOR_VERSION) return take_or_delete(tensor, call);
    const DLDevice device = tensor->dl_tensor.device;
    void *current = NULL;
    if (device.device_type == kDLCPU || (call->options.flags & COLXCHG_FLAG_NO_SYNC))
      return take_or_delete(tensor, call);
    if (device.device_type == kDLCUDA &&
        table->current_work_stream(kDLCUDA, device.device_id, &current) == 0) {
      if (call->sycl_queue || (call->has_stream && call->options.stream != current)) {
        struct call first = {.options = {.size = sizeof first.options,
                                         .stream = current,
                                         .producer = call->options.producer}};
        call->options.producer = NULL;
        return after_stream(take_or_delete(tensor, &first), call);
      }
      call->options.stream = current;
      call->has_stream = true;
      return take_or_delete(tensor, call);
    }
    if (tensor->deleter) KEEPING_EXCEPTION(tensor->deleter(tensor));
  }
  if (PyErr_Occurred() && !producer->has_dlpack) return NULL;
  PyErr_Clear();
  return from_method(object, producer, call);
}

static int is_true(PyObject *result) {
  const int truth = result ? PyObject_IsTrue(result) : -1;
  Py_XDECREF(result);
  return truth;
}

/* The tensor with any lazy negation or conjugation applied, since DLPack would drop those. */
static PyObject *resolve(PyObject *object, const struct call *call) {
  const int tracked = is_true(PyObject_GetAttr(object, names.requires_grad));
  if (tracked > 0)
    PyErr_SetString(PyExc_BufferError,
                    "the tensor requires a gradient, which cannot follow it; pass tensor.detach()");
  if (tracked) return NULL;
  PyObject *const steps[][2] = {{names.is_neg, names.resolve_neg},
                                {names.is_conj, names.resolve_conj}};
  Py_INCREF(object);
  for (int i = 0; i < 2 && object; i++) {
    const int lazy = is_true(call_method(object, steps[i][0]));
    if (!lazy) continue;
    if (lazy > 0 && call->options.copy == COLXCHG_COPY_NEVER)
      PyErr_Format(
          PyExc_BufferError,
          "the tensor's %U() is true, so its memory does not hold its values; allow a copy, "
          "or pass tensor.%U()",
          steps[i][0], steps[i][1]);
    PyObject *resolved = PyErr_Occurred() ? NULL : call_method(object, steps[i][1]);
    Py_DECREF(object);
    object = resolved;
  }
  return object;
}

static colxchg_column *from_column(colxchg_column *source, struct call *call) {
  colxchg_column *column = NULL;
  void *tensor = NULL;
  colxchg_status status = COLXCHG_OK;
  if (!call_follow(call, source)) return NULL;
  if (colxchg_column_view(source))
    WITHOUT_GIL_IF(!call_stays_on_cpu(call, colxchg_column_device(source).type),
                   status = colxchg_column_move(source, &call->options, &column, &call->error));
  else
    status = tensor_export(source, call, false, &tensor);
  if (status) call_fail(&call->error, status);
  if (!tensor) return column;
  call->options.copy = COLXCHG_COPY_IF_NEEDED;
  call->options.device = (colxchg_device){0, 0};
  const DLDeviceType type = ((DLManagedTensorVersioned *)tensor)->dl_tensor.device.device_type;
  /* A CUDA stream may have made the tensor, which on oneAPI is complete by now. */
  if (type == kDLOneAPI && !call->sycl_queue) call->options.stream = NULL;
  /* On CUDA the library recognises its own export, and keeps that column's ready event. */
  if (type == kDLCUDA) call->options.flags |= COLXCHG_FLAG_NO_SYNC;
  return take_or_delete(tensor, call);
}

/* The destination of a copy must remain the same column, so that the write updates its ready event.
 * Other imports may make a new column. */
static colxchg_column *from_column_afresh(colxchg_column *source, struct call *call) {
  if (!needs_stream(source, call)) return from_column(source, call);
  colxchg_column_retain(source);
  return after_stream(source, call);
}

/* Anything that offers __cuda_array_interface__; the package reads it. */
static colxchg_column *from_interface(PyObject *object, struct call *call) {
  PyObject *stream = (call->options.flags & COLXCHG_FLAG_NO_SYNC)
                         ? PyLong_FromLong(-1)
                         : PyLong_FromVoidPtr(call->options.stream);
  PyObject *result = PyObject_CallFunction(package.import_interface, "ON", object, stream);
  colxchg_column *column =
      result ? from_column_afresh(((struct handle *)result)->column, call) : NULL;
  Py_XDECREF(result);
  return column;
}

/* The package converts the NumPy arrays that DLPack cannot express. For any other object, the
 * exception of its export stands. */
static colxchg_column *from_array(PyObject *object, struct call *call) {
  PyObject *type = NULL, *value = NULL, *trace = NULL;
  PyErr_Fetch(&type, &value, &trace);
  PyObject *result = PyObject_CallFunctionObjArgs(
      package.import_array, object, call->options.copy == COLXCHG_COPY_NEVER ? Py_False : Py_True,
      NULL);
  const struct handle *handle = result ? handle_of(result) : NULL;
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  if (handle)
    WITHOUT_GIL(status =
                    colxchg_column_move(handle->column, &call->options, &column, &call->error));
  if (status) call_fail(&call->error, status);
  if (result && !handle) PyErr_Restore(Py_NewRef(type), Py_XNewRef(value), Py_XNewRef(trace));
  PyObject *const held[] = {result, type, value, trace};
  for (int i = 0; i < 4; i++) KEEPING_EXCEPTION(Py_XDECREF(held[i]));
  return column;
}

static colxchg_column *from_producer(PyObject *object, const struct producer *producer,
                                     struct call *call) {
  colxchg_producer tie;
  producer_tie(call, object, producer, &tie);
  colxchg_column *column = PyCapsule_CheckExact(object) ? from_capsule(object, call)
                           : producer->table            ? from_table(object, producer, call)
                                                        : from_method(object, producer, call);
  call->options.producer = NULL;
  return column || !PyErr_ExceptionMatches(PyExc_BufferError) ? column : from_array(object, call);
}

colxchg_column *tensor_import(PyObject *object, struct call *call) {
  struct producer producer;
  if (handle_of(object)) return from_column(handle_of(object)->column, call);
  if (!producer_find((PyObject *)Py_TYPE(object), &producer)) return NULL;
  if (producer.is_masked) {
    PyErr_SetString(PyExc_BufferError,
                    "the array has a mask, which would be lost; pass array.filled(value), or "
                    "pyarrow.array(array) to from_arrow");
    return NULL;
  }
  if (!producer.has_dlpack && !producer.table) {
    if (PyCapsule_CheckExact(object)) return from_producer(object, &producer, call);
    if (producer.is_time) return from_array(object, call);
    if (PyObject_CheckBuffer(object)) return buffer_import(object, call);
    /* A proxy has the method although its type does not. */
    if (!has_attribute(object, names.__dlpack__, &producer.has_dlpack)) return NULL;
    if (!producer.has_dlpack) return from_interface(object, call);
  }
  object = producer.is_lazy ? resolve(object, call) : Py_NewRef(object);
  if (!object) return NULL;
  colxchg_column *column = from_producer(object, &producer, call);
  KEEPING_EXCEPTION(Py_DECREF(object));
  return column;
}

static PyObject *from_object(PyObject *object, PyObject *const *values) {
  const struct handle *handle = handle_of(object);
  struct call call;
  if (!call_begin(&call, handle, values[0], values[1], values[2])) return NULL;
  struct handle *result = handle_reserve();
  if (!result) return NULL;
  return handle_fill(result, handle ? from_column_afresh(handle->column, &call)
                                    : tensor_import(object, &call));
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                             PyObject *given) {
  PyObject *const keys[] = {names.device, names.copy, names.stream, names.allocator, NULL};
  PyObject *values[4] = {NULL};
  return parse_keywords("from_dlpack", args, count, 1, given, keys, values)
             ? import_with_pool(from_object, args[0], values)
             : NULL;
}

bool tensor_import_init(PyObject *module) {
  static PyMethodDef functions[] = {
      {"from_dlpack", METHOD(from_dlpack), METH_FASTCALL | METH_KEYWORDS,
       "from_dlpack(obj, /, *, device=None, copy=None, stream=None, allocator=None)\n--\n\n"
       "A tensor as a Column that shares its memory.\n\n"
       "`obj` offers DLPack, the buffer protocol or __cuda_array_interface__, or is a DLPack\n"
       "capsule. `device` moves the data. `copy` is True (always), False (never) or None (if\n"
       "needed). The column is ready after the work that is queued on the producer's current\n"
       "stream (for dpctl and dpnp, the array's queue) and on `stream`. `allocator` is 'torch',\n"
       "'cupy' or 'rmm': the pool that supplies new GPU memory.\n\n"
       "A NumPy array that DLPack cannot express is converted: records, times and text become\n"
       "Arrow data."},
      {NULL}};
  PyObject *all = keywords[0][3] = PyTuple_Pack(3, names.stream, names.max_version, names.copy);
  return all && (keywords[0][1] = PyTuple_GetSlice(all, 0, 1)) &&
         (keywords[0][2] = PyTuple_GetSlice(all, 0, 2)) &&
         (keywords[1][2] = PyTuple_GetSlice(all, 1, 2)) &&
         (keywords[1][3] = PyTuple_GetSlice(all, 1, 3)) &&
         (version = Py_BuildValue("ii", DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION)) &&
         PyModule_AddFunctions(module, functions) == 0;
}
