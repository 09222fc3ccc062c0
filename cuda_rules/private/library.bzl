"""cuda_library: CUDA sources, compiled once for each image and once for each CPU."""

load("@bazel_skylib//lib:paths.bzl", "paths")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//cuda_rules:arch/model.bzl", "CUBIN", "plan", "targets")
load(":actions.bzl", "compile_device", "compile_host", "join_images")
load(":collect.bzl", "collect_cuda", "cuda_libraries")
load(":compiler.bzl", "COMPILER_ATTRS", "host_compiler")
load(":configuration.bzl", "device_platform", "to_device")
load(":options.bzl", "nvcc_flags")
load(":providers.bzl", "CudaDeviceInfo", "CudaInfo", "CudaSelectionInfo", "RELOCATABLE", "SPLIT")
load(":rdc_actions.bzl", "compile_relocatable", "link_device_code")
load(":toolchain.bzl", "toolchain_of")

_SOURCES = [".cu", ".cc", ".cpp"]
_HEADERS = [".cuh", ".h", ".hpp", ".hh", ".inc", ".inl"]

_ATTRS = COMPILER_ATTRS | {
    "alwayslink": attr.bool(doc = "Link the objects even if nothing refers to them."),
    "archs": attr.string_list(doc = "The images of a specialised kernel, such as `10.0f`."),
    "copts": attr.string_list(doc = "Options for nvcc. None may choose an architecture."),
    "cutlass_pdl": attr.bool(default = True, doc = "Define, in each image, the macros that turn CUTLASS's PDL waits on."),
    "defines": attr.string_list(doc = "Macros for this library and all that depend on it."),
    "deps": attr.label_list(providers = [CcInfo], doc = "C++ and CUDA libraries."),
    "hdrs": attr.label_list(allow_files = True, doc = "Public headers."),
    "host_copts": attr.string_list(doc = "Options for the host compiler."),
    "host_defines": attr.string_list(doc = "As `defines`: nvcc's device passes see the host's macros too."),
    "host_linkopts": attr.string_list(doc = "Options for the host linker."),
    "host_local_defines": attr.string_list(doc = "As `local_defines`."),
    "includes": attr.string_list(doc = "Include folders, relative to the package, also for dependents."),
    "kernels_vary": attr.bool(doc = "Newer images hold kernels that older ones lack."),
    "linkopts": attr.string_list(doc = "Options for the device link of `rdc`."),
    "local_defines": attr.string_list(doc = "Macros for this library alone."),
    "memory_mb": attr.int(default = 512, doc = "The peak memory of one compile, for the scheduler."),
    "min_arch": attr.string(doc = "The oldest GPU of a portable kernel, such as `8.0`."),
    "ptxasopts": attr.string_list(doc = "Options for ptxas."),
    "rdc": attr.bool(doc = "Compile relocatable device code, and link it with that of the deps."),
    "srcs": attr.label_list(allow_files = _SOURCES + _HEADERS, doc = "Sources and private headers."),
}

def _compilation_context(ctx):
    roots = [ctx.label.workspace_root or ".", paths.join(ctx.bin_dir.path, ctx.label.workspace_root)]
    own = cc_common.create_compilation_context(
        headers = depset(ctx.files.hdrs + [file for file in ctx.files.srcs if "." + file.extension in _HEADERS]),
        defines = depset(ctx.attr.defines + ctx.attr.host_defines),
        quote_includes = depset([paths.normalize(root) for root in roots]),
        system_includes = depset([
            paths.normalize(paths.join(root, ctx.label.package, include))
            for include in ctx.attr.includes
            for root in roots
        ]),
    )
    return cc_common.merge_compilation_contexts(
        compilation_contexts = [own] + [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )

def _unit(library, source):
    """Names a source. The id goes into symbols, so it is the same in every folder and configuration."""
    stem = "".join([c if c.isalnum() and c < "{" else "_" for c in source.basename.elems()])
    key = "%s//%s:%s %s" % (library.workspace_name, library.package, library.name, source.short_path)
    return struct(source = source, id = "%s_%x" % (stem, hash(key) & 0xffffffff))

def _recipe(ctx, library, context):
    command_line = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts
    return struct(
        units = [_unit(library, file) for file in ctx.files.srcs if "." + file.extension in _SOURCES],
        headers = context.headers,
        nvcc_flags = nvcc_flags(ctx),
        preprocessor_flags = (
            [flag for flag in command_line if flag.startswith(("-D", "-U")) and len(flag) > 2] +
            ["-D" + define for define in context.defines.to_list() + ctx.attr.local_defines + ctx.attr.host_local_defines] +
            ["-iquote" + folder for folder in context.quote_includes.to_list()] +
            ["-I" + folder for folder in context.includes.to_list()] +
            ["-isystem" + folder for folder in context.system_includes.to_list()]
        ),
    )

def _summary(ctx, recipe):
    """What a select() could change about a compile. Quote includes only name repositories."""
    flags = [flag for flag in recipe.preprocessor_flags if not flag.startswith("-iquote")]
    words = [unit.id for unit in recipe.units] + recipe.nvcc_flags + flags + ctx.attr.archs + [ctx.attr.min_arch, str(ctx.attr.cutlass_pdl)]
    return [word.replace(ctx.bin_dir.path, "") for word in words]

def _compile_device_code(ctx, cc, recipe, images):
    archs = {arch: None for arch, _ in images}
    return [{arch: compile_device(ctx, cc, recipe, unit, arch) for arch in archs} for unit in recipe.units]

def _device_code_impl(ctx):
    if ctx.attr._selection[CudaSelectionInfo].listed != None:
        return [CudaDeviceInfo()]  # Reached by a wildcard, not through its library.
    toolkit = toolchain_of(ctx).version
    recipe = _recipe(ctx, ctx.label.same_package_label(ctx.attr.library), _compilation_context(ctx))

    # Bazel runs only those of these actions that some list asks for.
    possible = plan([(arch, CUBIN) for arch in targets(toolkit)], toolkit, ctx.attr.min_arch, ctx.attr.archs)
    return [CudaDeviceInfo(code = _compile_device_code(ctx, host_compiler(ctx), recipe, possible), recipe = _summary(ctx, recipe))]

_device_code = rule(
    implementation = _device_code_impl,
    attrs = _ATTRS | {"library": attr.string()},
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def _compile_units(ctx, cc, recipe, images):
    shared = ctx.attr.device[0][CudaDeviceInfo]

    # A select() on the CPU or the list makes the shared code the wrong code.
    is_shared = shared.recipe == _summary(ctx, recipe)
    code = shared.code if is_shared else _compile_device_code(ctx, cc, recipe, images)

    # As a rule any image's stub will do, and the lowest stays the same when newer GPUs are added.
    stub_arch = images[-1 if ctx.attr.kernels_vary else 0][0]
    return [
        struct(
            id = unit.id,
            source = unit.source,
            code = by_arch,
            host_object = compile_host(ctx, cc, recipe, unit, stub_arch, by_arch[stub_arch].stub),
            fatbin_object = join_images(ctx, cc, ctx.label.name, unit.id, by_arch, images),
        )
        for unit, by_arch in zip(recipe.units, code)
    ]

def _compile_relocatable(ctx, cc, recipe, images):
    return [struct(host_object = compile_relocatable(ctx, cc, recipe, unit, images)) for unit in recipe.units]

def _cuda_library_impl(ctx):
    selection = ctx.attr._selection[CudaSelectionInfo]
    context = _compilation_context(ctx)
    public_context = cc_common.merge_compilation_contexts(compilation_contexts = [context, selection.toolchain.headers])
    if selection.listed == None:
        return [CcInfo(compilation_context = public_context)]  # Device code needs only its deps' headers.

    cc = host_compiler(ctx)
    recipe = _recipe(ctx, ctx.label, context)
    images = plan(selection.listed, selection.toolchain.version, ctx.attr.min_arch, ctx.attr.archs)
    if ctx.attr.rdc:
        images = [image for image in images if image[1] == CUBIN]  # A device link makes no PTX.
    elif ctx.attr.linkopts:
        fail("linkopts is for the device link of rdc = True; for the host linker use host_linkopts")
    info = CudaInfo(
        label = ctx.label,
        images = images,
        units = (_compile_relocatable if ctx.attr.rdc else _compile_units)(ctx, cc, recipe, images) if images else [],
        layout = RELOCATABLE if ctx.attr.rdc else SPLIT,
        device_linkopts = ctx.attr.linkopts,
        host_linkopts = ctx.attr.host_linkopts,
    )
    if ctx.attr.rdc and images:
        device_objects = [link_device_code(ctx, cc, ctx.label.name, [info] + cuda_libraries(ctx.attr.deps), images)]
    else:
        device_objects = [unit.fatbin_object for unit in info.units]
    objects = depset([unit.host_object for unit in info.units] + device_objects)
    linking_context, outputs = cc_common.create_linking_context_from_compilation_outputs(
        actions = ctx.actions,
        name = ctx.label.name,
        cc_toolchain = cc.toolchain,
        feature_configuration = cc.features,
        compilation_outputs = cc_common.create_compilation_outputs(objects = objects, pic_objects = objects),
        linking_contexts = [dep[CcInfo].linking_context for dep in ctx.attr.deps] + [selection.toolchain.runtime.linking_context],
        user_link_flags = ctx.attr.host_linkopts,
        alwayslink = ctx.attr.alwayslink,
        disallow_dynamic_library = True,
    )
    archive = outputs.library_to_link
    return [
        DefaultInfo(files = depset([archive.pic_static_library or archive.static_library] if objects else [])),
        CcInfo(compilation_context = public_context, linking_context = linking_context),
    ] + ([info] if recipe.units else [])

_cuda_library = rule(
    implementation = _cuda_library_impl,
    attrs = _ATTRS | {
        "deps": attr.label_list(providers = [CcInfo], aspects = [collect_cuda]),
        "device": attr.label(cfg = to_device, providers = [CudaDeviceInfo]),
        "device_platform": attr.string(),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = use_cpp_toolchain(),
)

def cuda_library(name, **kwargs):
    """Compiles CUDA sources into a library that C++ rules and `cuda_module` can link.

    Args:
        name: The target's name. `<name>.device` is taken too.
        **kwargs: The attributes in docs/rules.md, and those common to all rules.
    """
    _cuda_library(name = name, device = name + ".device", device_platform = device_platform(), **kwargs)
    _device_code(
        name = name + ".device",
        library = name,
        tags = kwargs.get("tags", []) + ["manual"],
        visibility = ["//visibility:private"],
        **{key: value for key, value in kwargs.items() if key in _ATTRS or key in ["features", "testonly"]}
    )
