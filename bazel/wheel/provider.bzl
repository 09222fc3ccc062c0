"""Lays modules out as a provider: the folder that a wheel installs, with its manifest."""

load("//bazel/modules:set.bzl", "ModuleSetInfo")
load("//cuda_rules:arch/model.bzl", "CUBIN", "arch_number", "gpu_of", "image_name", "parse_image", "version_name")
load("//cuda_rules:toolchain.bzl", "CudaSelectionInfo", "SELECTION_ATTRS", "run_tool")

def _tags(listed):
    """One tag for each cubin, and one for each GPU that is listed with PTX alone."""
    with_cubin = [gpu_of(arch) for arch, code in listed if code == CUBIN]
    return ["sm" + arch_number(arch) for arch, code in listed if code == CUBIN or gpu_of(arch) not in with_cubin]

def _provider_folder_impl(ctx):
    selection = ctx.attr._selection[CudaSelectionInfo]
    gpu = gpu_of(parse_image(ctx.attr.id)[0]) if ctx.attr.id != "all" else None
    folder = "%s/%s/providers/%s/" % (ctx.label.name, ctx.attr.package, ctx.attr.id)

    def stage(path, file):
        staged = ctx.actions.declare_file(folder + path)
        ctx.actions.symlink(output = staged, target_file = file)
        return staged

    files = [stage("__init__.py", ctx.file._init)]
    libraries = {}
    for module in ctx.attr.modules[ModuleSetInfo].modules:
        form = module.per_gpu.get(gpu) if gpu else module.whole
        if form:
            files.append(stage("jit_cache/%s/%s.so" % (module.name, module.name), form.file))
            libraries[module.name] = {
                "allowed_libraries": module.allowed_libraries,
                "gpus": [version_name(each) for each in form.gpus],
                "kernels": {label: [image_name(image) for image in images] for label, images in form.kernels.items()},
                "path": files[-1].path,
                "pdl": module.pdl,
            }

    draft = {
        "cpu": selection.toolchain.cpu,
        "cuda_architectures": [ctx.attr.id] if gpu else _tags(selection.listed),
        "distribution": ctx.attr.distribution,
        "libraries": libraries,
        "modules": sorted(libraries),
        "provider_id": ctx.attr.id,
        "schema_version": 1,
        "toolkit": version_name(selection.toolchain.version),
        "version": ctx.attr.version,
    }
    manifest = ctx.actions.declare_file(folder + "manifest.json")
    audit_options = ctx.actions.declare_file(ctx.label.name + ".audit_options")
    draft_file = ctx.actions.declare_file(ctx.label.name + ".draft.json")
    ctx.actions.write(draft_file, json.encode(draft))
    args = ctx.actions.args().add("--draft", draft_file).add_all(ctx.files.api, before_each = "--api")
    args.add_joined("--archs", [image_name(image) for image in selection.listed], join_with = " ")
    args.add("--manifest", manifest).add("--audit-options", audit_options)
    run_tool(
        ctx,
        "bazel.wheel.write_manifest",
        arguments = [args],
        inputs = files + [draft_file] + ctx.files.api + ctx.files._tool,
        outputs = [manifest, audit_options],
        mnemonic = "ProviderManifest",
    )
    required = ctx.actions.declare_file(ctx.label.name + ".required")
    ctx.actions.write(required, "".join(["--require=%s\n" % name for name in ctx.attr.required]))
    return [DefaultInfo(files = depset(files + [manifest])), OutputGroupInfo(audit_options = [audit_options, required])]

provider_folder = rule(
    implementation = _provider_folder_impl,
    attrs = SELECTION_ATTRS | {
        "api": attr.label(allow_single_file = True, doc = "The modules that the package can ask for."),
        "distribution": attr.string(mandatory = True),
        "id": attr.string(mandatory = True, doc = "An architecture's tag such as `sm90a`, or `all`."),
        "modules": attr.label(mandatory = True, providers = [ModuleSetInfo]),
        "package": attr.string(mandatory = True),
        "required": attr.string_list(doc = "Modules that it must hold, beside those of `api`."),
        "version": attr.string(mandatory = True),
        "_init": attr.label(default = ":provider_init.py", allow_single_file = True),
        "_tool": attr.label(default = ":manifest_tool"),
    },
)
