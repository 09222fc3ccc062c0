load("@rules_python//python:defs.bzl", "py_library")

# One folder instead of its tens of thousands of files keeps each test's sandbox cheap. The lock
# stands for the folder's content in cache keys.
py_library(
    name = "packages",
    data = [
        "lock.json",
        "{top}",
    ],
    imports = ["{site}"],
    visibility = ["//visibility:public"],
)
