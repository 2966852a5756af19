/* Copies between any two tensors, and the choice of the stream that they run on. */
#include "binding.h"

enum mode { TRACKED, UNTRACKED, PREPARE };

struct operand {
  colxchg_column *column;
  struct call call;
};

/* Each operand is ready after its own producer's stream, whichever stream the copy then takes. */
static bool import_operand(PyObject *object, PyObject *copy, const struct call *call,
                           enum mode mode, struct operand *out) {
  const struct handle *handle = handle_of(object);
  if (!call_begin(&out->call, handle, NULL, copy, NULL)) return false;
  out->call.has_named_stream = call->has_named_stream;
  if (mode != TRACKED || (call->options.flags & COLXCHG_FLAG_NO_SYNC))
    out->call.options.flags |= COLXCHG_FLAG_NO_SYNC;
  if (handle)
    colxchg_column_retain(out->column = handle->column);
  else
    out->column = tensor_import(object, &out->call);
  return out->column;
}

static colxchg_status run(colxchg_column *dst, colxchg_column *src, enum mode mode,
                          struct call *call) {
  if (mode == TRACKED) return colxchg_column_copy(dst, src, &call->options, &call->error);
  const colxchg_status status = (mode == PREPARE ? colxchg_copy_prepare : colxchg_copy)(
      colxchg_column_view(dst), colxchg_column_view(src), &call->options, &call->error);
  /* The library got only a view, so the producer is notified of the write here. */
  const colxchg_producer *producer = colxchg_column_producer(dst);
  if (status || mode == PREPARE || !producer || !producer->will_write) return status;
  return producer->will_write(producer->context);
}

static PyObject *copy_operands(const struct operand *dst, const struct operand *src, enum mode mode,
                               PyObject *to, struct call *call) {
  if (mode == TRACKED && !call_follow_both(call, dst->column, src->column)) return NULL;
  call->options.fill = src->call.options.fill;
  if (mode != TRACKED && (!colxchg_column_view(dst->column) || !colxchg_column_view(src->column)))
    return PyErr_Format(PyExc_BufferError, "both sides must be tensors; call column.to_tensor()");
  if (mode == UNTRACKED && colxchg_column_is_read_only(dst->column))
    return PyErr_Format(PyExc_BufferError, "dst is read-only; copy into a writable tensor");
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status = run(dst->column, src->column, mode, call));
  if (!status && mode == TRACKED) status = call_complete_write(call, to, dst->column);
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
  /* Importing must not copy the destination, or the write would be lost. Nor may it copy an
   * untracked source, since nothing would keep that temporary alive. */
  if (!import_operand(to, Py_False, &call, (enum mode)mode, &dst)) return NULL;
  if (import_operand(from, mode == UNTRACKED ? Py_False : NULL, &call, (enum mode)mode, &src)) {
    result = copy_operands(&dst, &src, (enum mode)mode, to, &call);
    KEEPING_EXCEPTION(colxchg_column_release(src.column));
  }
  KEEPING_EXCEPTION(colxchg_column_release(dst.column));
  return result;
}

PyMethodDef copy_functions[] = {{"copy", copy, METH_VARARGS}, {NULL}};
