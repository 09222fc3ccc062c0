"""The host compiler's options, for Bazel's C++ toolchain and for the JIT."""

CXX_FLAGS = ["-std=c++17"]

OPT_FLAGS = ["-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"]
