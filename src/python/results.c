/* The nested results of colxchg.numba, in capsules. Counts are the bytes of int64, or None. */
#include "binding.h"

#include <colxchg/results.h>

static const char RESULTS[] = "colxchg results";

static void drop_results(PyObject *capsule) {
  KEEPING_EXCEPTION(colxchg_results_release(PyCapsule_GetPointer(capsule, RESULTS)));
}

/* Gives the capsule, and the address of its table. */
static PyObject *results_new(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *column = NULL, *type = NULL, *stream = NULL;
  colxchg_results *results = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  if (!PyArg_ParseTuple(args, "OOO", &column, &type, &stream) ||
      !call_begin(&call, NULL, NULL, NULL, stream))
    return NULL;
  const struct ArrowSchema *schema = PyCapsule_GetPointer(type, capsule_names[CAPSULE_SCHEMA]);
  const struct handle *handle = schema ? with_lookup(column) : NULL;
  if (!handle) return NULL;
  WITHOUT_GIL(
      status = colxchg_results_new(handle->lookup, schema, &call.options, &results, &call.error));
  if (status) return call_fail(&call.error, status);
  PyObject *capsule = PyCapsule_New(results, RESULTS, drop_results);
  if (capsule)
    return Py_BuildValue("NK", capsule,
                         (unsigned long long)(uintptr_t)colxchg_results_table(results));
  KEEPING_EXCEPTION(colxchg_results_release(results));
  return NULL;
}

static PyObject *results_nodes(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const colxchg_results *results = PyCapsule_GetPointer(capsule, RESULTS);
  const Py_ssize_t count = results ? colxchg_results_node(results, 0, NULL)->size : 0;
  PyObject *nodes = results ? PyTuple_New(count) : NULL;
  for (Py_ssize_t i = 0; nodes && i < count; i++) {
    const char *name = NULL;
    const colxchg_result_node *node = colxchg_results_node(results, i, &name);
    PyObject *facts = Py_BuildValue("iiiiiN", node->kind, node->width, node->nullable, node->size,
                                    node->level, text_object(name));
    if (!facts || PyTuple_SetItem(nodes, i, facts) < 0) Py_CLEAR(nodes);
  }
  return nodes;
}

static colxchg_results *read_step(PyObject *args, const int64_t **out_counts, struct call *call) {
  PyObject *capsule = NULL, *stream = NULL;
  Py_ssize_t size = 0;
  const bool good = PyArg_ParseTuple(args, "Oz#O", &capsule, out_counts, &size, &stream) &&
                    call_begin(call, NULL, NULL, NULL, stream);
  return good ? PyCapsule_GetPointer(capsule, RESULTS) : NULL;
}

static PyObject *results_allocate(PyObject *Py_UNUSED(module), PyObject *args) {
  const int64_t *counts = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  colxchg_results *results = read_step(args, &counts, &call);
  if (!results) return NULL;
  WITHOUT_GIL(status = colxchg_results_allocate(results, counts, &call.options, &call.error));
  return status ? call_fail(&call.error, status) : none();
}

static PyObject *results_finish(PyObject *Py_UNUSED(module), PyObject *args) {
  const int64_t *counts = NULL;
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  colxchg_results *results = read_step(args, &counts, &call);
  if (!results) return NULL;
  WITHOUT_GIL(status =
                  colxchg_results_finish(results, counts, &call.options, &column, &call.error));
  return call_finish(&call, status, column, NULL);
}

/* Uninitialised memory for the lists of a kernel. */
static PyObject *allocate_bytes(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *device = NULL, *stream = NULL;
  int64_t size = 0;
  colxchg_column *column = NULL;
  colxchg_status status = COLXCHG_OK;
  struct call call;
  if (!PyArg_ParseTuple(args, "LOO", &size, &device, &stream) ||
      !call_begin(&call, NULL, device, NULL, stream))
    return NULL;
  const colxchg_view bytes = {NULL, call.options.device, 1, {COLXCHG_DTYPE_UINT, 8, 1}, &size};
  WITHOUT_GIL(status = colxchg_column_allocate(&bytes, &call.options, &column, &call.error));
  return call_finish(&call, status, column, NULL);
}

PyMethodDef result_functions[] = {{"allocate_bytes", allocate_bytes, METH_VARARGS},
                                  {"results_new", results_new, METH_VARARGS},
                                  {"results_nodes", results_nodes, METH_O},
                                  {"results_allocate", results_allocate, METH_VARARGS},
                                  {"results_finish", results_finish, METH_VARARGS},
                                  {NULL}};
