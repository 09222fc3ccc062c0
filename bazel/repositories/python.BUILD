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
