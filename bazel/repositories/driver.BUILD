load("@flashinfer_bazel//bazel/repositories:imports.bzl", "search_path")

# Lets the linker find `-lcuda`, as nvcc does.
search_path(
    name = "search_path",
    library = "stubs/libcuda.so",
    visibility = ["//visibility:public"],
)
