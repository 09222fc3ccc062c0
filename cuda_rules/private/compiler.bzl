"""How an action gets at nvcc and the host compiler."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("//cuda_rules:arch/model.bzl", "PLAIN", "arch_number", "targets")
load(":memory.bzl", "resource_set")
load(":toolchain.bzl", "SELECTION_ATTRS", "run_tool", "toolchain_of")

COMPILER_ATTRS = SELECTION_ATTRS | {
    "_cc_toolchain": attr.label(default = Label("@bazel_tools//tools/cpp:current_cc_toolchain")),
    "_compiler_tools": attr.label(default = Label("//cuda_rules:compiler_tools")),
}

# An action is keyed on these and on its own tool, so that a change to another recompiles nothing.
_SHARED_TOOLS = ["__init__.py", "front_end.py", "nvcc.py"]

def host_compiler(ctx):
    """Describes the platform's C++ toolchain.

    Args:
        ctx: A rule with `COMPILER_ATTRS` and the C++ toolchain.

    Returns:
        A struct of the toolchain, its features, the compiler's path and its own flags.
    """
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    action = {"action_name": ACTION_NAMES.cpp_compile, "feature_configuration": features}
    variables = cc_common.create_compile_variables(cc_toolchain = toolchain, feature_configuration = features, use_pic = True)
    return struct(
        toolchain = toolchain,
        features = features,
        path = cc_common.get_tool_for_action(**action),
        flags = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
    )

def run_step(ctx, cc, step, args, nvcc_flags, inputs, transitive_inputs = [], **kwargs):
    """Runs one of the programs in cuda_rules/tools.

    Args:
        ctx: A rule with `COMPILER_ATTRS`.
        cc: From `host_compiler`.
        step: The program's name.
        args: Its own arguments, to which those that all take are added.
        nvcc_flags: Options for nvcc.
        inputs: Files that it reads, beyond the compilers.
        transitive_inputs: Depsets of further files.
        **kwargs: Passed to `ctx.actions.run`.
    """
    toolchain = toolchain_of(ctx)
    args.add("--nvcc", toolchain.nvcc)
    args.add("--cicc", toolchain.cicc)
    args.add("--cc", cc.path)
    args.add_all(cc.flags, format_each = "--cc-flag=%s")

    # The version of rules_cc decides which of these a cc_library's `includes` end up in.
    for folders in [toolchain.headers.system_includes, toolchain.headers.includes]:
        args.add_all(folders, format_each = "--cc-flag=-isystem%s")
    args.add_all(nvcc_flags, format_each = "--nvcc-flag=%s")
    run_tool(
        ctx,
        "cuda_rules.tools." + step,
        arguments = [args],
        inputs = inputs + [file for file in ctx.files._compiler_tools if file.basename in _SHARED_TOOLS + [step + ".py"]],
        transitive_inputs = transitive_inputs + [toolchain.compiler_files, cc.toolchain.all_files],
        **kwargs
    )

def compile_step(ctx, cc, step, args, recipe, unit, archs, inputs = [], **kwargs):
    """As `run_step`, for a program that reads a source.

    Args:
        ctx: A `cuda_library`.
        cc: From `host_compiler`.
        step: The program's name.
        args: Its own arguments.
        recipe: The library's flags and headers.
        unit: The source and its id.
        archs: The architectures to compile it for.
        inputs: Further files that it reads.
        **kwargs: Passed to `ctx.actions.run`.
    """
    toolchain = toolchain_of(ctx)
    args.add("--source", unit.source)
    args.add("--id", unit.id)
    args.add_all(archs, before_each = "--arch", map_each = arch_number)

    # CUB and Thrust put __CUDA_ARCH_LIST__ into symbol names, so every pass must see the same one,
    # and the user's list must stay out of the device actions.
    args.add_joined("--arch-list", ["%d%d0" % each[:2] for each in targets(toolchain.version) if each[2] == PLAIN], join_with = ",")
    args.add_all(recipe.preprocessor_flags, format_each = "--preprocessor-flag=%s")
    args.add("--preload", toolchain.huge_pages)
    run_step(
        ctx,
        cc,
        step,
        args,
        recipe.nvcc_flags,
        inputs = [unit.source, toolchain.huge_pages] + inputs,
        transitive_inputs = [recipe.headers, toolchain.headers.headers],
        resource_set = resource_set(ctx.attr.memory_mb),
        **kwargs
    )
