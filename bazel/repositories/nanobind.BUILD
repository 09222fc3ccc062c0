load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    copts = ["-fno-strict-aliasing"],
    includes = [
        "nanobind/ext/robin_map/include",
        "nanobind/include",
    ],
    linkstatic = True,
    textual_hdrs = glob([
        "nanobind/ext/**",
        "nanobind/include/**",
        "nanobind/src/*",
    ]),
    visibility = ["//visibility:public"],
    deps = ["@flashinfer_bazel//cuda_rules/extensions:python"],
)
