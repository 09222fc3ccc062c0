"""The kernel wheels of whichever CPU, toolkit and architecture list is configured."""

load("//cuda_rules:arch/model.bzl", "image_name", "version_name")
load("//cuda_rules:defs.bzl", "cuda_wheel")
load("//cuda_rules:toolchain.bzl", "CudaSelectionInfo", "SELECTION_ATTRS", "run_tool")
load("//flashinfer:version.bzl", "VERSION")

def _required_modules_impl(ctx):
    selection = ctx.attr._selection[CudaSelectionInfo]
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    args = ctx.actions.args().add("--api", ctx.file.api).add("--output", output)
    args.add("--toolkit", version_name(selection.toolchain.version))
    args.add_joined("--archs", [image_name(image) for image in selection.listed], join_with = " ")
    run_tool(
        ctx,
        "bazel.wheel.list_required",
        arguments = [args],
        inputs = ctx.files.api + ctx.files._tool,
        outputs = [output],
        mnemonic = "RequiredModules",
    )
    return [DefaultInfo(files = depset([output]))]

_required_modules = rule(
    implementation = _required_modules_impl,
    attrs = SELECTION_ATTRS | {
        "api": attr.label(allow_single_file = True),
        "_tool": attr.label(default = ":list_required"),
    },
)

def _required_by_gpu(api):
    """Declares one list for all the wheels of a package."""
    name = native.package_relative_label(api).name + ".required"
    if not native.existing_rule(name):
        _required_modules(name = name, api = api, tags = ["manual"])
    return name

def jit_cache_wheel(
        name,
        provider_id = None,
        modules = None,
        api = None,
        with_shim = False,
        shim = Label(":shim"),
        library = "flashinfer_gemm",
        version = VERSION,
        description = Label(":description.txt"),
        **kwargs):
    """Declares one wheel, laid out as the Python package expects.

    Args:
        name: The target.
        provider_id: The provider that it holds, if any: an architecture's tag, or `all`.
        modules: The provider's modules.
        api: The modules that the Python package can ask for.
        with_shim: Whether it holds the shim.
        shim: The wheel that it requires if it does not.
        library: The import name of the Python package that loads it.
        version: That package's version.
        description: A file with the wheel's description.
        **kwargs: For `cuda_wheel`.
    """
    package = library + "_jit_cache"
    if with_shim:
        kwargs.update(
            description_file = description,
            distribution = package.replace("_", "-"),
            python_requires = ">=3.10",
            srcs = [Label(":%s_files" % package)],
            strip_path_prefixes = ["bazel/wheel/"],
            # A package whose own version has a local part accepts only that very version.
            version = version if "+" in version else version + "+{cuda}",
        )
    else:
        kwargs.update(arch = provider_id, part_of = shim)
    if provider_id:
        entry_point = "{0} = {1}.providers.{0}:get_provider".format(provider_id, package)
        kwargs.update(
            abi = "abi3",
            entry_points = {library + ".jit_cache.providers": [entry_point]},
            files = {Label(":provider_init.py"): "%s/providers/%s/__init__.py" % (package, provider_id)},
            manifest = True,
            module_path = "{package}/providers/{part}/jit_cache/{module}/{module}.so",
            modules = [modules],
            python_tag = "cp39",
            required_by_gpu = _required_by_gpu(api) if api else None,
        )
    cuda_wheel(name = name, tags = ["manual"], **kwargs)
