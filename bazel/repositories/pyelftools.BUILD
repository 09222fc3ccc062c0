load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "files",
    srcs = glob(["elftools/**"]),
)

py_library(
    name = "pyelftools",
    data = [":files"],
    imports = ["."],
)
