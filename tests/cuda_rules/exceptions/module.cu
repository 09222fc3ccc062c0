// Throws, catches and is thrown through, for a caller that uses the system's C++ runtime.

#include <cstdio>
#include <exception>
#include <filesystem>
#include <stdexcept>

__global__ void mark(int* out) { *out = 1; }

namespace {

struct Witness {
  ~Witness() { std::printf("unwinding %d\n", std::uncaught_exceptions()); }
};

}  // namespace

extern "C" void cross_into(void (*raise)()) {
  try {
    raise();
  } catch (const std::exception& error) {
    std::printf("module caught %s\n", error.what());
  }
}

extern "C" void cross_through(void (*raise)()) {
  const Witness witness;
  raise();
}

extern "C" void cross_out(void (*)()) { throw std::out_of_range("the module's"); }

extern "C" void cross_stored(void (*raise)()) {
  std::exception_ptr stored;
  try {
    raise();
  } catch (...) {
    stored = std::current_exception();
  }
  std::rethrow_exception(stored);
}

// The part of libstdc++ that throws this is newer than manylinux_2_28, and so is linked in.
extern "C" void cross_newer(void (*)()) { (void)std::filesystem::file_size("absent"); }
