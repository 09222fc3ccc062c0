load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

alias(
    name = "interpreter",
    actual = "bin/python3.12",
)

filegroup(
    name = "files",
    srcs = glob(
        [
            "lib/lib*.so.*",
            "lib/python3.12/**",
        ],
        exclude = [
            "lib/python3.12/**/*_sysconfigdata*.orig",
            "lib/python3.12/site-packages/**",
        ],
    ),
)

cc_library(
    name = "headers",
    hdrs = glob(["include/python3.12/**"]),
    includes = ["include/python3.12"],
)
