load("@flashinfer_bazel//bazel/repositories:imports.bzl", "shared_libraries")
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(["nvidia/*/include/**"]),
    includes = glob(
        ["nvidia/*/include"],
        exclude_directories = 0,
    ),
)

shared_libraries(
    name = "libraries",
    linked = glob(
        ["nvidia/*/lib/lib*.so.*"],
        # Variants and add-ons, which a program would then need for nothing.
        exclude = ["nvidia/*/lib/*%s*" % part for part in [
            ".alt.",
            "-builtins",
            "cufftw",
            "nvblas",
            "solverMg",
        ]],
    ),
    loaded = glob(
        ["nvidia/*/lib/*-builtins.so.*"],
        allow_empty = True,
    ),
)
