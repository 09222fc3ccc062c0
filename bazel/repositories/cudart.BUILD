load("@rules_cc//cc:defs.bzl", "cc_import", "cc_library")

package(default_visibility = ["//visibility:public"])

alias(
    name = "file",
    actual = glob(["nvidia/*/lib/libcudart.so.*"])[0],
)

cc_import(
    name = "shared",
    shared_library = ":file",
)

cc_library(
    name = "cudart",
    deps = [
        ":shared",
        "@driver_{cpu}//:search_path",
    ],
)

cc_library(
    name = "static_runtime",
    srcs = glob(
        ["nvidia/*/lib/libcudart_static.a"],
        allow_empty = True,
    ),
    linkopts = [
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
    deps = ["@driver_{cpu}//:search_path"],
    alwayslink = True,
)
