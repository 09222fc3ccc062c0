"""Prebuilt libraries that `cc_import` cannot describe."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _to_link(ctx, **kwargs):
    linker_input = cc_common.create_linker_input(owner = ctx.label, **kwargs)
    return CcInfo(linking_context = cc_common.create_linking_context(linker_inputs = depset([linker_input])))

def _search_path_impl(ctx):
    return [_to_link(ctx, user_link_flags = ["-L" + ctx.file.library.dirname], additional_inputs = depset([ctx.file.library]))]

search_path = rule(
    doc = "Lets `-l` find a library, without linking it and without an RPATH to it.",
    implementation = _search_path_impl,
    attrs = {"library": attr.label(allow_single_file = True)},
)

def _shared_libraries_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)

    def library(file):
        return cc_common.create_library_to_link(actions = ctx.actions, cc_toolchain = toolchain, feature_configuration = features, dynamic_library = file)

    beside = [library(file).dynamic_library for file in ctx.files.loaded]
    return [
        _to_link(ctx, libraries = depset([library(file) for file in ctx.files.linked]), additional_inputs = depset(beside)),
        DefaultInfo(runfiles = ctx.runfiles(beside)),
    ]

shared_libraries = rule(
    doc = "Links the files in `linked`, and puts those in `loaded` beside them for their `dlopen`.",
    implementation = _shared_libraries_impl,
    attrs = {
        "linked": attr.label_list(allow_files = True),
        "loaded": attr.label_list(allow_files = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
