/* A Python iterator of batches, as an Arrow device stream. No Python code of ours runs between the
 * iterator and the item that it gives, so Ctrl-C cannot lose one. */
#include "binding.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct batches {
  PyObject *iterator, *convert;
  PyObject *item;         /* taken from the iterator, and not yet converted */
  colxchg_column *column; /* the item before it */
  int64_t next_chunk;
  bool was_interrupted; /* inside the iterator, which ends a generator */
  colxchg_error error;
};

void describe_exception(colxchg_error *error) {
  PyObject *type = NULL, *value = NULL, *trace = NULL;
  PyErr_Fetch(&type, &value, &trace);
  PyErr_NormalizeException(&type, &value, &trace);
  PyObject *name = PyType_GetName((PyTypeObject *)type),
           *text = name ? PyUnicode_FromFormat("%U: %S", name, value) : NULL;
  const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  snprintf(error->message, sizeof error->message, "%s",
           message ? message : "an exception that has no text");
  PyErr_Clear();
  PyObject *const held[] = {type, value, trace, name, text};
  for (int i = 0; i < 5; i++) Py_XDECREF(held[i]);
}

/* Ctrl-C, an exit and a lack of memory are raised as they are, and leave the stream open. */
static int fail_with_exception(struct batches *batches) {
  if ((!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) &&
      pause_keep_exception())
    return EINTR;
  describe_exception(&batches->error);
  return EIO;
}

static int code_of(struct batches *batches, colxchg_status status) {
  if (status != COLXCHG_OUT_OF_MEMORY || !Py_IsInitialized()) return status ? EIO : 0;
  const PyGILState_STATE state = PyGILState_Ensure();
  call_fail(&batches->error, status);
  const int code = fail_with_exception(batches);
  PyGILState_Release(state);
  return code;
}

/* Leaves no column at the end. */
static int advance(struct batches *batches) {
  colxchg_column_release(batches->column);
  batches->column = NULL;
  if (!batches->item) batches->item = PyIter_Next(batches->iterator);
  if (!batches->item && !PyErr_Occurred() && batches->was_interrupted)
    PyErr_SetString(
        PyExc_RuntimeError,
        "an interrupt ended the iterator early; the batches before that can still be read. "
        "With prefetch=1 it runs on a thread that Ctrl-C does not reach");
  batches->was_interrupted = !batches->item && PyErr_Occurred();
  if (!batches->item) return batches->was_interrupted ? fail_with_exception(batches) : 0;
  PyObject *converted = PyObject_CallFunctionObjArgs(batches->convert, batches->item, NULL);
  if (!converted) return fail_with_exception(batches);
  colxchg_column_retain(batches->column = handle_of(converted)->column);
  batches->next_chunk = 0;
  Py_DECREF(converted);
  Py_CLEAR(batches->item);
  return 0;
}

static int get_next(struct ArrowDeviceArrayStream *stream, struct ArrowDeviceArray *out) {
  struct batches *batches = stream->private_data;
  out->array.release = NULL;
  while (batches->next_chunk >= colxchg_column_chunk_count(batches->column)) {
    if (!Py_IsInitialized()) return ECANCELED;
    const PyGILState_STATE state = PyGILState_Ensure();
    const int code = advance(batches);
    PyGILState_Release(state);
    if (code || !batches->column) return code;
  }
  colxchg_column *chunk = NULL;
  colxchg_status status =
      colxchg_column_chunk(batches->column, batches->next_chunk, &chunk, &batches->error);
  if (!status) status = colxchg_to_arrow_device(chunk, NULL, NULL, out, &batches->error);
  colxchg_column_release(chunk);
  if (!status) batches->next_chunk++;
  return code_of(batches, status);
}

/* It is asked once, before any batch is read. */
static int get_schema(struct ArrowDeviceArrayStream *stream, struct ArrowSchema *out) {
  struct batches *batches = stream->private_data;
  return code_of(batches, colxchg_column_schema(batches->column, NULL, out, &batches->error));
}

static const char *get_last_error(struct ArrowDeviceArrayStream *stream) {
  return ((struct batches *)stream->private_data)->error.message;
}

static void release(struct ArrowDeviceArrayStream *stream) {
  struct batches *batches = stream->private_data;
  colxchg_column_release(batches->column);
  if (batches->item) release_object(batches->item);
  release_object(batches->iterator);
  release_object(batches->convert);
  free(batches);
  stream->release = NULL;
}

PyObject *iterator_export(PyObject *Py_UNUSED(module), PyObject *args) {
  struct handle *first = NULL;
  PyObject *iterator = NULL, *convert = NULL;
  void *out = NULL;
  if (!PyArg_ParseTuple(args, "O!OO", handle_type, &first, &iterator, &convert)) return NULL;
  struct batches *batches = malloc(sizeof *batches);
  PyObject *capsule = batches ? capsule_new(CAPSULE_DEVICE_STREAM, &out) : PyErr_NoMemory();
  if (!batches || !capsule) {
    free(batches);
    return NULL;
  }
  *batches = (struct batches){Py_NewRef(iterator), Py_NewRef(convert), NULL, first->column};
  colxchg_column_retain(first->column);
  *(struct ArrowDeviceArrayStream *)out =
      (struct ArrowDeviceArrayStream){colxchg_column_device(first->column).type,
                                      get_schema,
                                      get_next,
                                      get_last_error,
                                      release,
                                      batches};
  return capsule;
}
