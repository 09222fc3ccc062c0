"""What Bazel itself holds of rules_python."""

load("@bazel_tools//tools/python:toolchain.bzl", "py_runtime_pair")

own = struct(PyInfo = PyInfo, PyRuntimeInfo = PyRuntimeInfo, py_runtime_pair = py_runtime_pair)
