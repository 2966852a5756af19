/* A copy between two of PyTorch's tensors on one device, at the cost of its own `copy_`.
 *
 * It runs on their current stream, so it needs no event to be ordered. An event that only kept them
 * alive would cost a third of the call, so one serves a batch of copies. */
#include "binding.h"

/* More copies spread the event further, and more memory waits for it. */
enum { BATCH_COPIES = 32, BATCH_BYTES = 64 << 20, STREAMS = 8 };

/* The copies on one stream that no event covers yet. */
static struct batch {
  PyObject *last; /* a tuple of its two tensors and the copy before; NULL if there is none */
  void *stream;
  int32_t gpu;
  int64_t copies, bytes;
} batches[STREAMS];

/* An unused one if the stream has none; NULL if all are taken. */
static struct batch *find_batch(int32_t gpu, void *stream) {
  struct batch *unused = NULL;
  for (struct batch *batch = batches; batch < batches + STREAMS; batch++) {
    if (batch->last && batch->gpu == gpu && batch->stream == stream) return batch;
    if (!batch->last) unused = batch;
  }
  return unused;
}

/* The library keeps a source alive until it is read. So the batch becomes the owner of a byte of
 * its last destination, and that is copied. On success this takes the batch's reference. */
static bool hand_over(const struct batch *batch, const DLTensor *last) {
  const colxchg_view byte = {last->data,
                             {COLXCHG_DEVICE_CUDA, batch->gpu},
                             0,
                             {COLXCHG_DTYPE_UINT, 8, 1},
                             .byte_offset = last->byte_offset};
  const colxchg_options options = {sizeof options, COLXCHG_COPY_ALWAYS,
                                   .flags = COLXCHG_FLAG_NO_SYNC, .stream = batch->stream};
  colxchg_column *copy = NULL;
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status =
                  colxchg_from_view(&byte, release_object, batch->last, &options, &copy, NULL));
  colxchg_column_release(copy);
  return !status;
}

/* Takes `copy`, a new tuple whose last item is not set. It cannot fail, since the copy is queued.
 */
static void hold(PyObject *copy, const DLTensor *to, int64_t bytes, void *stream) {
  struct batch own = {copy, stream, to->device.device_id, 1, bytes},
               *batch = find_batch(own.gpu, stream);
  const bool has_earlier = batch && batch->last;
  PyTuple_SetItem(copy, 2, has_earlier ? batch->last : none());
  if (has_earlier) {
    own.copies += batch->copies;
    own.bytes += batch->bytes;
    batch->last = NULL;
  }
  if ((!batch || own.copies >= BATCH_COPIES || own.bytes >= BATCH_BYTES) && hand_over(&own, to))
    return;
  /* That fails under graph capture. If another thread has taken the place meanwhile, they leak. */
  if (batch && !batch->last) *batch = own;
}

/* False for any tensor that needs the closer look of an import. */
static bool borrow(PyObject *tensor, const DLPackExchangeAPI **table, DLTensor *out) {
  struct producer producer;
  if (!producer_find((PyObject *)Py_TYPE(tensor), &producer) || !producer.is_lazy ||
      !(*table = producer.table) || !producer.table->dltensor_from_py_object_no_sync)
    return false;
  PyObject *tracked = PyObject_GetAttr(tensor, names.requires_grad),
           *negated = tracked == Py_False ? call_method(tensor, names.is_neg) : NULL;
  Py_XDECREF(tracked);
  Py_XDECREF(negated);
  return negated == Py_False && producer.table->dltensor_from_py_object_no_sync(tensor, out) == 0 &&
         out->data && out->dtype.code != kDLComplex && out->dtype.bits >= 8;
}

static int64_t bytes_of(const DLTensor *tensor) {
  uint64_t bytes = tensor->dtype.bits / 8U;
  for (int32_t axis = 0; axis < tensor->ndim; axis++) bytes *= (uint64_t)tensor->shape[axis];
  return bytes < BATCH_BYTES ? (int64_t)bytes : BATCH_BYTES;
}

static bool find_stream(const DLPackExchangeAPI *table, DLDevice to, DLDevice from, void **out) {
  if (to.device_type != from.device_type || to.device_id != from.device_id) return false;
  return to.device_type == kDLCPU ||
         (to.device_type == kDLCUDA && table->current_work_stream(kDLCUDA, to.device_id, out) == 0);
}

PyObject *torch_copy(PyObject *dst, PyObject *src, const colxchg_cast_options *cast) {
  const DLPackExchangeAPI *table = NULL;
  colxchg_options options = {sizeof options};
  colxchg_status status = COLXCHG_OK;
  colxchg_error error;
  DLTensor to, from;
  if (!borrow(dst, &table, &to) || !borrow(src, &table, &from) ||
      !find_stream(table, to.device, from.device, &options.stream)) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_RuntimeError) &&
        !PyErr_ExceptionMatches(PyExc_BufferError))
      return NULL;
    PyErr_Clear();
    return Py_NewRef(Py_False);
  }
  const colxchg_view *destination = (const colxchg_view *)&to,
                     *source = (const colxchg_view *)&from;
  PyObject *noted = PyObject_CallFunctionObjArgs(package.will_write, dst, NULL),
           *copy = noted ? PyTuple_New(3) : NULL;
  Py_XDECREF(noted);
  if (!copy) return NULL;
  PyTuple_SetItem(copy, 0, Py_NewRef(dst));
  PyTuple_SetItem(copy, 1, Py_NewRef(src));
  WITHOUT_GIL(status = cast ? colxchg_cast(destination, source, cast, &options, &error)
                            : colxchg_copy(destination, source, &options, &error));
  if (!status && to.device.device_type == kDLCUDA)
    EXCLUSIVELY(native_module, hold(copy, &to, bytes_of(&to) + bytes_of(&from), options.stream));
  else
    Py_DECREF(copy);
  return status || PyErr_Occurred() ? call_fail(&error, status) : Py_NewRef(Py_True);
}

/* A batch's stream may be gone. But before a trim reuses memory that was exported, it waits for
 * all the work on its GPU. */
static colxchg_status export_a_byte(int32_t gpu, colxchg_error *error) {
  const colxchg_view byte = {NULL, {COLXCHG_DEVICE_CUDA, gpu}, 0, {COLXCHG_DTYPE_UINT, 8, 1}};
  colxchg_column *column = NULL;
  DLManagedTensorVersioned *tensor = NULL;
  colxchg_status status = colxchg_column_allocate(&byte, NULL, &column, error);
  if (!status) status = colxchg_to_dlpack_v1(column, NULL, &tensor, error);
  if (!status) tensor->deleter(tensor);
  colxchg_column_release(column);
  return status;
}

colxchg_status trim_with_torch_copies(colxchg_error *error) {
  struct batch taken[STREAMS];
  colxchg_status status = COLXCHG_OK;
  for (int i = 0; i < STREAMS; i++) {
    taken[i] = batches[i];
    batches[i].last = NULL;
  }
  for (int i = 0; i < STREAMS && !status; i++)
    if (taken[i].last) WITHOUT_GIL(status = export_a_byte(taken[i].gpu, error));
  if (!status) WITHOUT_GIL(status = colxchg_trim(error));
  for (int i = 0; i < STREAMS; i++)
    if (!status)
      Py_XDECREF(taken[i].last);
    else if (!batches[i].last)
      batches[i] = taken[i];
  return status;
}
