/* __dlpack__, and DLPack's C exchange table. */
#include "binding.h"

static colxchg_status export_once(colxchg_column *column, const colxchg_options *options,
                                  bool legacy, void **out, colxchg_error *error) {
  return legacy ? colxchg_to_dlpack_legacy(column, options, (DLManagedTensor **)out, error)
                : colxchg_to_dlpack_v1(column, options, (DLManagedTensorVersioned **)out, error);
}

/* Whether an export under COLXCHG_COPY_NEVER returns quickly, and shares only what
 * COLXCHG_COPY_IF_NEEDED would share. */
static bool is_quick_to_try(const colxchg_column *column) {
  const colxchg_view *view = colxchg_column_view(column);
  const char *format = colxchg_column_format(column);
  for (int32_t axis = 0; view && axis < view->ndim; axis++)
    if (view->strides[axis] < 0) return false;
  return !format || format[0] != '+' || format[1] == 'w';
}

colxchg_status tensor_export(colxchg_column *column, struct call *call, bool legacy, void **out) {
  colxchg_status status = COLXCHG_WOULD_COPY;
  if (call_stays_on_cpu(call, colxchg_column_device(column).type) && is_quick_to_try(column)) {
    colxchg_options sharing = call->options;
    sharing.copy = COLXCHG_COPY_NEVER;
    status = export_once(column, &sharing, legacy, out, &call->error);
  }
  if (status == COLXCHG_WOULD_COPY)
    WITHOUT_GIL(status = export_once(column, &call->options, legacy, out, &call->error));
  return status;
}

static void delete_tensor(void *tensor, bool legacy) {
  DLManagedTensor *old = tensor;
  DLManagedTensorVersioned *versioned = tensor;
  KEEPING_EXCEPTION(legacy ? old->deleter(old) : versioned->deleter(versioned));
}

/* An export is ordered on the legacy stream, so the host waits for that stream's work so far. */
static colxchg_status wait_on_host(const DLTensor *tensor, colxchg_error *error) {
  const colxchg_view one_byte = {
      .data = tensor->data,
      .device = {(int32_t)tensor->device.device_type, tensor->device.device_id},
      .dtype = {COLXCHG_DTYPE_UINT, 8, 1}};
  const colxchg_options on_host = {.size = sizeof on_host, .device = {COLXCHG_DEVICE_CPU, 0}};
  colxchg_column *marker = NULL;
  colxchg_status status = colxchg_from_view(&one_byte, NULL, NULL, NULL, &marker, error);
  if (!status) status = colxchg_column_wait(marker, &on_host, error);
  colxchg_column_release(marker);
  return status;
}

static void *export_for_consumer(colxchg_column *column, struct call *call, bool legacy) {
  void *out = NULL;
  colxchg_status status = tensor_export(column, call, legacy, &out);
  if (!status && !call->has_stream) {
    const DLTensor *tensor = legacy ? &((DLManagedTensor *)out)->dl_tensor
                                    : &((DLManagedTensorVersioned *)out)->dl_tensor;
    /* A consumer that names no stream may read such memory from the host at once, as NumPy does. */
    if (tensor->data &&
        (tensor->device.device_type == kDLCUDAHost || tensor->device.device_type == kDLCUDAManaged))
      WITHOUT_GIL(status = wait_on_host(tensor, &call->error));
    if (status) delete_tensor(out, legacy);
  }
  /* DLPack specifies BufferError for any device that cannot be exported to. */
  if (status) call_fail(&call->error, status == COLXCHG_UNAVAILABLE ? COLXCHG_UNSUPPORTED : status);
  return status ? NULL : out;
}

static const char LEGACY[] = "dltensor", VERSIONED[] = "dltensor_versioned";

/* A consumer renames the capsule when it takes the tensor. */
static void delete_unused(PyObject *capsule) {
  const char *name = PyCapsule_GetName(capsule);
  if (name && name[0] == LEGACY[0])
    delete_tensor(PyCapsule_GetPointer(capsule, name), !PyCapsule_IsValid(capsule, VERSIONED));
}

static bool check_stream(const struct call *call, colxchg_device device, PyObject *stream) {
  const bool stays = !call->options.device.type || call->options.device.type == device.type;
  if (!stream || (call->options.flags & COLXCHG_FLAG_NO_SYNC)) return true;
  if (device.type == COLXCHG_DEVICE_CPU && stays)
    PyErr_Format(PyExc_ValueError, "stream is %R, but the CPU has no streams; pass None", stream);
  else if (device.type != kDLROCM && PyLong_Check(stream) && PyObject_Not(stream))
    PyErr_SetString(PyExc_ValueError, "DLPack forbids the stream 0 on CUDA; pass 1 for the legacy "
                                      "default stream, or 2 for the per-thread one");
  return !PyErr_Occurred();
}

PyObject *handle_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *given) {
  const struct handle *handle = (struct handle *)self;
  PyObject *const keys[] = {names.stream, names.max_version, names.dl_device, names.copy, NULL};
  PyObject *values[4] = {NULL};
  struct call call;
  long major = 0;
  if (!parse_keywords("__dlpack__", args, count, 0, given, keys, values) ||
      !call_begin(&call, handle, values[2], values[3], values[0]) ||
      !check_stream(&call, colxchg_column_device(handle->column), values[0]))
    return NULL;
  if (values[1]) {
    if (!PyTuple_Check(values[1]) || PyTuple_Size(values[1]) != 2)
      return refuse_type(values[1], "a pair of integers for max_version");
    major = PyLong_AsLong(PyTuple_GetItem(values[1], 0));
    if (major == -1 && PyErr_Occurred()) return NULL;
  }
  const bool legacy = major < 1;
  void *tensor = export_for_consumer(handle->column, &call, legacy);
  PyObject *capsule =
      tensor ? PyCapsule_New(tensor, legacy ? LEGACY : VERSIONED, delete_unused) : NULL;
  if (tensor && !capsule) delete_tensor(tensor, legacy);
  return capsule;
}

/* It may be called without the GIL, so it touches nothing of Python's. */
static int table_allocate(DLTensor *prototype, DLManagedTensorVersioned **out, void *context,
                          void (*set_error)(void *, const char *, const char *)) {
  colxchg_column *column = NULL;
  colxchg_error error;
  colxchg_status status = colxchg_column_allocate((colxchg_view *)prototype, NULL, &column, &error);
  if (!status) status = colxchg_to_dlpack_v1(column, NULL, out, &error);
  colxchg_column_release(column);
  if (status)
    set_error(context, status == COLXCHG_OUT_OF_MEMORY ? "MemoryError" : "BufferError",
              error.message);
  return status ? -1 : 0;
}

/* A column has an event and no current stream, so it is made ready on the stream that the table
 * reports. */
static int table_export(void *object, DLManagedTensorVersioned **out) {
  const struct handle *handle = handle_of(object);
  struct call call;
  if (!handle) return refuse_type(object, "a Column"), -1;
  if (!call_begin(&call, handle, NULL, NULL, NULL)) return -1;
  *out = export_for_consumer(handle->column, &call, false);
  return *out ? 0 : -1;
}

static int table_import(DLManagedTensorVersioned *tensor, void **out) {
  colxchg_column *column = NULL;
  struct call call;
  const colxchg_status status = colxchg_from_dlpack(tensor, NULL, &column, &call.error);
  if (status && tensor && tensor->deleter) tensor->deleter(tensor);
  *out = call_finish(&call, status, column, NULL);
  return *out ? 0 : -1;
}

static int table_stream(DLDeviceType Py_UNUSED(type), int32_t Py_UNUSED(id), void **out) {
  *out = NULL;
  return 0;
}

bool tensor_export_init(void) {
  /* No borrowed DLTensor is offered, since a copy would have no owner. */
  static DLPackExchangeAPI table = {.header = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, NULL},
                                    .managed_tensor_allocator = table_allocate,
                                    .managed_tensor_from_py_object_no_sync = table_export,
                                    .managed_tensor_to_py_object_no_sync = table_import,
                                    .current_work_stream = table_stream};
  PyObject *capsule = PyCapsule_New(&table, "dlpack_exchange_api", NULL);
  const bool good = capsule && PyObject_SetAttr((PyObject *)handle_type,
                                                names.__dlpack_c_exchange_api__, capsule) == 0;
  Py_XDECREF(capsule);
  return good;
}
