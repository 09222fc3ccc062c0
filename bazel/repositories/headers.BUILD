load("@rules_cc//cc:defs.bzl", "cc_library")

FOLDERS = "{folders}".split(" ")

cc_library(
    name = "headers",
    includes = FOLDERS,
    textual_hdrs = glob([folder + "/**" for folder in FOLDERS]),
    visibility = ["//visibility:public"],
)

# Where these are PyTorch's headers, the libraries that all its builds have.
filegroup(
    name = "core_libraries",
    srcs = glob(
        [
            "lib/libc10.so*",
            "lib/libtorch_cpu.so*",
        ],
        allow_empty = True,
    ),
    visibility = ["//visibility:public"],
)
