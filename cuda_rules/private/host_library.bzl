"""cuda_host_library: C++ sources beside the kernels, compiled again only if their text changes."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":actions.bzl", "compile_cpp")
load(":compiler.bzl", "host_compiler")
load(":memory.bzl", "EXEC_GROUPS")
load(":options.bzl", "cpp_command")
load(":recipe.bzl", "LIBRARY_ATTRS", "library_providers", "read_recipe")

def _cuda_host_library_impl(ctx):
    cc = host_compiler(ctx)
    recipe = read_recipe(ctx, cc, ctx.attr.defines, ctx.attr.local_defines)
    for unit in recipe.units:
        if unit.source.extension == "cu":
            fail("%s is a CUDA source; put it into a cuda_library" % unit.source.short_path)
    command = cpp_command(ctx, cc)
    objects = [compile_cpp(ctx, recipe, unit, command) for unit in recipe.units]
    return library_providers(ctx, cc, recipe, objects, ctx.attr.linkopts, [ctx.attr._runtime])

cuda_host_library = rule(
    doc = "As cc_library with the CUDA runtime, but keyed on preprocessed text as `cuda_library` is.",
    implementation = _cuda_host_library_impl,
    attrs = LIBRARY_ATTRS | {"linkopts": attr.string_list(doc = "Options for the linker.")},
    exec_groups = EXEC_GROUPS,
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = use_cpp_toolchain(),
)
