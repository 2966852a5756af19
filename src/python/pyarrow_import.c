/* A fast import of PyArrow's numeric arrays. Their class determines their schema, and PyArrow takes
 * longer to put the two structs in capsules than colxchg to import them. */
#include "binding.h"

static struct number_class {
  const char *name, *format;
  PyObject *key;
  PyObject *_Atomic type;
} classes[] = {{"FloatArray", "f"},  {"DoubleArray", "g"},   {"Int64Array", "l"},
               {"Int32Array", "i"},  {"Int16Array", "s"},    {"Int8Array", "c"},
               {"UInt64Array", "L"}, {"UInt32Array", "I"},   {"UInt16Array", "S"},
               {"UInt8Array", "C"},  {"HalfFloatArray", "e"}};

enum { CLASS_COUNT = sizeof classes / sizeof *classes };

bool pyarrow_import_init(void) {
  for (int i = 0; i < CLASS_COUNT; i++)
    if (!(classes[i].key = PyUnicode_InternFromString(classes[i].name))) return false;
  return true;
}

/* PyArrow is never imported for this: if it is not loaded, the object is not one of its arrays. */
static void find_classes(void) {
  if (classes[CLASS_COUNT - 1].type) return;
  for (int i = 0; i < CLASS_COUNT; i++) {
    PyObject *type = loaded_global(names.pyarrow, classes[i].key);
    if (!type) return;
    classes[i].type = type;
  }
}

static void keep_schema(struct ArrowSchema *Py_UNUSED(schema)) {}

colxchg_column *pyarrow_import_numbers(PyObject *object, const struct call *call) {
  find_classes();
  int index = 0;
  while (index < CLASS_COUNT && classes[index].type != (PyObject *)Py_TYPE(object)) index++;
  if (index == CLASS_COUNT || !call_stays_on_cpu(call, COLXCHG_DEVICE_CPU)) return NULL;
  const struct ArrowSchema schema = {classes[index].format, "", .flags = ARROW_FLAG_NULLABLE,
                                     .release = keep_schema};
  struct ArrowArray array = {0};
  colxchg_column *column = NULL;
  PyObject *args[] = {object, PyLong_FromVoidPtr(&array)};
  PyObject *result = args[1] ? PyObject_VectorcallMethod(names._export_to_c, args, 2, NULL) : NULL;
  Py_XDECREF(args[1]);
  if (!result) PyErr_Clear();
  Py_XDECREF(result);
  /* An array on a device has no host address. */
  if (array.release && array.n_buffers == 2 && array.buffers[1])
    colxchg_from_arrow(&schema, &array, &call->options, &column, NULL);
  if (array.release) array.release(&array);
  return column;
}
