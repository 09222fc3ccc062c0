// Compiles a kernel at run time, which needs no GPU.

#include <nvrtc.h>

#include <string>

int main() {
  nvrtcProgram program;
  size_t size = 0;
  if (nvrtcCreateProgram(&program, "__global__ void made() {}", "a.cu", 0, nullptr, nullptr) ||
      nvrtcCompileProgram(program, 0, nullptr) || nvrtcGetPTXSize(program, &size)) {
    return 1;
  }
  std::string ptx(size, '\0');
  return nvrtcGetPTX(program, ptx.data()) || ptx.find(".entry _Z4madev") == std::string::npos;
}
