/* A column's lookup, for colxchg.numba. It is made at first use, and kept with the column. */
#include "binding.h"

#include <colxchg/lookup.h>

/* Only a struct's fields keep their names, so that the others cause no second compile. */
static PyObject *describe(const colxchg_lookup *lookup) {
  Py_ssize_t count = 0, parent = 0;
  while (colxchg_lookup_node(lookup, count, NULL)) count++;
  const colxchg_node *nodes = colxchg_lookup_node(lookup, 0, NULL);
  PyObject *schema = PyTuple_New(count);
  for (Py_ssize_t i = 0; schema && i < count; i++) {
    const char *name = "";
    while (i && i >= parent + nodes[parent].child + nodes[parent].child_count) parent++;
    if (i && nodes[parent].kind == COLXCHG_NODE_STRUCT) colxchg_lookup_node(lookup, i, &name);
    PyObject *node =
        Py_BuildValue("iiiiiNL", nodes[i].kind, nodes[i].width, nodes[i].nullable,
                      (int)i + nodes[i].child, nodes[i].child_count, text_object(name),
                      nodes[i].kind == COLXCHG_NODE_DECIMAL ? (long long)nodes[i].limit : 0);
    if (!node || PyTuple_SetItem(schema, i, node) < 0) Py_CLEAR(schema);
  }
  return schema;
}

static bool build(struct handle *handle) {
  const int64_t chunks = colxchg_column_chunk_count(handle->column);
  if (chunks > 1) {
    PyErr_Format(PyExc_BufferError,
                 "a compiled function takes one chunk, and the column has %lld; use map_rows, or "
                 "pass each of column.chunks, or column.combine_chunks()",
                 (long long)chunks);
    return false;
  }
  /* A copy of a tensor would miss later writes. A column of no chunks has nothing to copy. */
  colxchg_options options = {.size = sizeof options,
                             .copy = chunks ? COLXCHG_COPY_NEVER : COLXCHG_COPY_IF_NEEDED};
  /* Numba does not compile for oneAPI, so its functions read such a column on the host. */
  if (colxchg_column_device(handle->column).type == COLXCHG_DEVICE_ONEAPI) {
    options.device.type = COLXCHG_DEVICE_CPU;
    if (!colxchg_column_view(handle->column)) options.copy = COLXCHG_COPY_IF_NEEDED;
  }
  colxchg_lookup *lookup = NULL;
  colxchg_error error;
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status = colxchg_lookup_from_column(handle->column, &options, &lookup, &error));
  if (status) return call_fail(&error, status);
  /* Another thread may have been quicker. */
  if (handle->lookup)
    colxchg_lookup_release(lookup);
  else
    handle->lookup = lookup;
  return true;
}

struct handle *with_lookup(PyObject *object) {
  struct handle *handle = handle_of(object);
  bool good = false;
  if (handle)
    EXCLUSIVELY(object, good = handle->lookup || build(handle));
  else
    refuse_type(object, "a Column");
  return good ? handle : NULL;
}

static PyObject *kept_type(struct handle *handle, PyObject *make) {
  if (handle->lookup_type) return Py_NewRef(handle->lookup_type);
  PyObject *nodes = describe(handle->lookup);
  PyObject *made = nodes ? PyObject_CallFunctionObjArgs(make, nodes, NULL) : NULL;
  Py_XDECREF(nodes);
  if (!handle->lookup_type) handle->lookup_type = Py_XNewRef(made);
  return made;
}

/* What `make` gives for the column's nodes. It is kept, since Numba asks at every call. */
static PyObject *type(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *column = NULL, *make = NULL;
  if (!PyArg_UnpackTuple(args, "lookup_type", 2, 2, &column, &make)) return NULL;
  struct handle *handle = with_lookup(column);
  PyObject *made = NULL;
  if (handle) EXCLUSIVELY(column, made = kept_type(handle, make));
  return made;
}

/* A node's bit in a view's `bitmaps` mask. All nodes from SHARED_BIT on share one bit. */
static long long node_bit(int64_t node) {
  enum { SHARED_BIT = 62 };
  return 1LL << (node >= 0 && node < SHARED_BIT ? node : SHARED_BIT);
}

static PyObject *bit(PyObject *Py_UNUSED(module), PyObject *args) {
  long long node = 0;
  return PyArg_ParseTuple(args, "L", &node) ? PyLong_FromLongLong(node_bit(node)) : NULL;
}

static long long find_bitmaps(const colxchg_lookup *lookup) {
  long long bitmaps = 0;
  const colxchg_node *node = NULL;
  for (int64_t i = 0; (node = colxchg_lookup_node(lookup, i, NULL)); i++)
    if (node->validity) bitmaps |= node_bit(i);
  return bitmaps;
}

/* The table's address, its bitmaps and its number of rows, once it is ready for the host or, if one
 * is given, on a stream. */
static PyObject *table(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *column = NULL, *stream = NULL;
  struct call call;
  if (!PyArg_ParseTuple(args, "O|O", &column, &stream) ||
      !call_begin(&call, NULL, NULL, NULL, stream))
    return NULL;
  const struct handle *handle = with_lookup(column);
  if (!handle) return NULL;
  const int32_t device = colxchg_column_device(handle->column).type;
  const bool on_host = device == COLXCHG_DEVICE_CPU || device == COLXCHG_DEVICE_ONEAPI;
  if (stream ? on_host : device == COLXCHG_DEVICE_CUDA)
    return PyErr_Format(PyExc_BufferError, "%s cannot read a column on %s; pass column.to('%s')",
                        stream ? "a CUDA kernel" : "a CPU function",
                        !stream                        ? "a GPU"
                        : device == COLXCHG_DEVICE_CPU ? "the CPU"
                                                       : "oneAPI",
                        stream ? "cuda" : "cpu");
  if (!stream) call.options.device.type = COLXCHG_DEVICE_CPU;
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status = colxchg_lookup_wait(handle->lookup, &call.options, &call.error));
  if (status) return call_fail(&call.error, status);
  return Py_BuildValue("NLL", PyLong_FromVoidPtr((void *)colxchg_lookup_table(handle->lookup)),
                       find_bitmaps(handle->lookup),
                       (long long)colxchg_lookup_node(handle->lookup, 0, NULL)->length);
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *column = NULL, *stream = NULL;
  colxchg_dtype dtype = {.lanes = 1};
  struct call call;
  if (!PyArg_ParseTuple(args, "O(bb)O", &column, &dtype.code, &dtype.bits, &stream) ||
      !call_begin(&call, NULL, NULL, NULL, stream))
    return NULL;
  const struct handle *handle = with_lookup(column);
  if (!handle) return NULL;
  colxchg_column *out = NULL;
  void *values = NULL, *validity = NULL;
  colxchg_status status = COLXCHG_OK;
  WITHOUT_GIL(status = colxchg_lookup_allocate(handle->lookup, dtype, &call.options, &out, &values,
                                               &validity, &call.error));
  if (status) return call_fail(&call.error, status);
  return Py_BuildValue("NNN", handle_wrap(out, NULL), PyLong_FromVoidPtr(values),
                       PyLong_FromVoidPtr(validity));
}

PyMethodDef lookup_functions[] = {{"lookup_type", type, METH_VARARGS},
                                  {"lookup_bit", bit, METH_VARARGS},
                                  {"lookup_table", table, METH_VARARGS},
                                  {"lookup_allocate", allocate, METH_VARARGS},
                                  {NULL}};
