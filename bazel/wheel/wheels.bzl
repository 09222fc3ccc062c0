"""The wheels of whichever CPU, toolkit and architecture list is configured."""

load("@rules_python//python:packaging.bzl", "py_wheel")
load("//bazel:matrix.bzl", "CPUS", "MATRIX")
load("//cuda_rules:toolchain.bzl", "SELECTION_ATTRS", "run_audit")
load("//flashinfer:version.bzl", "VERSION")
load(":provider.bzl", "provider_folder")

_PACKAGE = "bazel/wheel/"

def _audited_wheel_impl(ctx):
    # Debian's rules_python 0.22 names the file with `_` for the `+` of a local version.
    name = ctx.file.wheel.basename.replace("_cu", "+cu")
    output = ctx.actions.declare_file("%s.audited/%s" % (ctx.label.name, name))
    option_files = [file for provider in ctx.attr.providers for file in provider[OutputGroupInfo].audit_options.to_list()]
    options = ["--max-bytes=%d" % (ctx.attr.max_mib << 20)] + ["--report-only=" + check for check in ctx.attr.reported_checks]
    report = ctx.actions.declare_file(ctx.label.name + ".findings.txt") if ctx.attr.reported_checks else None
    run_audit(ctx, ctx.file.wheel, output, options, option_files, report)
    return [DefaultInfo(files = depset([output] + ([report] if report else [])))]

_audited_wheel = rule(
    implementation = _audited_wheel_impl,
    attrs = SELECTION_ATTRS | {
        "max_mib": attr.int(default = 2048),
        "providers": attr.label_list(),
        "reported_checks": attr.string_list(doc = "Checks whose findings go into `<name>.findings.txt` instead of refusing it."),
        "wheel": attr.label(allow_single_file = True),
    },
)

def jit_cache_wheel(
        name,
        provider_id = None,
        modules = None,
        api = None,
        required = [],
        with_shim = False,
        library = "flashinfer_gemm",
        version = VERSION,
        description = Label(":description.txt"),
        **kwargs):
    """Declares one audited wheel.

    Args:
        name: The target.
        provider_id: The provider that it holds, if any: an architecture's tag, or `all`.
        modules: The provider's modules.
        api: The modules that the Python package can ask for.
        required: The names of further modules that the provider must hold.
        with_shim: Whether it holds the shim; if not, it requires the shim.
        library: The import name of the Python package that loads it.
        version: The version of the Python package that loads it.
        description: A file with the wheel's description.
        **kwargs: For the final target, such as `max_mib`, `reported_checks` and `visibility`.
    """
    versions = {Label("//cuda_rules/toolkits:is_" + row.cuda): version + "+" + row.cuda for row in MATRIX}
    package = library + "_jit_cache"
    shim = package.replace("_", "-")
    distribution = shim if with_shim else "%s-%s" % (shim, provider_id)
    providers = [name + ".provider"] if provider_id else []
    native_code = {}
    if provider_id:
        provider_folder(
            name = providers[0],
            api = api,
            distribution = distribution,
            id = provider_id,
            modules = modules,
            package = package,
            required = required,
            tags = ["manual"],
            version = select(versions),
        )
        entry_point = "{0} = {1}.providers.{0}:get_provider".format(provider_id, package)
        native_code = {
            "abi": "abi3",
            "entry_points": {library + ".jit_cache.providers": [entry_point]},
            "platform": select({Label("@platforms//cpu:" + cpu): "manylinux_2_28_" + cpu for cpu in CPUS}),
            "python_tag": "cp39",
        }
    py_wheel(
        name = name + ".unaudited",
        description_file = description,
        distribution = distribution,
        python_requires = ">=3.10",
        requires = [] if with_shim else select({key: [shim + "==" + each] for key, each in versions.items()}),
        stamp = 0,
        strip_path_prefixes = ["%s/%s/" % (native.package_name(), provider) for provider in providers] + [_PACKAGE],
        tags = ["manual"],
        version = select(versions),
        deps = providers + ([Label(":%s_files" % package)] if with_shim else []),
        **native_code
    )
    _audited_wheel(name = name, providers = providers, tags = ["manual"], wheel = name + ".unaudited", **kwargs)
