[
    alias(
        name = tool,
        actual = "nvidia/cu13/bin/" + tool,
        visibility = ["//visibility:public"],
    )
    for tool in [
        "cuobjdump",
        "nvdisasm",
    ]
]
