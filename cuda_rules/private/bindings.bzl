"""The APIs of Python and PyTorch as dependencies, and what they ask of a module and its wheel."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

_BindingInfo = provider("What one binding is.", fields = ["facts"])
_BelowInfo = provider("The facts of the bindings at or below a target.", fields = ["each"])

CudaExtensionInfo = provider(
    "What a module's bindings ask of the wheel that holds it.",
    fields = {
        "abi3": "Whether it keeps to Python's limited API.",
        "exporters": "Files of PyTorch in which the audit looks for its symbols.",
        "libraries": "The shared libraries that PyTorch supplies to it.",
        "python": "The version of Python that it is built for, such as `3.12`; None if it uses no API of Python.",
        "requires": "The requirements that it adds.",
        "runtime_folder": "The folder of site-packages in which it must find libcudart, or None.",
        "torch": "The version of PyTorch that it is built for, or None.",
    },
)

def _two_hex_digits(version):
    return "".join([("0%x" % int(number))[-2:] for number in version.split(".")])

def _binding_impl(ctx):
    python = ctx.attr.python and ctx.attr.python[BuildSettingInfo].value
    torch = ctx.attr.torch and ctx.attr.torch[BuildSettingInfo].value
    if ctx.attr.installed and ctx.attr.installed[BuildSettingInfo].value != torch:
        fail("CUDA_RULES_TORCH holds PyTorch %s, and --//cuda_rules:torch_version is %s" % (ctx.attr.installed[BuildSettingInfo].value, torch))
    defines = list(ctx.attr.defines)
    if ctx.attr.stable and python:
        defines.append("Py_LIMITED_API=0x%s0000" % _two_hex_digits(python))
    if ctx.attr.stable and torch:
        defines.append("TORCH_TARGET_VERSION=0x%s000000000000" % _two_hex_digits(torch))
    own = CcInfo(compilation_context = cc_common.create_compilation_context(defines = depset(defines)))
    facts = struct(exporters = tuple(ctx.files.exporters), libraries = tuple(ctx.attr.libraries), python = python, stable = ctx.attr.stable, torch = torch)
    return [
        cc_common.merge_cc_infos(cc_infos = [own] + [dep[CcInfo] for dep in ctx.attr.deps]),
        _BindingInfo(facts = facts),
    ]

binding = rule(
    doc = "The headers of one API.",
    implementation = _binding_impl,
    attrs = {
        "defines": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "exporters": attr.label(allow_files = True, doc = "Real libraries, for any CPU, behind the stubs among `deps`."),
        "installed": attr.label(doc = "The version of the headers, if they are not pinned."),
        "libraries": attr.string_list(doc = "The sonames among `deps`."),
        "python": attr.label(doc = "The flag, if it is an API of Python."),
        "stable": attr.bool(doc = "Whether later versions keep its ABI."),
        "torch": attr.label(doc = "The flag, if it is an API of PyTorch."),
    },
    provides = [CcInfo],
)

def _collect_impl(target, ctx):
    deps = getattr(ctx.rule.attr, "deps", []) + getattr(ctx.rule.attr, "implementation_deps", [])
    own = [target[_BindingInfo].facts] if _BindingInfo in target else []
    return [_BelowInfo(each = depset(own, transitive = [dep[_BelowInfo].each for dep in deps if _BelowInfo in dep]))]

collect_bindings = aspect(implementation = _collect_impl, attr_aspects = ["deps", "implementation_deps"])

def extension_info(deps, toolkit):
    """Sums up the bindings below some targets that have the `collect_bindings` aspect.

    Args:
        deps: The targets.
        toolkit: The toolkit of the build.

    Returns:
        A CudaExtensionInfo.
    """
    bindings = depset(transitive = [dep[_BelowInfo].each for dep in deps]).to_list()
    python = [each for each in bindings if each.python]
    torch = [each for each in bindings if each.torch]
    requires, runtime_folder = [], None
    if torch:
        requires = [("torch>=%s" if all([each.stable for each in torch]) else "torch==%s.*") % torch[0].torch]
    elif python and toolkit[0] == 12:
        requires, runtime_folder = ["nvidia-cuda-runtime-cu12>=12.%d" % min(toolkit[1], 8)], "nvidia/cuda_runtime/lib"
    elif python:
        requires, runtime_folder = ["nvidia-cuda-runtime==%d.*" % toolkit[0]], "nvidia/cu%d/lib" % toolkit[0]
    return CudaExtensionInfo(
        # Py_LIMITED_API holds only in the sources above the binding that defines it.
        abi3 = all([each.stable for each in python]),
        exporters = [file for each in torch for file in each.exporters],
        libraries = [soname for each in torch for soname in each.libraries],
        python = python[0].python if python else None,
        requires = requires,
        runtime_folder = runtime_folder,
        torch = torch[0].torch if torch else None,
    )
