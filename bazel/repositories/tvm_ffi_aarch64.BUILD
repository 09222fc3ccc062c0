load("@rules_cc//cc:defs.bzl", "cc_import")

cc_import(
    name = "library",
    shared_library = "tvm_ffi/lib/libtvm_ffi.so",
    visibility = ["//visibility:public"],
)

exports_files(["tvm_ffi/lib/libtvm_ffi.so"])
