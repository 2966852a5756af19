/* The extension module colxchg._native. */
#include "binding.h"

PyObject *native_module;
struct names names;
struct package package;

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *args) {
  struct package given;
  if (!PyArg_ParseTuple(args, "OOOOOOOOOO", &given.parse_device, &given.parse_stream,
                        &given.import_interface, &given.import_array, &given.import_table,
                        &given.current_stream, &given.will_write, &given.with_pool,
                        &given.pooled_type, &given.apparent_class))
    return NULL;
  /* The tuple holds them for the life of the process. */
  Py_INCREF(args);
  package = given;
  return none();
}

static bool intern_names(void) {
#define INTERN_NAME(name) (names.name = PyUnicode_InternFromString(#name)) &&
  return NAMES(INTERN_NAME)(names.worker_module =
                                PyUnicode_InternFromString("torch.utils.data._utils.worker"));
}

PyMODINIT_FUNC PyInit__native(void) {
  static PyMethodDef functions[] = {{"configure", configure, METH_VARARGS}, {NULL}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "colxchg._native",
                                   "The binding to libcolxchg.", -1, functions};
  PyObject *module = native_module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
  if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  pause_init();
  stream_guard_init();
  if (module && !(intern_names() && handle_init(module) && tensor_import_init(module) &&
                  tensor_export_init() && pyarrow_import_init() && buffer_init(module) &&
                  arrow_import_init(module) && reader_init(module) && batches_init(module) &&
                  PyModule_AddFunctions(module, copy_functions) == 0 &&
                  PyModule_AddFunctions(module, encoder_functions) == 0 &&
                  PyModule_AddFunctions(module, learner_functions) == 0 &&
                  PyModule_AddFunctions(module, lookup_functions) == 0 &&
                  PyModule_AddFunctions(module, matrix_functions) == 0 &&
                  PyModule_AddFunctions(module, ragged_functions) == 0 &&
                  PyModule_AddFunctions(module, result_functions) == 0 &&
                  PyModule_AddFunctions(module, row_functions) == 0 &&
                  PyModule_AddFunctions(module, runtime_functions) == 0))
    Py_CLEAR(module);
  /* One reference is native_module's. */
  return Py_XNewRef(module);
}
