// caller MODULE FUNCTION: calls the function with one that throws.

#include <dlfcn.h>

#include <cstdio>
#include <exception>
#include <stdexcept>

int main(int, char** argv) {
  void* module = dlopen(argv[1], RTLD_NOW);
  if (!module) {
    std::puts(dlerror());
    return 1;
  }
  const auto function = reinterpret_cast<void (*)(void (*)())>(dlsym(module, argv[2]));
  try {
    function([] { throw std::invalid_argument("the caller's"); });
  } catch (const std::exception& error) {
    std::printf("caller caught %s\n", error.what());
  }
  std::printf("in flight %d\n", std::uncaught_exceptions());
}
