#include <pybind11/pybind11.h>

int runtime_major(int* out);

PYBIND11_MODULE(with_pybind11, module) {
  module.def("major", [] { return runtime_major(nullptr); });
  module.def("refuse", [] { throw std::invalid_argument("not this"); });
}
