// Compiles only if attributes and command-line options mean what they do to a cc_library.

#include <type_traits>

#include "oracle/answer/value.cuh"

static_assert(kAnswer == 42 && kForced == 7 && FROM_IMPLEMENTATION && FROM_COMMAND_LINE == 2);
static_assert(std::is_same_v<std::remove_cvref_t<const int&>, int>, "--cxxopt=-std=c++20");
static_assert(__CHAR_UNSIGNED__, "--copt=-funsigned-char");

#if defined(FROM_DEPENDENCY) || defined(NDEBUG)
#error "-U comes later, and wins"
#endif
