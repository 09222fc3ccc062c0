// The little that the C++ tests need of a framework.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace flashinfer {

// What a failure is to be reported with.
inline std::string test_context;

}  // namespace flashinfer

#define EXPECT(condition)                                                     \
  do {                                                                        \
    if (!(condition)) {                                                       \
      std::printf("%s:%d: expected %s\n%s\n", __FILE__, __LINE__, #condition, \
                  flashinfer::test_context.c_str());                          \
      std::exit(1);                                                           \
    }                                                                         \
  } while (0)
