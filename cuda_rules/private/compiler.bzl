"""How an action gets at nvcc and the host compiler."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load(":toolchain.bzl", "SELECTION_ATTRS", "run_tool", "toolchain_of")

COMPILER_ATTRS = SELECTION_ATTRS | {
    "_cc_toolchain": attr.label(default = Label("@bazel_tools//tools/cpp:current_cc_toolchain")),
    "_compiler_tools": attr.label(default = Label("//cuda_rules:compiler_tools")),
}

# What each program in cuda_rules/tools imports. A change to another file does not run it again.
_IMPORTS = {
    "compare_results": [],
    "compile_relocatable": ["nvcc", "steps"],
    "finish": ["fatbin", "job", "lines", "steps"],
    "link_device_code": ["nvcc", "steps"],
    "link_wrapper": ["link_device_code", "nvcc", "steps"],
    "preprocess": ["arch_list", "fatbin", "job", "lines", "nvcc", "steps"],
    "run_job": ["job", "lines", "steps"],
}

def host_compiler(ctx, toolchain = None):
    """Describes a C++ toolchain.

    Args:
        ctx: A rule with `COMPILER_ATTRS` and the C++ toolchain.
        toolchain: By default the platform's.

    Returns:
        A struct of the toolchain, its features and the compiler's path.
    """
    toolchain = toolchain or find_cpp_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    path = cc_common.get_tool_for_action(action_name = ACTION_NAMES.cpp_compile, feature_configuration = features)
    return struct(toolchain = toolchain, features = features, path = path)

def compile_flags(cc, user_flags = []):
    """Returns the toolchain's options for C++, with the user's where a cc_library would have them."""
    return cc_common.get_memory_inefficient_command_line(
        action_name = ACTION_NAMES.cpp_compile,
        feature_configuration = cc.features,
        variables = cc_common.create_compile_variables(
            cc_toolchain = cc.toolchain,
            feature_configuration = cc.features,
            use_pic = True,
            user_compile_flags = user_flags,
        ),
    )

def tool_files(ctx, tool):
    """Returns the sources of one of the programs in cuda_rules/tools."""
    names = [name + ".py" for name in ["__init__", tool] + _IMPORTS[tool]]
    return [file for file in ctx.files._compiler_tools if file.basename in names]

def compiler_args(ctx, cc = None):
    """Returns the arguments that tell a program where the compilers are.

    Args:
        ctx: A rule with `COMPILER_ATTRS`.
        cc: From `host_compiler`, if the program runs that.

    Returns:
        An Args, to which the program's own can be added.
    """
    toolchain = toolchain_of(ctx)
    args = ctx.actions.args().add("--nvcc", toolchain.nvcc).add("--cicc", toolchain.cicc)
    return args.add("--cc", cc.path) if cc else args

def run_step(ctx, tool, args, inputs, transitive_inputs = [], **kwargs):
    """Runs one of the programs in cuda_rules/tools, with the toolkit's compilers at hand.

    Args:
        ctx: A rule with `COMPILER_ATTRS`.
        tool: The program's name.
        args: Its arguments.
        inputs: Files that it reads.
        transitive_inputs: Depsets of further files.
        **kwargs: Passed to `ctx.actions.run`.
    """
    toolchain = toolchain_of(ctx)
    run_tool(
        ctx,
        "cuda_rules.tools." + tool,
        arguments = [args],
        inputs = inputs + tool_files(ctx, tool),
        transitive_inputs = transitive_inputs + [toolchain.compiler_files],
        **kwargs
    )
