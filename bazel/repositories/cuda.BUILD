load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

[
    alias(
        name = path.rpartition("/")[2],
        actual = path,
    )
    for path in [
        "cuda/bin/nvcc",
        "cuda/bin/ptxas",
        "cuda/nvvm/bin/cicc",
    ]
]

filegroup(
    name = "compiler_files",
    srcs = [
        "cuda/bin/crt/link.stub",
        "cuda/bin/cudafe++",
        "cuda/bin/fatbinary",
        "cuda/bin/nvcc",
        "cuda/bin/nvlink",
        "cuda/bin/ptxas",
        "cuda/nvvm/bin/cicc",
        "cuda/nvvm/libdevice/libdevice.10.bc",
    ],
)

cc_library(
    name = "headers",
    hdrs = glob(["cuda/include/**"]),
    includes = [
        "cuda/include",
        "cuda/include/cccl",
    ],
)

# For tests and benchmarks that run plain nvcc.
filegroup(
    name = "all_files",
    srcs = glob(
        [
            "cuda/bin/**",
            "cuda/include/**",
            "cuda/lib/libcudart.so.*",
        ],
        allow_empty = True,
    ) + [":compiler_files"],
)
