/* What the package reads from the schema in a capsule. */
#include "binding.h"

#include <string.h>

static PyObject *outline(const struct ArrowSchema *schema) {
  const int64_t count = schema->dictionary ? 1 : schema->n_children;
  PyObject *branches = PyList_New(count);
  for (int64_t i = 0; branches && i < count; i++) {
    PyObject *branch = outline(schema->dictionary ? schema->dictionary : schema->children[i]);
    if (!branch || PyList_SetItem(branches, i, branch)) Py_CLEAR(branches);
  }
  return Py_BuildValue("sN", schema->dictionary ? "dictionary" : schema->format, branches);
}

PyObject *schema_outline(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, capsule_names[CAPSULE_SCHEMA]);
  return schema ? outline(schema) : NULL;
}

PyObject *schema_field_count(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const char *name = capsule_names[CAPSULE_SCHEMA];
  const struct ArrowSchema *schema =
      PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
  /* A dictionary or a run-end encoded array may hold a struct. */
  if (!schema || !schema->release || !schema->format || schema->dictionary ||
      strcmp(schema->format, "+r") == 0)
    return none();
  return PyLong_FromLongLong(strcmp(schema->format, "+s") == 0 ? schema->n_children : 1);
}

static int32_t next_length(const char **at) {
  int32_t length = 0;
  memcpy(&length, *at, sizeof length);
  *at += sizeof length;
  return length;
}

static PyObject *metadata_value(const char *at, const char *key) {
  for (int32_t pairs = at ? next_length(&at) : 0; pairs > 0; pairs--) {
    const size_t key_size = (size_t)next_length(&at);
    const bool is_wanted = key_size == strlen(key) && memcmp(at, key, key_size) == 0;
    at += key_size;
    const int32_t size = next_length(&at);
    if (is_wanted) return PyBytes_FromStringAndSize(at, size);
    at += size;
  }
  return none();
}

PyObject *schema_pandas_index(PyObject *Py_UNUSED(module), PyObject *capsule) {
  static const char UNNAMED[] = "__index_level_";
  const struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, capsule_names[CAPSULE_SCHEMA]);
  PyObject *unnamed = schema ? PyList_New(0) : NULL;
  for (int64_t i = 0; unnamed && i < schema->n_children; i++) {
    if (strncmp(schema->children[i]->name, UNNAMED, strlen(UNNAMED)) != 0) continue;
    PyObject *name = text_object(schema->children[i]->name);
    if (!name || PyList_Append(unnamed, name) < 0) Py_CLEAR(unnamed);
    Py_XDECREF(name);
  }
  return unnamed ? Py_BuildValue("NN", metadata_value(schema->metadata, "pandas"), unnamed) : NULL;
}
