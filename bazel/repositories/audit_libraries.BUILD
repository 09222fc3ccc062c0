load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "files",
    srcs = glob(["cramjam/**"]),
)

py_library(
    name = "audit_libraries",
    data = [":files"] + glob(["elftools/**"]),
    imports = ["."],
)
