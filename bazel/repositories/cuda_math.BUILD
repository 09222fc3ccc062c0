load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(["nvidia/*/include/*.h"]),
    includes = glob(
        ["nvidia/*/include"],
        exclude_directories = 0,
    ),
)

cc_library(
    name = "libraries",
    srcs = glob(
        ["nvidia/*/lib/libcu*.so.*"],
        allow_empty = True,
    ),
)
