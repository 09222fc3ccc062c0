load("@rules_cc//cc:defs.bzl", "cc_library")

FOLDERS = "{folders}".split(" ")

cc_library(
    name = "headers",
    includes = FOLDERS,
    textual_hdrs = glob([folder + "/**" for folder in FOLDERS]),
    visibility = ["//visibility:public"],
)
