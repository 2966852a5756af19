/* Matrices and padded rows. The package has already made columns and numbers of the arguments. */
#include "binding.h"

/* A converter for PyArg_ParseTuple, which leaves None as NULL. */
static int read_column(PyObject *object, void *out) {
  const struct handle *handle = handle_of(object);
  *(colxchg_column **)out = handle ? handle->column : NULL;
  return handle || object == Py_None || refuse_type(object, "a Column");
}

/* Each of `given` is (index, fill, categories). The fills follow the fields in one allocation. */
static colxchg_matrix_field *read_fields(PyObject *given, Py_ssize_t count) {
  colxchg_matrix_field *fields =
      PyMem_Calloc((size_t)count + 1, sizeof *fields + sizeof(colxchg_scalar));
  if (!fields) return (void *)PyErr_NoMemory();
  colxchg_scalar *fills = (colxchg_scalar *)(fields + count);
  for (Py_ssize_t i = 0; i < count; i++) {
    struct handle own = {.column = NULL};
    struct call call;
    long long index = 0;
    if (!PyArg_ParseTuple(PyTuple_GetItem(given, i), "LOO&", &index, &own.fill, read_column,
                          &fields[i].categories) ||
        (own.fill != Py_None && !call_begin(&call, &own, NULL, NULL, NULL))) {
      PyMem_Free(fields);
      return NULL;
    }
    fields[i].index = index;
    if (own.fill == Py_None) continue;
    fills[i] = call.fill;
    fields[i].fill = &fills[i];
  }
  return fields;
}

/* It is ready after its own producer's stream, as in `copy`. */
static bool import_destination(PyObject *object, const struct call *call, colxchg_column **out) {
  struct call own;
  if (handle_of(object)) colxchg_column_retain(*out = handle_of(object)->column);
  if (*out || object == Py_None) return true;
  if (!call_begin(&own, NULL, NULL, Py_False, NULL)) return false;
  own.has_named_stream = call->has_named_stream;
  own.options.flags |= call->options.flags & COLXCHG_FLAG_NO_SYNC;
  *out = tensor_import(object, &own);
  return *out;
}

static PyObject *to_matrix(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *table = NULL, *chosen = NULL, *device = NULL, *out = NULL, *stream = NULL;
  colxchg_matrix_options matrix = {.size = sizeof matrix};
  colxchg_matrix_field *fields = NULL;
  colxchg_column *made = NULL;
  int is_mask = 0, nan_is_null = 0;
  struct call call;
  if (!PyArg_ParseTuple(args, "O!p(bbH)iIpOOOO", handle_type, &table, &is_mask, &matrix.dtype.code,
                        &matrix.dtype.bits, &matrix.dtype.lanes, &matrix.order, &matrix.allow,
                        &nan_is_null, &chosen, &device, &out, &stream) ||
      !call_begin(&call, (struct handle *)table, device, NULL, stream))
    return NULL;
  if (chosen != Py_None && ((matrix.field_count = PyTuple_Size(chosen)) < 0 ||
                            !(matrix.fields = fields = read_fields(chosen, matrix.field_count))))
    return NULL;
  if (nan_is_null) matrix.flags = COLXCHG_MATRIX_NAN_IS_NULL;
  const bool imported = import_destination(out, &call, &matrix.into) &&
                        call_follow_both(&call, matrix.into, ((struct handle *)table)->column);
  colxchg_status status = COLXCHG_OK;
  if (imported)
    WITHOUT_GIL(status = (is_mask ? colxchg_to_matrix_mask : colxchg_to_matrix)(
                    ((struct handle *)table)->column, &matrix, &call.options, &made, &call.error));
  if (made && matrix.into && (status = call_complete_write(&call, out, made)))
    KEEPING_EXCEPTION(colxchg_column_release(made));
  PyMem_Free(fields);
  KEEPING_EXCEPTION(colxchg_column_release(matrix.into));
  return imported ? call_finish(&call, status, made, NULL) : NULL;
}

static PyObject *categories(PyObject *Py_UNUSED(module), PyObject *args) {
  colxchg_column *column = NULL, *made = NULL;
  PyObject *stream = NULL;
  struct call call;
  colxchg_status status = COLXCHG_OK;
  if (!PyArg_ParseTuple(args, "O&O", read_column, &column, &stream) ||
      !call_begin(&call, NULL, NULL, NULL, stream))
    return NULL;
  WITHOUT_GIL(status = colxchg_column_categories(column, &call.options, &made, &call.error));
  return call_finish(&call, status, made, NULL);
}

static PyObject *from_matrix(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *given = NULL, *device = NULL, *copy = NULL, *stream = NULL;
  colxchg_table_options table = {.size = sizeof table};
  colxchg_column *matrix = NULL, *made = NULL;
  const char **labels = NULL;
  struct call call;
  if (!PyArg_ParseTuple(args, "O&OO&pOOO", read_column, &matrix, &given, read_column, &table.mask,
                        &table.nan_is_null, &device, &copy, &stream) ||
      !call_begin(&call, NULL, device, copy, stream) || !call_follow(&call, matrix))
    return NULL;
  if (given != Py_None) {
    if ((table.name_count = PyTuple_Size(given)) < 0) return NULL;
    table.names = labels = PyMem_Calloc((size_t)table.name_count + 1, sizeof *labels);
    if (!labels) return PyErr_NoMemory();
  }
  bool good = true;
  for (Py_ssize_t i = 0; good && labels && i < table.name_count; i++)
    good = PyArg_Parse(PyTuple_GetItem(given, i), "s", &labels[i]);
  colxchg_status status = COLXCHG_OK;
  if (good)
    WITHOUT_GIL(status = colxchg_from_matrix(matrix, &table, &call.options, &made, &call.error));
  PyMem_Free((void *)labels);
  return good ? call_finish(&call, status, made, NULL) : NULL;
}

static PyObject *finish_pair(const struct call *call, colxchg_status status,
                             colxchg_column *const *made) {
  if (status) return call_fail(&call->error, status);
  PyObject *first = handle_wrap(made[0], NULL);
  if (first) return Py_BuildValue("NN", first, handle_wrap(made[1], NULL));
  KEEPING_EXCEPTION(colxchg_column_release(made[1]));
  return NULL;
}

/* Without the padding arguments, the result is jagged. */
static PyObject *convert_lists(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *lists = NULL, *device = NULL, *stream = NULL;
  colxchg_padded_options padded = {.size = sizeof padded};
  colxchg_column *made[2] = {NULL, NULL};
  long long width = 0;
  struct call call;
  if (!PyArg_ParseTuple(args, "O!OO|iipL", handle_type, &lists, &device, &stream, &padded.side,
                        &padded.truncate, &padded.has_width, &width) ||
      !call_begin(&call, (struct handle *)lists, device, NULL, stream))
    return NULL;
  padded.width = width;
  colxchg_column *column = ((struct handle *)lists)->column;
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status = padded.side ? colxchg_to_padded(column, &padded, &call.options, &made[0],
                                                       &made[1], &call.error)
                                   : colxchg_to_jagged(column, &call.options, &made[0], &made[1],
                                                       &call.error));
  return finish_pair(&call, status, made);
}

static PyObject *from_padded(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *device = NULL, *stream = NULL;
  colxchg_column *values = NULL, *mask = NULL, *made = NULL;
  struct call call;
  colxchg_status status = COLXCHG_OK;
  if (!PyArg_ParseTuple(args, "O&O&OO", read_column, &values, read_column, &mask, &device,
                        &stream) ||
      !call_begin(&call, NULL, device, NULL, stream) || !call_follow(&call, values))
    return NULL;
  WITHOUT_GIL(status = colxchg_from_padded(values, mask, &call.options, &made, &call.error));
  return call_finish(&call, status, made, NULL);
}

PyMethodDef matrix_functions[] = {
    {"to_matrix", to_matrix, METH_VARARGS},     {"categories", categories, METH_VARARGS},
    {"from_matrix", from_matrix, METH_VARARGS}, {"convert_lists", convert_lists, METH_VARARGS},
    {"from_padded", from_padded, METH_VARARGS}, {NULL}};
