/* The libraries that tensors come from: what they offer, their current streams, and autograd. */
#include "binding.h"

#include <string.h>

/* Looking for an attribute that is absent costs more than a whole import, so the answers for the
 * last few types are kept. */
enum { REMEMBERED_TYPES = 16 };
static struct producer producers[REMEMBERED_TYPES];
static int next_producer;

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static const DLPackExchangeAPI *table_in(PyObject *capsule) {
  if (!capsule || !PyCapsule_IsValid(capsule, "dlpack_exchange_api")) return NULL;
  const DLPackExchangeAPIHeader *header = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
  while (header && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  const DLPackExchangeAPI *table = (const DLPackExchangeAPI *)header;
  return table && table->managed_tensor_from_py_object_no_sync && table->current_work_stream ? table
                                                                                             : NULL;
}

static bool descends_from_pylibcudf(PyObject *type, bool *out) {
  *out = false;
  for (; type && !*out; type = PyType_GetSlot((PyTypeObject *)type, Py_tp_base)) {
    PyObject *label = PyObject_Repr(type);
    const char *text = label ? PyUnicode_AsUTF8AndSize(label, NULL) : NULL;
    *out = text && starts_with(text, "<class 'pylibcudf.");
    Py_XDECREF(label);
    if (!text) return false;
  }
  return true;
}

static bool recall_or_inspect(PyObject *type, struct producer *out) {
  for (int i = 0; i < REMEMBERED_TYPES; i++)
    if (producers[i].type == type) return *out = producers[i], true;
  PyObject *capsule = NULL, *label = PyObject_Repr(type);
  const char *text = label ? PyUnicode_AsUTF8AndSize(label, NULL) : NULL;
  if (!text || !descends_from_pylibcudf(type, &out->is_pylibcudf) ||
      !has_attribute(type, names.__dlpack__, &out->has_dlpack) ||
      !has_attribute(type, names.__cuda_array_interface__, &out->has_interface) ||
      !has_attribute(type, names.recordmask, &out->is_masked) ||
      !has_attribute(type, names.resolve_neg, &out->is_lazy) ||
      !find_attribute(type, names.__dlpack_c_exchange_api__, &capsule)) {
    Py_XDECREF(label);
    return false;
  }
  out->type = Py_NewRef(type);
  out->table = table_in(capsule);
  out->is_numpy = starts_with(text, "<class 'numpy.ndarray'>");
  out->is_time = starts_with(text, "<class 'numpy.datetime64'>") ||
                 starts_with(text, "<class 'numpy.timedelta64'>");
  out->is_immutable = starts_with(text, "<class 'jaxlib.");
  PyObject *forgotten = producers[next_producer].type;
  producers[next_producer] = *out;
  next_producer = (next_producer + 1) % REMEMBERED_TYPES;
  Py_XDECREF(forgotten);
  Py_XDECREF(capsule);
  Py_DECREF(label);
  return true;
}

bool producer_find(PyObject *type, struct producer *out) {
  bool good = false;
  EXCLUSIVELY(native_module, good = recall_or_inspect(type, out));
  return good;
}

void release_object(void *object) {
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  KEEPING_EXCEPTION(Py_DECREF((PyObject *)object));
  PyGILState_Release(state);
}

/* The legacy stream is NULL. */
static bool ask_stream(PyObject *tensor, int32_t gpu, bool *out_known, void **out) {
  struct producer producer;
  if (!producer_find((PyObject *)Py_TYPE(tensor), &producer)) return false;
  *out_known = producer.table && producer.table->current_work_stream(kDLCUDA, gpu, out) == 0;
  if (!*out_known) {
    PyErr_Clear();
    PyObject *stream = PyObject_CallFunction(package.current_stream, "Oi", tensor, gpu);
    *out_known = stream && stream != Py_None;
    if (*out_known) *out = PyLong_AsVoidPtr(stream);
    Py_XDECREF(stream);
  }
  if (*out_known && (uintptr_t)*out == 1) *out = NULL;
  return !PyErr_Occurred();
}

/* If the library was called from C, no Python call can raise the exception, so it is printed. */
static colxchg_status fail_callback(PyObject *tensor) {
  if (!pause_keep_exception()) PyErr_WriteUnraisable(tensor);
  return COLXCHG_INTERRUPTED;
}

static colxchg_status current_stream(void *tensor, colxchg_device device, void **out) {
  if (!Py_IsInitialized()) return COLXCHG_UNSUPPORTED;
  const PyGILState_STATE state = PyGILState_Ensure();
  bool known = false;
  colxchg_status status = COLXCHG_OK;
  KEEPING_EXCEPTION(status = ask_stream(tensor, device.id, &known, out) ? COLXCHG_OK
                                                                        : fail_callback(tensor));
  PyGILState_Release(state);
  return status || known ? status : COLXCHG_UNSUPPORTED;
}

static colxchg_status will_write(void *tensor) {
  if (!Py_IsInitialized()) return COLXCHG_OK;
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject *result = PyObject_CallFunctionObjArgs(package.will_write, tensor, NULL);
  const colxchg_status status = result ? COLXCHG_OK : fail_callback(tensor);
  Py_XDECREF(result);
  PyGILState_Release(state);
  return status;
}

void producer_tie(struct call *call, PyObject *tensor, const struct producer *producer,
                  colxchg_producer *storage) {
  const bool is_ordered = !producer->is_immutable &&
                          !(call->options.flags & COLXCHG_FLAG_NO_SYNC) &&
                          (producer->table || producer->has_interface || !call->has_named_stream);
  *storage = (colxchg_producer){tensor, is_ordered ? current_stream : NULL,
                                producer->is_lazy ? will_write : NULL, release_object};
  call->options.producer = is_ordered || producer->is_lazy ? storage : NULL;
}

bool call_follow_tensor(struct call *call, PyObject *tensor, int32_t gpu) {
  if (call->has_stream) return true;
  void *stream = NULL;
  if (!ask_stream(tensor, gpu, &call->has_stream, &stream)) return false;
  if (call->has_stream) call->options.stream = stream;
  return true;
}

bool call_follow(struct call *call, const colxchg_column *column) {
  const colxchg_device from = colxchg_column_device(column), to = call->options.device;
  /* A copy between two GPUs runs on the destination, so it cannot use the source's stream. */
  if (call->has_stream || from.type != COLXCHG_DEVICE_CUDA || to.type == COLXCHG_DEVICE_ONEAPI ||
      (to.type == COLXCHG_DEVICE_CUDA && to.id != from.id))
    return true;
  const colxchg_producer *producer = colxchg_column_producer(column);
  return !producer || producer->current_stream != current_stream ||
         call_follow_tensor(call, producer->context, from.id);
}

bool call_follow_both(struct call *call, const colxchg_column *dst, const colxchg_column *src) {
  const colxchg_device named = call->options.device;
  if (dst) call->options.device = colxchg_column_device(dst);
  const bool good = call_follow(call, dst) && call_follow(call, src);
  call->options.device = named;
  return good;
}

bool call_import_destination(const struct call *call, PyObject *object, colxchg_column **out) {
  struct call own;
  if (handle_of(object)) colxchg_column_retain(*out = handle_of(object)->column);
  if (*out || object == Py_None) return true;
  if (!call_begin(&own, NULL, NULL, Py_False, NULL)) return false;
  own.has_named_stream = call->has_named_stream;
  own.options.flags |= call->options.flags & COLXCHG_FLAG_NO_SYNC;
  *out = tensor_import(object, &own);
  return *out;
}

colxchg_status call_complete_write(struct call *call, PyObject *object, colxchg_column *written) {
  const int32_t type = colxchg_column_device(written).type;
  struct producer producer;
  if (type == COLXCHG_DEVICE_CPU || call->has_named_stream || handle_of(object)) return COLXCHG_OK;
  if (!producer_find((PyObject *)Py_TYPE(object), &producer)) return COLXCHG_OUT_OF_MEMORY;
  if (producer.table && type == COLXCHG_DEVICE_CUDA) return COLXCHG_OK;
  const colxchg_options on_host = {.size = sizeof on_host, .device = {COLXCHG_DEVICE_CPU, 0}};
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status = colxchg_column_wait(written, &on_host, &call->error));
  return status;
}
