#include <nanobind/nanobind.h>

#include <stdexcept>

int runtime_major(int* out);

NB_MODULE(with_nanobind, module) {
  module.def("major", [] { return runtime_major(nullptr); });
  module.def("refuse", [] { throw std::invalid_argument("not this"); });
}
