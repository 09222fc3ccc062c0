#include <Python.h>

int runtime_major(int* out);

namespace {

PyObject* major(PyObject*, PyObject*) { return PyLong_FromLong(runtime_major(nullptr)); }

PyMethodDef methods[] = {{"major", major, METH_NOARGS, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "with_c_api", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit_with_c_api() { return PyModuleDef_Init(&definition); }
