package(default_visibility = ["//visibility:public"])

alias(
    name = "aarch64",
    actual = "bin/qemu-execve-aarch64",
)

filegroup(
    name = "libraries",
    srcs = glob(["lib/lib*.so.*"]),
)
