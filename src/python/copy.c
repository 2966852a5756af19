/* Copies between any two tensors, and the choice of the stream that they run on. */
#include "binding.h"

enum mode { TRACKED, UNTRACKED, PREPARE };

struct operand {
  colxchg_column *column;
  struct call call; /* it has a stream if the producer's exchange table named one */
};

/* Each operand is ready after its own producer's stream, whichever stream the copy then takes. */
static bool import_operand(PyObject *object, PyObject *copy, bool ordered, struct operand *out) {
  const struct handle *handle = handle_of(object);
  if (!call_begin(&out->call, handle, NULL, copy, NULL)) return false;
  if (!ordered) out->call.options.flags |= COLXCHG_FLAG_NO_SYNC;
  if (handle)
    colxchg_column_retain(out->column = handle->column);
  else
    out->column = tensor_import(object, &out->call);
  return out->column;
}

static colxchg_status run(const struct operand *dst, const struct operand *src, enum mode mode,
                          bool completes, struct call *call) {
  if (mode != TRACKED)
    return (mode == PREPARE ? colxchg_copy_prepare : colxchg_copy)(colxchg_column_view(dst->column),
                                                                   colxchg_column_view(src->column),
                                                                   &call->options, &call->error);
  const colxchg_status status =
      colxchg_column_copy(dst->column, src->column, &call->options, &call->error);
  const colxchg_options on_host = {.size = sizeof on_host, .device = {COLXCHG_DEVICE_CPU, 0}};
  return status || !completes ? status : colxchg_column_wait(dst->column, &on_host, &call->error);
}

static PyObject *copy_operands(const struct operand *dst, const struct operand *src, enum mode mode,
                               bool is_foreign, struct call *call) {
  const colxchg_device to = colxchg_column_device(dst->column);
  const bool completes = is_foreign && !call->has_stream && !dst->call.has_stream;
  /* Between two GPUs the work is the destination's, which the source's stream cannot run. */
  const bool src_serves =
      to.type != COLXCHG_DEVICE_CUDA || to.id == colxchg_column_device(src->column).id;
  if (!call->has_stream && (dst->call.has_stream || src_serves))
    call->options.stream = (dst->call.has_stream ? dst : src)->call.options.stream;
  call->options.fill = src->call.options.fill;
  if (mode != TRACKED && (!colxchg_column_view(dst->column) || !colxchg_column_view(src->column)))
    return PyErr_Format(PyExc_BufferError, "both sides must be tensors; call column.to_tensor()");
  if (mode == UNTRACKED && colxchg_column_is_read_only(dst->column))
    return PyErr_Format(PyExc_BufferError, "dst is read-only; copy into a writable tensor");
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status = run(dst, src, mode, completes, call));
  return status ? call_fail(&call->error, status) : none();
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *to = NULL, *from = NULL, *stream = NULL, *result = NULL;
  int mode = TRACKED;
  struct operand dst, src;
  struct call call;
  if (!PyArg_ParseTuple(args, "OOOi", &to, &from, &stream, &mode) ||
      !call_begin(&call, NULL, NULL, NULL, stream))
    return NULL;
  const bool ordered = mode == TRACKED && !(call.options.flags & COLXCHG_FLAG_NO_SYNC);
  /* A write into a copy of the destination would be lost, and an untracked copy outlived. */
  if (!import_operand(to, Py_False, ordered, &dst)) return NULL;
  if (import_operand(from, mode == UNTRACKED ? Py_False : NULL, ordered, &src)) {
    result = copy_operands(&dst, &src, (enum mode)mode, !handle_of(to), &call);
    KEEPING_EXCEPTION(colxchg_column_release(src.column));
  }
  KEEPING_EXCEPTION(colxchg_column_release(dst.column));
  return result;
}

PyMethodDef copy_functions[] = {{"copy", copy, METH_VARARGS}, {NULL}};
