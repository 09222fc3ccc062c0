"""The actions for relocatable device code."""

load("//cuda_rules:arch/model.bzl", "arch_number", "image_defines")
load(":compiler.bzl", "compile_step", "run_step")
load(":providers.bzl", "RELOCATABLE")
load(":toolchain.bzl", "toolchain_of")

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
        for define in image_defines(arch) if ctx.attr.cutlass_pdl else []:
            args.add_all("--image-define", [arch_number(arch), define])
    compile_step(
        ctx,
        cc,
        "compile_relocatable",
        args,
        recipe,
        unit,
        [arch for arch, _ in images],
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
    run_step(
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
