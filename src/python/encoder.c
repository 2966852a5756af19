/* Encoders, in capsules. */
#include "binding.h"

static const char ENCODER[] = "colxchg encoder";

PyObject *encoder_fail(const colxchg_error *error, colxchg_status status) {
  return status == COLXCHG_OUT_OF_RANGE ? call_fail_as(PyExc_KeyError, error, status)
         : status == COLXCHG_HAS_NULLS  ? call_fail_as(PyExc_BufferError, error, status)
                                        : call_fail(error, status);
}

static void drop_encoder(PyObject *capsule) {
  KEEPING_EXCEPTION(colxchg_encoder_release(PyCapsule_GetPointer(capsule, ENCODER)));
}

PyObject *encoder_wrap(colxchg_encoder *encoder) {
  PyObject *capsule = PyCapsule_New(encoder, ENCODER, drop_encoder);
  if (!capsule) colxchg_encoder_release(encoder);
  return capsule;
}

int read_encoder(PyObject *capsule, void *out) {
  return capsule == Py_None || (*(void **)out = PyCapsule_GetPointer(capsule, ENCODER)) != NULL;
}

PyObject *encoder_wrap_results(const colxchg_encoder *encoder, PyObject *keys,
                               colxchg_column **made) {
  colxchg_column **end = made + colxchg_encoder_result_count(encoder);
  PyObject *results = PyDict_New();
  const colxchg_output_info *output = NULL;
  for (int64_t i = 0; results && (output = colxchg_encoder_output_info(encoder, i)); i++) {
    PyObject *value = handle_wrap(*made++, NULL), *key = value ? PyTuple_GetItem(keys, i) : NULL;
    if (key && output->kind >= COLXCHG_OUTPUT_PADDED) {
      PyObject *first = value, *second = handle_wrap(*made++, NULL);
      value = second ? PyTuple_Pack(2, first, second) : NULL;
      Py_DECREF(first);
      Py_XDECREF(second);
    }
    if (!key || !value || PyDict_SetItem(results, key, value) < 0) Py_CLEAR(results);
    Py_XDECREF(value);
  }
  for (; made < end; made++) KEEPING_EXCEPTION(colxchg_column_release(*made));
  return results;
}

static PyObject *encoder_apply(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *keys = NULL, *device = NULL, *stream = NULL;
  colxchg_encoder *encoder = NULL;
  colxchg_column *table = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  if (!PyArg_ParseTuple(args, "O&OO&OO", read_encoder, &encoder, &keys, read_column, &table,
                        &device, &stream) ||
      !call_begin(&call, NULL, device, NULL, stream) || !call_follow(&call, table))
    return NULL;
  const int64_t count = colxchg_encoder_result_count(encoder);
  colxchg_column **made = PyMem_Calloc((size_t)count, sizeof(colxchg_column *));
  if (!made) return PyErr_NoMemory();
  WITHOUT_GIL(status = colxchg_encoder_apply(encoder, table, &call.options, made, &call.error));
  PyObject *results =
      status ? encoder_fail(&call.error, status) : encoder_wrap_results(encoder, keys, made);
  PyMem_Free((void *)made);
  return results;
}

/* Arrays are given as their bytes. None past the last output. */
static PyObject *encoder_output(PyObject *Py_UNUSED(module), PyObject *args) {
  colxchg_encoder *encoder = NULL;
  long long index = 0;
  if (!PyArg_ParseTuple(args, "O&L", read_encoder, &encoder, &index)) return NULL;
  const colxchg_output_info *info = colxchg_encoder_output_info(encoder, index);
  if (!info) return none();
  return Py_BuildValue("siiiy#LLi", info->name, info->kind, info->dtype.code, info->dtype.bits,
                       info->shape, (Py_ssize_t)(info->ndim * sizeof *info->shape),
                       (long long)info->width, (long long)info->input_count, info->time_unit);
}

static PyObject *encoder_input(PyObject *Py_UNUSED(module), PyObject *args) {
  colxchg_encoder *encoder = NULL;
  long long output = 0, index = 0;
  if (!PyArg_ParseTuple(args, "O&LL", read_encoder, &encoder, &output, &index)) return NULL;
  const colxchg_input_info *info = colxchg_encoder_input_info(encoder, output, index);
  if (!info) return none();
  const Py_ssize_t size = (Py_ssize_t)(info->channel_count * sizeof *info->offsets);
  return Py_BuildValue("siLLy#y#L", info->name, info->values, (long long)info->cell_count,
                       (long long)info->category_count, info->offsets, size, info->scales, size,
                       (long long)info->first_code);
}

static PyObject *encoder_categories(PyObject *Py_UNUSED(module), PyObject *args) {
  colxchg_encoder *encoder = NULL;
  colxchg_column *made = NULL;
  colxchg_status status = COLXCHG_OK;
  long long output = 0, index = 0;
  colxchg_error error;
  if (!PyArg_ParseTuple(args, "O&LL", read_encoder, &encoder, &output, &index)) return NULL;
  WITHOUT_GIL(status = colxchg_encoder_categories(encoder, output, index, &made, &error));
  return status ? call_fail(&error, status) : handle_wrap(made, NULL);
}

static PyObject *encoder_serialize(PyObject *Py_UNUSED(module), PyObject *capsule) {
  colxchg_encoder *encoder = NULL;
  colxchg_column *made = NULL;
  colxchg_status status = COLXCHG_OK;
  colxchg_error error;
  if (!read_encoder(capsule, (void *)&encoder)) return NULL;
  WITHOUT_GIL(status = colxchg_encoder_serialize(encoder, &made, &error));
  if (status) return call_fail(&error, status);
  PyObject *bytes =
      PyBytes_FromStringAndSize(colxchg_column_view(made)->data, colxchg_column_length(made));
  colxchg_column_release(made);
  return bytes;
}

static PyObject *encoder_deserialize(PyObject *Py_UNUSED(module), PyObject *bytes) {
  colxchg_encoder *encoder = NULL;
  colxchg_status status = COLXCHG_OK;
  colxchg_error error;
  char *data = NULL;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) return NULL;
  WITHOUT_GIL(status = colxchg_encoder_deserialize(data, (uint64_t)size, &encoder, &error));
  return status ? call_fail_as(PyExc_ValueError, &error, status) : encoder_wrap(encoder);
}

PyMethodDef encoder_functions[] = {{"encoder_apply", encoder_apply, METH_VARARGS},
                                   {"encoder_output", encoder_output, METH_VARARGS},
                                   {"encoder_input", encoder_input, METH_VARARGS},
                                   {"encoder_categories", encoder_categories, METH_VARARGS},
                                   {"encoder_serialize", encoder_serialize, METH_O},
                                   {"encoder_deserialize", encoder_deserialize, METH_O},
                                   {NULL}};
