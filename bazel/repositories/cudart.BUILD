load("@rules_cc//cc:defs.bzl", "cc_import")

cc_import(
    name = "cudart",
    shared_library = glob(["nvidia/*/lib/libcudart.so.*"])[0],
    visibility = ["//visibility:public"],
)
