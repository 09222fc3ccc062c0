"""The macros that the generated BUILD files call."""

load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel/modules:set.bzl", "module_set")
load("//bazel/wheel:configured.bzl", "for_row")
load("//bazel/wheel:wheels.bzl", "jit_cache_wheel")
load("//cuda_rules:defs.bzl", "cuda_host_library", "cuda_library", "cuda_module")
load(":cubin.bzl", "cubin_assembly")

# What is wrong with FlashInfer's sources rather than with the build.
_REPORTED_CHECKS = ["build-path", "empty-kernel", "pdl-wait", "undefined-symbol"]

def stock_headers(name, folders, deps):
    """Declares the libraries that the package bundles, and that every source may include."""
    cc_library(
        name = name,
        textual_hdrs = native.glob([folder + "/**" for folder in folders], allow_empty = True),
        deps = deps + [Label("@tvm_ffi")],
    )

def stock_files(name, srcs):
    """Declares files that several sources include."""
    native.filegroup(name = name, srcs = srcs)

def stock_cubin(name, **kwargs):
    """Declares a library that holds one cubin, from the attributes of `cubin_assembly`."""
    cubin_assembly(name = name + "_assembly", **kwargs)
    cc_library(name = name, srcs = [name + "_assembly"], alwayslink = True, linkstatic = True)

def _torch_headers(version):
    """FlashInfer's build has none of the macros that the bindings of `cuda_extension` add."""
    return [
        Label("//bazel:cusolver_headers"),
        Label("@stock_nccl//:headers"),
        Label("@torch_headers_%s//:headers" % version.replace(".", "_")),
    ]

def stock_library(name, id, srcs, hdrs, copts, archs, rdc, torch):
    """Declares sources that FlashInfer compiles with the same options.

    Args:
        name: The target.
        id: As in `cuda_library`, since the name depends on which modules are selected.
        srcs: The sources.
        hdrs: The package's own and generated files that they may include.
        copts: The options, with `{repository}` at the start of each path.
        archs: The images; none for C++ sources.
        rdc: Whether their device code is relocatable.
        torch: The version of PyTorch whose headers they include, or an empty string.
    """
    root = native.package_relative_label(name).workspace_root
    copts = [option.replace("{repository}", root) for option in copts]
    common = {"alwayslink": True, "copts": copts, "deps": [":headers"], "hdrs": hdrs, "id": id, "name": name, "srcs": srcs}
    if torch:
        # Only a build of PyTorch for CUDA has that file, which matters only on Windows.
        common.update(deps = [":headers"] + _torch_headers(torch), local_defines = ["C10_CUDA_NO_CMAKE_CONFIGURE_FILE"])
    if archs:
        cuda_library(archs = archs, cpu_independent = not torch, cutlass_pdl = False, memory_mb = 4096, rdc = rdc, **common)
    else:
        cuda_host_library(**common)

def stock_module(name, deps, shared_libraries):
    """Declares one form of a module.

    Args:
        name: The module's name.
        deps: Its libraries.
        shared_libraries: The sonames of NVIDIA's and PyTorch's libraries that it needs.
    """
    cuda_module(
        name = name,
        allowed_libraries = shared_libraries,
        linkopts = [
            # As in FlashInfer's own link, a missing function fails only if it is called.
            "-Wl,-z,undefs,-z,lazy",
            "-ldl",
        ],
        reported_checks = _REPORTED_CHECKS,
        version_script = Label(":exports.map"),
        deps = deps + [Label(":import_" + soname) for soname in shared_libraries],
    )

def stock_wheels(name, version, providers, rows):
    """Declares the shim, the providers, and for each row a folder of them with their reports.

    Args:
        name: The target for the lists of built and skipped modules.
        version: FlashInfer's version.
        providers: For each provider's id, the labels of its modules.
        rows: For each row of the matrix, the ids of its providers.
    """
    common = {"description": Label(":description.txt"), "library": "flashinfer", "version": version}
    jit_cache_wheel(name = "shim", with_shim = True, **common)
    for id, modules in providers.items():
        module_set(name = id + ".modules", deps = modules)
        jit_cache_wheel(
            name = id,
            modules = id + ".modules",
            provider_id = id,
            reported_checks = _REPORTED_CHECKS,
            required_modules = [label.rpartition(":")[2] for label in modules],
            shim = "shim",
            **common
        )
    native.filegroup(name = name, srcs = ["modules.tsv", "skipped.tsv"])
    for row, ids in rows.items():
        for_row(name = row, archs = " ".join(ids) or "platform", row = row, srcs = [name, "shim"] + ids)
