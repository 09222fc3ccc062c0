load("@rules_cc//cc:defs.bzl", "cc_import", "cc_library")

# Both CPUs get these same headers, so that they can share device code.
cc_library(
    name = "tvm_ffi",
    hdrs = glob(["tvm_ffi/include/**"]),
    includes = ["tvm_ffi/include"],
    visibility = ["//visibility:public"],
    deps = select({
        "@platforms//cpu:aarch64": ["@tvm_ffi_aarch64//:library"],
        "@platforms//cpu:x86_64": [":library"],
    }),
)

cc_import(
    name = "library",
    shared_library = "tvm_ffi/lib/libtvm_ffi.so",
)

exports_files(["tvm_ffi/lib/libtvm_ffi.so"])
