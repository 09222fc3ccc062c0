// load_module FILE FUNCTION: loads a module, and calls a function with too many arguments.
// The status that it prints is -1 if the error was thrown and caught inside the module.

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>

int main(int, char** argv) {
  void* module = dlopen(argv[1], RTLD_NOW);
  void* function = module ? dlsym(module, argv[2]) : nullptr;
  if (!function) return std::fputs(dlerror(), stderr), 1;

  constexpr int kArguments = 99;
  int64_t values[2 * (kArguments + 1)] = {};  // Each is a TVMFFIAny that holds None.
  using Function = int (*)(void*, const void*, int32_t, void*);
  const int status =
      reinterpret_cast<Function>(function)(nullptr, values, kArguments, &values[2 * kArguments]);
  std::printf("status %d\n", status);
}
