"""cuda_module: a loadable, audited shared library."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//cuda_rules:arch/model.bzl", "best_image", "image_name", "images_for", "listed_gpus", "version_name")
load(":audit.bzl", "run_audit")
load(":bindings.bzl", "collect_bindings", "extension_info")
load(":collect.bzl", "collect_cuda", "cuda_libraries")
load(":compiler.bzl", "COMPILER_ATTRS", "host_compiler")
load(":providers.bzl", "CudaModuleInfo", "CudaSelectionInfo", "RELOCATABLE", "SPLIT")
load(":rdc_actions.bzl", "link_device_code")

def _label_name(label):
    return str(label).lstrip("@") if not label.workspace_name else str(label)

def _extension(ctx):
    return extension_info(ctx.attr.deps, ctx.attr._selection[CudaSelectionInfo].toolchain.version)

def _allowed_libraries(ctx):
    return ctx.attr.allowed_libraries + _extension(ctx).libraries

def _own_link_flags(ctx):
    """Symbols may stay undefined here: the audit knows which of them Python and PyTorch supply."""
    flags = ["-Wl,--version-script=" + ctx.file.version_script.path]
    if ctx.attr.version_script.label == Label(":exports.map"):
        # Or a function named like one of glibc's would call that one in place of itself.
        flags.append("-Wl,-Bsymbolic")
    runtime = _extension(ctx).runtime_folder
    if runtime:
        # A module lies up to three folders deep in site-packages.
        flags += ["-Wl,-rpath,$ORIGIN/" + "../" * depth + runtime for depth in range(4)]
    return flags

def _shared_libraries(linking_context):
    return depset([
        each.interface_library or each.dynamic_library
        for linker_input in linking_context.linker_inputs.to_list()
        for each in linker_input.libraries
        if not (each.pic_static_library or each.static_library)
    ]).to_list()

def _without_rpath(linker_input):
    """Names shared libraries by file, since Bazel would add an RPATH into its output tree."""
    static = [each for each in linker_input.libraries if each.pic_static_library or each.static_library]
    shared = [each.dynamic_library for each in linker_input.libraries if each not in static]
    if not shared:
        return linker_input
    return cc_common.create_linker_input(
        owner = linker_input.owner,
        libraries = depset(static),
        # Libraries from wheels export stray parts of libstdc++, which their next release may lack.
        user_link_flags = linker_input.user_link_flags + ["-lstdc++"] + [file.path for file in shared],
        additional_inputs = depset(linker_input.additional_inputs + shared),
    )

def _objects(libraries, images):
    return [unit.host_object for library in libraries for unit in library.units] + [
        unit.fatbin_objects[tuple(chosen)]
        for library, chosen in zip(libraries, images)
        if library.layout == SPLIT
        for unit in library.units
    ]

def _linkable_images(libraries):
    """Each library's images. Relocatable ones are linked together, so they keep those they share."""
    relocatable = [library for library in libraries if library.layout == RELOCATABLE]
    return [
        [image for image in library.images if library not in relocatable or all([image in other.images for other in relocatable])]
        for library in libraries
    ]

def _link(ctx, cc, folder, libraries, device_link, images, gpus):
    """Links one form of the module. `images` holds the images of each library."""
    objects = depset(_objects(libraries, images) + device_link)

    # The objects above take the place of the CUDA libraries' archives.
    owners = {library.label: None for library in libraries}
    merged = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    others = [_without_rpath(each) for each in merged.linking_context.linker_inputs.to_list() if each.owner not in owners]
    linked = cc_common.link(
        actions = ctx.actions,
        name = "_cuda/%s/%s" % (folder, ctx.label.name),
        output_type = "dynamic_library",
        cc_toolchain = cc.toolchain,
        feature_configuration = cc.features,
        compilation_outputs = cc_common.create_compilation_outputs(objects = objects, pic_objects = objects),
        linking_contexts = [cc_common.create_linking_context(linker_inputs = depset(others, order = "topological"))],
        additional_inputs = [ctx.file.version_script],
        user_link_flags = (
            _own_link_flags(ctx) +
            (["-Wl,--strip-all"] if ctx.var["COMPILATION_MODE"] == "opt" else []) +
            [flag for library in libraries for flag in library.host_linkopts] +
            ctx.attr.linkopts
        ),
    ).library_to_link

    audited = ctx.actions.declare_file((folder + "/" if folder != ctx.label.name else "") + ctx.label.name + ".so")
    audit_options = (
        ["--images=" + ",".join([image_name(image) for image in chosen]) for chosen in images] +
        ([] if folder == ctx.label.name else ["--more-images"]) +  # A source that reads the list keeps all of it.
        ["--gpu=" + version_name(gpu) for gpu in gpus] +
        ["--allow-library=" + name for name in _allowed_libraries(ctx)] +
        ["--report-only=" + check for check in ctx.attr.reported_checks] +
        ([] if ctx.attr.pdl else ["--no-pdl"])
    )
    suppliers = _shared_libraries(merged.linking_context) + _extension(ctx).exporters
    findings = ctx.actions.declare_file("_cuda/%s/findings.txt" % folder) if ctx.attr.reported_checks else None
    run_audit(ctx, linked.resolved_symlink_dynamic_library or linked.dynamic_library, audited, audit_options, suppliers, findings)
    kernels = {_label_name(library.label): chosen for library, chosen in zip(libraries, images)}
    return struct(file = audited, findings = findings, kernels = kernels, gpus = gpus)

def _module_info(ctx, whole, per_gpu):
    return CudaModuleInfo(
        allowed_libraries = _allowed_libraries(ctx),
        name = ctx.label.name,
        pdl = ctx.attr.pdl,
        per_gpu = per_gpu,
        whole = whole,
    )

def _cuda_module_impl(ctx):
    libraries = cuda_libraries(ctx.attr.deps)
    listed = listed_gpus(ctx.attr._selection[CudaSelectionInfo].listed)
    every_image = _linkable_images(libraries)
    gpus = [gpu for gpu in listed if all([best_image(images, gpu) for images in every_image])]

    coverage = ctx.actions.declare_file(ctx.label.name + ".coverage.txt")
    ctx.actions.write(coverage, "".join([
        "%s %s: %s\n" % (version_name(gpu), _label_name(library.label), image_name(image) if image else "no image")
        for gpu in listed
        for library, images in zip(libraries, every_image)
        for image in [best_image(images, gpu)]
    ]))
    groups = OutputGroupInfo(coverage = [coverage])
    if not gpus:
        # Not an error, or no wildcard could be built with a short list.
        return [DefaultInfo(files = depset([coverage])), groups, _module_info(ctx, None, {})]

    cc = host_compiler(ctx)
    relocatable = [library.description for library in libraries if library.layout == RELOCATABLE]
    device_link = [link_device_code(ctx, relocatable)] if relocatable else []
    whole = _link(ctx, cc, ctx.label.name, libraries, device_link, every_image, gpus)
    per_gpu = {}
    for gpu in gpus:
        images = [images_for(each, gpu) if library.layout == SPLIT else each for library, each in zip(libraries, every_image)]
        folder = "%s.%s" % (ctx.label.name, version_name(gpu))
        is_whole = images == every_image
        per_gpu[gpu] = struct(file = whole.file, findings = whole.findings, kernels = whole.kernels, gpus = [gpu]) if is_whole else _link(ctx, cc, folder, libraries, device_link, images, [gpu])
    return [
        DefaultInfo(files = depset([whole.file]), runfiles = ctx.runfiles([whole.file])),
        groups,
        _module_info(ctx, whole, per_gpu),
        _extension(ctx),
    ]

cuda_module = rule(
    doc = "Links kernels into `<name>.so`, which is made only if it passes the audit.",
    implementation = _cuda_module_impl,
    attrs = COMPILER_ATTRS | {
        "allowed_libraries": attr.string_list(doc = "Shared libraries that it may need beyond the system's, the driver, libcudart and libtvm_ffi."),
        "deps": attr.label_list(providers = [CcInfo], aspects = [collect_bindings, collect_cuda], doc = "CUDA and C++ libraries."),
        "linkopts": attr.string_list(doc = "Options for the host linker."),
        "pdl": attr.bool(default = True, doc = "False promises that no kernel is ever launched with PDL."),
        "reported_checks": attr.string_list(doc = "Checks of the audit that do not refuse it, such as `empty-kernel`."),
        "version_script": attr.label(default = ":exports.map", allow_single_file = True, doc = "The symbols to export; by default all with C linkage."),
    },
    fragments = ["cpp"],
    provides = [CudaModuleInfo],
    toolchains = use_cpp_toolchain(),
)
