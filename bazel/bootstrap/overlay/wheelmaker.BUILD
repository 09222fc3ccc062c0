load("//python:defs.bzl", "py_binary")

py_binary(
    name = "wheelmaker",
    srcs = ["wheelmaker.py"],
    visibility = ["//visibility:public"],
)
