load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

alias(
    name = "interpreter",
    actual = "bin/python3.12",
)

filegroup(
    name = "files",
    srcs = ["lib/python312.zip"] + glob(
        [
            "lib/lib*.so.*",
            "lib/python3.12/lib-dynload/*",
        ],
        exclude = [
            "lib/lib*.so.*.*.*",
            "lib/libpython*",
            "lib/python3.12/lib-dynload/*test*",
        ],
    ),
)

cc_library(
    name = "headers",
    hdrs = glob(["include/python3.12/**"]),
    includes = ["include/python3.12"],
)
