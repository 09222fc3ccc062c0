filegroup(
    name = "oldest_cxx",
    srcs = [
        "lib/libgcc_s.so.1",
        "lib/libstdc++.so.6",
    ],
    visibility = ["//visibility:public"],
)
