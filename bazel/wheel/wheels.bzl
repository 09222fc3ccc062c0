"""The wheels of whichever CPU, toolkit and architecture list is configured."""

load("@rules_python//python:packaging.bzl", "py_wheel")
load("//bazel:matrix.bzl", "CPUS", "MATRIX")
load("//cuda_rules:toolchain.bzl", "SELECTION_ATTRS", "run_audit")
load("//flashinfer:version.bzl", "VERSION")
load(":provider.bzl", "provider_folder")

_SHIM = "flashinfer-jit-cache"
_PACKAGE = "bazel/wheel/"

def _audited_wheel_impl(ctx):
    # rules_python 0.22 writes the `+` of a local version as `_`, which pip refuses.
    name = ctx.file.wheel.basename.replace("_cu", "+cu")
    output = ctx.actions.declare_file("%s.audited/%s" % (ctx.label.name, name))
    option_files = [file for provider in ctx.attr.providers for file in provider[OutputGroupInfo].audit_options.to_list()]
    run_audit(ctx, ctx.file.wheel, output, ["--max-bytes=%d" % (ctx.attr.max_mib << 20)], option_files)
    return [DefaultInfo(files = depset([output]))]

_audited_wheel = rule(
    implementation = _audited_wheel_impl,
    attrs = SELECTION_ATTRS | {
        "max_mib": attr.int(default = 2048),
        "providers": attr.label_list(),
        "wheel": attr.label(allow_single_file = True),
    },
)

_VERSIONS = {Label("//cuda_rules/toolkits:is_" + row.cuda): VERSION + "+" + row.cuda for row in MATRIX}

def jit_cache_wheel(name, provider_id = None, modules = None, api = None, with_shim = False, **kwargs):
    """Declares one audited wheel.

    Args:
        name: The target.
        provider_id: The provider that it holds, if any: an architecture's tag, or `all`.
        modules: The provider's modules.
        api: The modules that the Python package can ask for.
        with_shim: Whether it holds the shim; if not, it requires the shim.
        **kwargs: For the final target, such as `max_mib` and `visibility`.
    """
    distribution = _SHIM if with_shim else "%s-%s" % (_SHIM, provider_id)
    providers = [name + ".provider"] if provider_id else []
    native_code = {}
    if provider_id:
        provider_folder(
            name = providers[0],
            api = api,
            distribution = distribution,
            id = provider_id,
            modules = modules,
            tags = ["manual"],
            version = select(_VERSIONS),
        )
        entry_point = "{0} = flashinfer_jit_cache.providers.{0}:get_provider".format(provider_id)
        native_code = {
            "abi": "abi3",
            "entry_points": {"flashinfer.jit_cache.providers": [entry_point]},
            "platform": select({Label("@platforms//cpu:" + cpu): "manylinux_2_28_" + cpu for cpu in CPUS}),
            "python_tag": "cp39",
        }
    py_wheel(
        name = name + ".unaudited",
        description_file = Label(":description.txt"),
        distribution = distribution,
        python_requires = ">=3.10",
        requires = [] if with_shim else select({key: [_SHIM + "==" + version] for key, version in _VERSIONS.items()}),
        stamp = 0,
        strip_path_prefixes = ["%s/%s/" % (native.package_name(), provider) for provider in providers] + [_PACKAGE],
        tags = ["manual"],
        version = select(_VERSIONS),
        deps = providers + ([Label(":shim_files")] if with_shim else []),
        **native_code
    )
    _audited_wheel(name = name, providers = providers, tags = ["manual"], wheel = name + ".unaudited", **kwargs)
