"""The actions into which an nvcc command is split: device, pack, host and join; and those of `rdc`."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("//cuda_rules:arch/model.bzl", "CUBIN", "PLAIN", "PTX", "arch_name", "arch_number", "image_defines", "image_name", "targets")
load(":memory.bzl", "resource_set")
load(":providers.bzl", "RELOCATABLE")
load(":toolchain.bzl", "SELECTION_ATTRS", "run_tool", "toolchain_of")

COMPILER_ATTRS = SELECTION_ATTRS | {
    "_cc_toolchain": attr.label(default = Label("@bazel_tools//tools/cpp:current_cc_toolchain")),
    "_compiler_tools": attr.label(default = Label("//cuda_rules:compiler_tools")),
}

# An action is keyed on these and on its own tool, so that a change to another recompiles nothing.
_SHARED_TOOLS = ["__init__.py", "front_end.py", "nvcc.py"]

def host_compiler(ctx):
    """Describes the platform's C++ toolchain.

    Args:
        ctx: A rule with `COMPILER_ATTRS` and the C++ toolchain.

    Returns:
        A struct of the toolchain, its features, the compiler's path and its own flags.
    """
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    action = {"action_name": ACTION_NAMES.cpp_compile, "feature_configuration": features}
    variables = cc_common.create_compile_variables(cc_toolchain = toolchain, feature_configuration = features, use_pic = True)
    return struct(
        toolchain = toolchain,
        features = features,
        path = cc_common.get_tool_for_action(**action),
        flags = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
    )

def _run(ctx, cc, step, args, nvcc_flags, inputs, transitive_inputs = [], **kwargs):
    toolchain = toolchain_of(ctx)
    args.add("--nvcc", toolchain.nvcc)
    args.add("--cicc", toolchain.cicc)
    args.add("--cc", cc.path)
    args.add_all(cc.flags, format_each = "--cc-flag=%s")

    # The version of rules_cc decides which of these a cc_library's `includes` end up in.
    for folders in [toolchain.headers.system_includes, toolchain.headers.includes]:
        args.add_all(folders, format_each = "--cc-flag=-isystem%s")
    args.add_all(nvcc_flags, format_each = "--nvcc-flag=%s")
    run_tool(
        ctx,
        "cuda_rules.tools." + step,
        arguments = [args],
        inputs = inputs + [file for file in ctx.files._compiler_tools if file.basename in _SHARED_TOOLS + [step + ".py"]],
        transitive_inputs = transitive_inputs + [toolchain.compiler_files, cc.toolchain.all_files],
        **kwargs
    )

def _compile(ctx, cc, step, args, recipe, unit, archs, inputs, **kwargs):
    toolchain = toolchain_of(ctx)
    args.add("--source", unit.source)
    args.add("--id", unit.id)
    args.add_all(archs, before_each = "--arch", map_each = arch_number)

    # CUB and Thrust put __CUDA_ARCH_LIST__ into symbol names, so every pass must see the same one,
    # and the user's list must stay out of the device actions.
    args.add_joined("--arch-list", ["%d%d0" % each[:2] for each in targets(toolchain.version) if each[2] == PLAIN], join_with = ",")
    args.add_all(recipe.preprocessor_flags, format_each = "--preprocessor-flag=%s")
    _run(
        ctx,
        cc,
        step,
        args,
        recipe.nvcc_flags,
        inputs = [unit.source] + inputs,
        transitive_inputs = [recipe.headers, toolchain.headers.headers],
        resource_set = resource_set(ctx.attr.memory_mb),
        **kwargs
    )

def _pack_image(ctx, cc, recipe, image, code):
    output = ctx.actions.declare_file(code.basename + ".fatbin", sibling = code)
    _run(
        ctx,
        cc,
        "pack_image",
        ctx.actions.args().add("--image", image_name(image)).add("--code", code).add("--output", output),
        recipe.nvcc_flags,
        inputs = [code],
        outputs = [output],
        mnemonic = "CudaPack",
        progress_message = "Compressing %{output}",
    )
    return output

def compile_device(ctx, cc, recipe, unit, arch):
    """Compiles one source for one architecture.

    Args:
        ctx: The rule.
        cc: From `host_compiler`.
        recipe: The library's flags and headers.
        unit: The source and its id.
        arch: The architecture.

    Returns:
        A struct: `fatbins`, the packed cubin and, unless it is conditional, the packed PTX; and
        `stub`, which registers the kernels with the runtime.
    """
    stem = "_cuda/%s/%s.%s." % (ctx.label.name, unit.id, arch_number(arch))
    cubin, ptx, stub = [ctx.actions.declare_file(stem + suffix) for suffix in ["cubin", "ptx", "stub.c"]]
    args = ctx.actions.args().add("--cubin", cubin).add("--ptx", ptx).add("--stub", stub)
    args.add_all(image_defines(arch), format_each = "--preprocessor-flag=-D%s")
    _compile(
        ctx,
        cc,
        "compile_device",
        args,
        recipe,
        unit,
        [arch],
        inputs = [],
        outputs = [cubin, ptx, stub],
        mnemonic = "CudaDevice",
        progress_message = "Compiling %s for %s" % (unit.source.short_path, arch_name(arch)),
    )
    embeddable = {CUBIN: cubin, PTX: ptx} if arch[2] == PLAIN else {CUBIN: cubin}
    fatbins = {kind: _pack_image(ctx, cc, recipe, (arch, kind), file) for kind, file in embeddable.items()}
    return struct(fatbins = fatbins, stub = stub)

def compile_host(ctx, cc, recipe, unit, arch, stub):
    """Compiles the host side of one source, leaving its fatbin as an undefined symbol.

    Args:
        ctx: The rule.
        cc: From `host_compiler`.
        recipe: The library's flags and headers.
        unit: The source and its id.
        arch: The architecture that `stub` comes from.
        stub: From `compile_device`.

    Returns:
        The object file.
    """
    output = ctx.actions.declare_file("_cuda/%s/%s.o" % (ctx.label.name, unit.id))
    _compile(
        ctx,
        cc,
        "compile_host",
        ctx.actions.args().add("--stub", stub).add("--output", output),
        recipe,
        unit,
        [arch],
        inputs = [stub],
        outputs = [output],
        mnemonic = "CudaHost",
        progress_message = "Compiling %s for the host" % unit.source.short_path,
    )
    return output

def join_images(ctx, cc, folder, unit_id, code, images):
    """Joins images of one source into the fatbin that its host object asks for.

    Args:
        ctx: The rule.
        cc: From `host_compiler`.
        folder: Where the output goes, under `_cuda`.
        unit_id: The source's id.
        code: The results of `compile_device`, by architecture.
        images: The images to join.

    Returns:
        The object file.
    """
    output = ctx.actions.declare_file("_cuda/%s/%s.fatbin.o" % (folder, unit_id))
    fatbins = [code[arch].fatbins[kind] for arch, kind in images]
    _run(
        ctx,
        cc,
        "join_images",
        ctx.actions.args().add_all(fatbins).add("--id", unit_id).add("--output", output),
        nvcc_flags = [],
        inputs = fatbins,
        outputs = [output],
        mnemonic = "CudaJoin",
        progress_message = "Joining images into %{output}",
    )
    return output

def compile_relocatable(ctx, cc, recipe, unit, images):
    """Compiles one source for the host and all its images in one action, as plain nvcc does.

    Args:
        ctx: The rule.
        cc: From `host_compiler`.
        recipe: The library's flags and headers.
        unit: The source and its id.
        images: The cubins to make.

    Returns:
        The object file.
    """
    output = ctx.actions.declare_file("_cuda/%s/%s.rdc.o" % (ctx.label.name, unit.id))
    args = ctx.actions.args().add("--output", output)
    for arch, _ in images:
        for define in image_defines(arch):
            args.add_all("--image-define", [arch_number(arch), define])
    _compile(
        ctx,
        cc,
        "compile_relocatable",
        args,
        recipe,
        unit,
        [arch for arch, _ in images],
        inputs = [],
        outputs = [output],
        mnemonic = "CudaRelocatable",
        progress_message = "Compiling %s as relocatable code" % unit.source.short_path,
    )
    return output

def link_device_code(ctx, cc, folder, libraries, images):
    """Links the device code of those libraries that are relocatable.

    Args:
        ctx: The rule.
        cc: From `host_compiler`.
        folder: Where the output goes, under `_cuda`.
        libraries: Any CudaInfo.
        images: The cubins to make.

    Returns:
        An object file that holds and registers the linked code.
    """
    relocatable = [library for library in libraries if library.layout == RELOCATABLE]
    objects = [unit.host_object for library in relocatable for unit in library.units]
    output = ctx.actions.declare_file("_cuda/%s/device_link.o" % folder)
    args = ctx.actions.args().add_all(objects).add("--output", output)
    args.add_all([arch for arch, _ in images], before_each = "--arch", map_each = arch_number)
    _run(
        ctx,
        cc,
        "link_device_code",
        args,
        [flag for library in relocatable for flag in library.device_linkopts],
        inputs = objects,
        transitive_inputs = [toolchain_of(ctx).headers.headers],
        outputs = [output],
        mnemonic = "CudaDeviceLink",
        progress_message = "Linking device code into %{output}",
    )
    return output
