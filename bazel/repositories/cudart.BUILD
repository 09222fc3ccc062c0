load("@rules_cc//cc:defs.bzl", "cc_import")

package(default_visibility = ["//visibility:public"])

alias(
    name = "file",
    actual = glob(["nvidia/*/lib/libcudart.so.*"])[0],
)

cc_import(
    name = "cudart",
    shared_library = ":file",
)
