load("@rules_python//python:defs.bzl", "py_library")

py_library(
    name = "linters",
    data = [
        "bin",
        "lock.json",
        "site",
    ],
    imports = ["site"],
    visibility = ["//visibility:public"],
)
