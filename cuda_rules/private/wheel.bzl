"""cuda_wheel: an audited wheel of Python files and modules, whole or split by GPU."""

load("@rules_python//python:packaging.bzl", "py_wheel")
load("//cuda_rules:arch/model.bzl", "CUBIN", "arch_number", "gpu_of", "image_name", "parse_image", "version_name")
load(":audit.bzl", "run_with_audit")
load(":bindings.bzl", "CudaExtensionInfo")
load(":providers.bzl", "CudaModuleInfo", "CudaSelectionInfo")
load(":toolchain.bzl", "SELECTION_ATTRS")

CudaModuleSetInfo = provider("Several modules.", fields = {"modules": "A list of CudaModuleInfo."})

_WheelInfo = provider("What the parts of a wheel take from it.", fields = ["files", "metadata", "package", "python_wheel"])

_METADATA_ATTRS = {
    "author": attr.string(),
    "author_email": attr.string(),
    "classifiers": attr.string_list(),
    "distribution": attr.string(),
    "extra_requires": attr.string_list_dict(),
    "license": attr.string(),
    "project_urls": attr.string_dict(),
    "python_requires": attr.string(),
    "requires": attr.string_list(),
    "summary": attr.string(),
    "version": attr.string(default = "0"),
}

def _escaped(distribution):
    return "_".join([word for word in distribution.lower().replace("-", "_").replace(".", "_").split("_") if word])

def _arch_tags(listed):
    """One tag for each cubin, and one for each GPU that is listed with PTX alone."""
    with_cubin = [gpu_of(arch) for arch, code in listed if code == CUBIN]
    return ["sm" + arch_number(arch) for arch, code in listed if code == CUBIN or gpu_of(arch) not in with_cubin]

def _gpu(tag):
    return gpu_of(parse_image(tag)[0])

def _modules(ctx):
    return [
        module
        for target in ctx.attr.modules
        for module in (target[CudaModuleSetInfo].modules if CudaModuleSetInfo in target else [target[CudaModuleInfo]])
    ]

def _extensions(ctx):
    return [target[CudaExtensionInfo] for target in ctx.attr.modules if CudaExtensionInfo in target]

def _python_tags(ctx):
    bound = [each for each in _extensions(ctx) if each.python]
    if ctx.attr.python_tag or not bound:
        return [ctx.attr.python_tag or "py3", ctx.attr.abi or "none"]
    python = "cp" + bound[0].python.replace(".", "")
    return [python, "abi3" if all([each.abi3 for each in bound]) else python]

def _base(ctx):
    if ctx.attr.part_of:
        return ctx.attr.part_of[_WheelInfo]
    metadata = {name: getattr(ctx.attr, name) for name in _METADATA_ATTRS}
    torch = [each.torch for each in _extensions(ctx) if each.torch]
    if "{torch}" in ctx.attr.version and not torch:
        fail("version holds {torch}, but no module is a PyTorch extension")
    for name, value in {
        "{cuda}": "cu%d%d" % ctx.attr._selection[CudaSelectionInfo].toolchain.version,
        "{torch}": "torch" + "".join(torch[:1]),
    }.items():
        metadata["version"] = metadata["version"].replace(name, value)
    metadata["requires"] = depset(ctx.attr.requires + [one for each in _extensions(ctx) for one in each.requires]).to_list()
    metadata["description"] = ctx.file.description_file.path if ctx.file.description_file else None
    return _WheelInfo(
        files = ctx.files.python_wheel + ctx.files.description_file,
        metadata = metadata,
        package = (ctx.attr.package or _escaped(ctx.attr.distribution)).replace(".", "/"),
        python_wheel = ctx.file.python_wheel,
    )

def _contents(ctx, base, part):
    """Returns the module, its form and its path for each module of a part, or of the whole wheel."""
    pattern = ctx.attr.module_path or ("{package}/providers/{part}/{module}.so" if part or ctx.attr.manifest else "{package}/{module}.so")
    path = pattern.replace("{package}", base.package).replace("{part}", part or "all")
    return [
        struct(module = module, form = form, path = path.replace("{module}", module.name))
        for module in _modules(ctx)
        for form in [module.per_gpu.get(_gpu(part)) if part else module.whole]
        if form
    ]

def _kernels(form):
    return {label: [image_name(image) for image in images] for label, images in form.kernels.items()}

def _manifest(ctx, base, metadata, part, contents, tags):
    toolchain = ctx.attr._selection[CudaSelectionInfo].toolchain
    libraries = {
        each.module.name: {
            "allowed_libraries": each.module.allowed_libraries,
            "gpus": [version_name(gpu) for gpu in each.form.gpus],
            "kernels": _kernels(each.form),
            "path": each.form.file.path,
            "pdl": each.module.pdl,
        }
        for each in contents
    }
    draft = {
        "cpu": toolchain.cpu,
        "cuda_architectures": tags,
        "distribution": metadata["distribution"],
        "libraries": libraries,
        "modules": sorted(libraries),
        "provider_id": part or "all",
        "schema_version": 1,
        "toolkit": version_name(toolchain.version),
        "version": metadata["version"],
    }
    return {"draft": draft, "path": "%s/providers/%s/manifest.json" % (base.package, part or "all")}

def _make(ctx, base, metadata, contents, part = None, loader = None):
    """Makes one wheel in one action, and returns it with its report."""
    selection = ctx.attr._selection[CudaSelectionInfo]
    tags = [part] if part else _arch_tags(selection.listed)
    native_code = ctx.attr.modules and not loader
    wheel_tags = _python_tags(ctx) + ["manylinux_2_28_" + selection.toolchain.cpu] if native_code else ["py3", "none", "any"]
    stem = "-".join([_escaped(metadata["distribution"]), metadata["version"]] + wheel_tags)
    output = ctx.actions.declare_file("%s/%s.whl" % (ctx.label.name, stem))

    # What belongs to the package as a whole stays out of the parts that `split` makes.
    own = not (part and ctx.attr.split)
    files = [(each.path, each.form.file) for each in contents]
    files += [(path, file) for target, path in ctx.attr.files.items() for file in target.files.to_list() if own]
    name = ctx.label.name + ("" if own else "." + part)

    # Each module has had the strict checks already. To repeat them would hold up a whole release.
    reports = [ctx.actions.declare_file(name + ".findings.txt")] if ctx.attr.reported_checks and native_code else []
    findings = {each.path: each.form.findings for each in contents if each.form.findings and reports}
    spec = ctx.actions.declare_file(name + ".spec.json")
    ctx.actions.write(spec, json.encode({
        "entry_points": ctx.attr.entry_points if own else {},
        "files": [(path, file.path) for path, file in files],
        "for_any_python": [(each.path, each.form.file.path) for each in contents if wheel_tags[1] == "none" and not ctx.attr.python_tag],
        "gpus": [version_name(_gpu(tag)) for tag in tags if native_code],
        "is_part": part != None,
        "loader": loader,
        "manifest": _manifest(ctx, base, metadata, part, contents, tags) if part or (ctx.attr.manifest and native_code) else None,
        "metadata": metadata,
        "python_wheel": base.python_wheel.path,
        "report": reports and {"checks": ctx.attr.reported_checks, "modules": {path: file.path for path, file in findings.items()}, "path": reports[0].path},
        "required_by_gpu": ctx.file.required_by_gpu.path if ctx.file.required_by_gpu else None,
    }))

    options = ["--max-bytes=%d" % (ctx.attr.max_mib << 20)]
    options += ["--require-module=" + module for module in ctx.attr.required_modules if native_code]
    options += ["--report-only=" + check for check in ctx.attr.reported_checks]
    run_with_audit(
        ctx,
        "cuda_rules.wheel",
        arguments = [spec.path, output.path] + options,
        inputs = [spec] + [file for _, file in files] + findings.values() + base.files + ctx.files.required_by_gpu + ctx.files._tool,
        outputs = [output] + reports,
        mnemonic = "CudaWheel",
        progress_message = "Packing and auditing %{output}",
    )
    return [output] + reports

def _make_part(ctx, base, part, contents):
    whole = base.metadata
    metadata = whole | {
        "distribution": "%s-%s" % (whole["distribution"], part),
        "extra_requires": {},
        "requires": ["%s==%s" % (whole["distribution"], whole["version"])],
    }
    return _make(ctx, base, metadata, contents, part = part)

def _make_split(ctx, base):
    tags = {_gpu(tag): tag for tag in _arch_tags(ctx.attr._selection[CudaSelectionInfo].listed)}.values()
    parts = {tag: contents for tag in tags for contents in [_contents(ctx, base, tag)] if contents}
    distribution, version = base.metadata["distribution"], base.metadata["version"]
    extras = {part: ["%s-%s==%s" % (distribution, part, version)] for part in parts}
    extras["all-gpus"] = [each for (each,) in extras.values()]
    about = {
        "distribution": distribution,
        "parts": {
            part: {each.module.name: {"kernels": _kernels(each.form), "path": each.path} for each in contents}
            for part, contents in parts.items()
        },
        "version": version,
    }
    metadata = base.metadata | {"extra_requires": extras | ctx.attr.extra_requires}
    main = _make(ctx, base, metadata, [], loader = {"about": about, "folder": base.package + "/providers"})
    return main + [file for part, contents in parts.items() for file in _make_part(ctx, base, part, contents)]

def _cuda_wheel_impl(ctx):
    base = _base(ctx)
    if bool(ctx.attr.part_of) != bool(ctx.attr.arch) or (ctx.attr.part_of and ctx.attr.split):
        fail("a part has both part_of and arch, and no split")

    # With a manifest, a loader can tell that a module is absent.
    unserved = [module.name for module in _modules(ctx) if not module.whole]
    if unserved and not (ctx.attr.manifest or ctx.attr.split or ctx.attr.part_of):
        fail("%s serves no listed GPU; list one that it serves, or leave it out with a select() on %s" % (
            " and ".join(unserved),
            "//cuda_rules/gpus",
        ))
    if ctx.attr.split:
        outputs = _make_split(ctx, base)
    elif ctx.attr.part_of:
        part = "sm" + arch_number(parse_image(ctx.attr.arch)[0])
        outputs = _make_part(ctx, base, part, _contents(ctx, base, part))
    else:
        outputs = _make(ctx, base, base.metadata, _contents(ctx, base, None))
    return [DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs)), base]

_cuda_wheel = rule(
    implementation = _cuda_wheel_impl,
    attrs = SELECTION_ATTRS | _METADATA_ATTRS | {
        "abi": attr.string(),
        "arch": attr.string(),
        "description_file": attr.label(allow_single_file = True),
        "entry_points": attr.string_list_dict(),
        "files": attr.label_keyed_string_dict(allow_files = True),
        "manifest": attr.bool(),
        "max_mib": attr.int(default = 2048),
        "module_path": attr.string(),
        "modules": attr.label_list(providers = [[CudaModuleInfo], [CudaModuleSetInfo]]),
        "package": attr.string(),
        "part_of": attr.label(providers = [_WheelInfo]),
        "python_tag": attr.string(),
        "python_wheel": attr.label(allow_single_file = True),
        "reported_checks": attr.string_list(),
        "required_by_gpu": attr.label(allow_single_file = True),
        "required_modules": attr.string_list(),
        "split": attr.bool(),
        "_tool": attr.label(default = "//cuda_rules:wheel_files"),
    },
)

def cuda_wheel(name, distribution = None, srcs = [], license_files = [], strip_path_prefixes = None, **kwargs):
    """Makes `<name>/<distribution>-<version>-<tags>.whl`, if it passes the audit.

    Args:
        name: The target.
        distribution: The name by which pip knows the wheel; by default the target's.
        srcs: Python files and data.
        license_files: The texts of its licences.
        strip_path_prefixes: The folders that `srcs` are relative to; by default `src` and this one.
        **kwargs: The other attributes, which docs/wheels.md lists.
    """
    if kwargs.get("part_of"):
        if distribution or srcs or license_files or [key for key in kwargs if key in _METADATA_ATTRS]:
            fail("a part has no srcs, and takes its name, version and metadata from part_of")
        _cuda_wheel(name = name, **kwargs)
        return
    here = native.package_name() + "/" if native.package_name() else ""
    hidden = {"tags": ["manual"], "testonly": kwargs.get("testonly"), "visibility": ["//visibility:private"]}
    native.filegroup(name = name + ".srcs", srcs = srcs, **hidden)
    py_wheel(
        name = name + ".python",
        distribution = _escaped(name.replace("/", "_")) + "_python",
        extra_distinfo_files = {file: "licenses/" + native.package_relative_label(file).name for file in license_files},
        stamp = 0,
        strip_path_prefixes = [here + "src/", here] if strip_path_prefixes == None else strip_path_prefixes,
        version = "0",
        deps = [name + ".srcs"],
        **hidden
    )
    _cuda_wheel(name = name, distribution = distribution or name, python_wheel = name + ".python", **kwargs)
