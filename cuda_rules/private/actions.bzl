"""The actions into which an nvcc command is split: device, image, host and join."""

load("//cuda_rules:arch/model.bzl", "CUBIN", "PLAIN", "PTX", "arch_name", "arch_number", "image_defines", "image_name")
load(":compiler.bzl", "compile_step", "run_step")

def _make_image(ctx, cc, recipe, unit, image, ptx):
    output = ctx.actions.declare_file("%s.%s.fatbin" % (unit.id, image_name(image)), sibling = ptx)
    run_step(
        ctx,
        cc,
        "make_image",
        ctx.actions.args().add("--image", image_name(image)).add("--ptx", ptx).add("--output", output),
        recipe.nvcc_flags,
        inputs = [ptx],
        outputs = [output],
        mnemonic = "CudaImage",
        progress_message = "Making %s of %s" % (image_name(image), unit.source.short_path),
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
    ptx, stub = [ctx.actions.declare_file(stem + suffix) for suffix in ["ptx", "stub.c"]]
    args = ctx.actions.args().add("--ptx", ptx).add("--stub", stub)
    args.add_all(image_defines(arch) if ctx.attr.cutlass_pdl else [], format_each = "--preprocessor-flag=-D%s")
    compile_step(
        ctx,
        cc,
        "compile_device",
        args,
        recipe,
        unit,
        [arch],
        outputs = [ptx, stub],
        mnemonic = "CudaDevice",
        progress_message = "Compiling %s for %s" % (unit.source.short_path, arch_name(arch)),
    )
    kinds = [CUBIN, PTX] if arch[2] == PLAIN else [CUBIN]
    return struct(fatbins = {kind: _make_image(ctx, cc, recipe, unit, (arch, kind), ptx) for kind in kinds}, stub = stub)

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
    compile_step(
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
    run_step(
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
