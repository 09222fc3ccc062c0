"""The CUDA toolchain, and the rules that read it."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("@rules_python//python:defs.bzl", "PyRuntimeInfo")
load("//cuda_rules:arch/model.bzl", "parse_list", "parse_toolkit")
load(":configuration.bzl", "FROM_PLATFORM")
load(":providers.bzl", "CudaSelectionInfo")

_TYPE = Label("//cuda_rules:toolchain_type")

def _cuda_toolchain_impl(ctx):
    return [platform_common.ToolchainInfo(
        audit_libraries = ctx.attr.audit_libraries,
        cicc = ctx.file.cicc,
        compiler_files = ctx.attr.compiler_files[DefaultInfo].files,
        cpu = ctx.attr.cpu,
        default_archs = ctx.attr.default_archs,
        headers = ctx.attr.headers[CcInfo].compilation_context,
        nvcc = ctx.file.nvcc,
        python = ctx.attr.python[PyRuntimeInfo],
        runtime = ctx.attr.runtime[CcInfo],
        static_runtime = ctx.attr.static_runtime[CcInfo] if ctx.attr.static_runtime else None,
        version = parse_toolkit(ctx.attr.version),
    )]

cuda_toolchain = rule(
    doc = "A CUDA toolkit for one target CPU. The host compiler is the platform's C++ toolchain.",
    implementation = _cuda_toolchain_impl,
    attrs = {
        "audit_libraries": attr.label(mandatory = True, doc = "cramjam and pyelftools, at the top of their repository."),
        "cicc": attr.label(mandatory = True, allow_single_file = True, doc = "`nvvm/bin/cicc`."),
        "compiler_files": attr.label(mandatory = True, doc = "nvcc, the programs that it runs, and libdevice."),
        "cpu": attr.string(mandatory = True, doc = "The target CPU, as in a wheel's tag."),
        "default_archs": attr.string(mandatory = True, doc = "The list when `--//cuda_rules:archs` is not given."),
        "headers": attr.label(mandatory = True, providers = [CcInfo], doc = "The toolkit's headers."),
        "nvcc": attr.label(mandatory = True, allow_single_file = True, doc = "`bin/nvcc`."),
        "python": attr.label(mandatory = True, providers = [PyRuntimeInfo], doc = "Runs the actions' tools."),
        "runtime": attr.label(mandatory = True, providers = [CcInfo], doc = "libcudart for the target CPU."),
        "static_runtime": attr.label(providers = [CcInfo], doc = "libcudart_static for the target CPU, if there is one."),
        "version": attr.string(mandatory = True, doc = "Such as `13.0`."),
    },
)

def include_folders(context):
    """Returns a cc_library's `includes`. The version of rules_cc decides which field has them."""
    return context.system_includes.to_list() + context.includes.to_list()

def _cuda_selection_impl(ctx):
    toolchain = ctx.toolchains[_TYPE]
    if not toolchain:
        fail("CUDA %s is not pinned for this CPU and host; choose another release with --%s. CUDA 12.6 builds only for x86_64, and an aarch64 host only for itself, with CUDA 13" % (
            ctx.attr._toolkit[config_common.FeatureFlagInfo].value,
            "//cuda_rules:toolkit",
        ))
    text = ctx.attr._archs[BuildSettingInfo].value
    if text == FROM_PLATFORM:
        text = toolchain.default_archs
    folders = include_folders(toolchain.headers)
    return [CudaSelectionInfo(
        include_folders = folders,
        listed = parse_list(text, toolchain.version),
        toolchain = toolchain,
        toolkit_includes = [each for each in folders if each.startswith("bazel-out/") != toolchain.nvcc.is_source],
    )]

cuda_selection = rule(
    doc = "Resolves the toolchain and parses the list once for all targets of a configuration.",
    implementation = _cuda_selection_impl,
    attrs = {
        "_archs": attr.label(default = "//cuda_rules:archs"),
        "_toolkit": attr.label(default = "//cuda_rules/toolkits:chosen"),
    },
    toolchains = [config_common.toolchain_type(_TYPE, mandatory = False)],
)

# The attributes that `run_tool` and `run_audit` need of a rule.
SELECTION_ATTRS = {
    "_audit_files": attr.label(default = Label("//cuda_rules:audit_files")),
    "_selection": attr.label(default = Label("//cuda_rules/private:selection")),
}

def selection_of(ctx):
    return ctx.attr._selection[CudaSelectionInfo]

def toolchain_of(ctx):
    return ctx.attr._selection[CudaSelectionInfo].toolchain

def _cuda_runtime_impl(ctx):
    toolchain = toolchain_of(ctx)
    runtime = toolchain.static_runtime if ctx.attr.static else toolchain.runtime

    # cc_shared_library drops what belongs to no target among its deps, as a toolchain's files do.
    inputs = runtime.linking_context.linker_inputs.to_list() if runtime else []
    linking_context = cc_common.create_linking_context(linker_inputs = depset([cc_common.create_linker_input(
        owner = ctx.label,
        libraries = depset([library for each in inputs for library in each.libraries]),
        user_link_flags = [flag for each in inputs for flag in each.user_link_flags],
        additional_inputs = depset([file for each in inputs for file in each.additional_inputs]),
    )]))
    return [CcInfo(compilation_context = toolchain.headers, linking_context = linking_context)]

cuda_runtime = rule(implementation = _cuda_runtime_impl, attrs = SELECTION_ATTRS | {"static": attr.bool()}, provides = [CcInfo])

def run_tool(ctx, module, arguments, inputs, transitive_inputs = [], import_paths = [], **kwargs):
    """Runs a Python module of this repository under the toolchain's interpreter.

    A py_binary would add a launcher and a tree of runfiles to each of thousands of actions.

    Args:
        ctx: A rule with `SELECTION_ATTRS`.
        module: The module's dotted name.
        arguments: Its arguments.
        inputs: Files that it reads.
        transitive_inputs: Depsets of further files; its sources are among these or `inputs`.
        import_paths: Further folders to import from.
        **kwargs: Passed to `ctx.actions.run`.
    """
    python = toolchain_of(ctx).python
    ctx.actions.run(
        executable = python.interpreter,
        arguments = ["-BPS", "-m", module] + arguments,
        inputs = depset(inputs, transitive = transitive_inputs + [python.files]),
        env = {"PYTHONPATH": ":".join([_TYPE.workspace_root or "."] + import_paths), "PYTHONUTF8": "1"},
        toolchain = None,
        **kwargs
    )
