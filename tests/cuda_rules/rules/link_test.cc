// A cuda_library links into a C++ program, and its macros arrive as they were typed.

#include <cstdio>
#include <cstring>

const char* text();

int main() {
  std::puts(text());
  return std::strcmp(text(), "a, b; $HOME `c` 'd'") != 0;
}
