#include <Python.h>

void typo();

PyMODINIT_FUNC PyInit_with_typo() {
  typo();
  return PyLong_FromLong(0);
}
