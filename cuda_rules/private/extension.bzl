"""cuda_extension: the sources of a Python or PyTorch extension, as one module."""

load("@rules_cc//cc:defs.bzl", "cc_library")
load(":library.bzl", "cuda_library")
load(":module.bzl", "cuda_module")

_BINDINGS = ["nanobind", "pybind11", "python", "python_abi3", "torch", "torch_pybind11", "torch_stable"]
_HOST_SOURCES = (".cc", ".cpp", ".cxx")

def _standard(bindings, options):
    """Recent PyTorch needs C++20. Older versions get it too, so that all can share device code."""
    return ["-std=c++20"] if any([each.startswith("torch") for each in bindings]) and "-std" not in str(options) else []

def cuda_extension(
        name,
        srcs,
        bindings,
        hdrs = [],
        deps = [],
        includes = [],
        defines = [],
        copts = [],
        cxxopts = [],
        min_arch = None,
        archs = None,
        cpu_independent = False,
        memory_mb = 2048,
        **kwargs):
    """Makes `<name>.so`, a `cuda_module` that Python or PyTorch loads.

    Args:
        name: The module's name in Python.
        srcs: CUDA sources, C++ sources and headers.
        bindings: The APIs that it is written against; docs/wheels.md lists them.
        hdrs: Further headers.
        deps: CUDA and C++ libraries.
        includes: Folders in which to look for headers.
        defines: Macros for all its sources.
        copts: Options for nvcc.
        cxxopts: Options for the compiler of its C++ sources.
        min_arch: As in `cuda_library`.
        archs: As in `cuda_library`.
        cpu_independent: As in `cuda_library`.
        memory_mb: As in `cuda_library`; the default suits PyTorch's headers.
        **kwargs: For `cuda_module`.
    """
    bindings = [bindings] if type(bindings) == "string" else bindings
    for each in bindings:
        if each not in _BINDINGS:
            fail("bindings holds '%s'; choose from %s" % (each, ", ".join(_BINDINGS)))
    if type(srcs) != "list":
        fail("srcs cannot hold a select(); put those sources into a library in deps")
    device = [src for src in srcs if str(src).endswith(".cu")]
    host = [src for src in srcs if str(src).endswith(_HOST_SOURCES)]
    for src in srcs:
        if src not in device + host and not str(src).endswith((".h", ".hh", ".hpp", ".cuh", ".inl", ".inc")):
            fail("%s is not CUDA, C++ or a header by its name; put it into a library in deps" % src)

    hidden = {key: kwargs[key] for key in ["tags", "target_compatible_with", "testonly"] if key in kwargs}
    hidden["visibility"] = ["//visibility:private"]
    cc_library(
        name = name + ".headers",
        includes = includes,
        textual_hdrs = hdrs + [src for src in srcs if src not in device + host],
        deps = deps + [Label("//cuda_rules/extensions:" + each) for each in bindings],
        **hidden
    )

    # Nothing refers to the code that registers an operator, so the linker must be told to keep it.
    common = hidden | {"alwayslink": True, "local_defines": defines + ["TORCH_EXTENSION_NAME=" + name]}
    cuda_library(
        name = name + ".cuda",
        srcs = device,
        archs = archs,
        copts = _standard(bindings, copts) + copts,
        cpu_independent = cpu_independent,
        memory_mb = memory_mb,
        min_arch = min_arch,
        deps = [name + ".headers"],
        **common
    )
    cc_library(
        name = name + ".host",
        srcs = host,
        copts = _standard(bindings, cxxopts) + cxxopts,
        features = ["no_copts_tokenization"],
        linkstatic = True,
        deps = [name + ".headers", Label("//cuda_rules:runtime")],
        **common
    )
    cuda_module(name = name, deps = [name + ".host", name + ".cuda"], **kwargs)
