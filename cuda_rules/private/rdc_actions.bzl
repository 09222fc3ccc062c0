"""The actions for relocatable device code."""

load("//cuda_rules:arch/model.bzl", "image_name")
load(":compiler.bzl", "compile_flags", "run_step", "tool_files")
load(":memory.bzl", "needs_memory")
load(":recipe.bzl", "source_args", "source_inputs")
load(":toolchain.bzl", "selection_of", "toolchain_of")

def compile_relocatable(ctx, recipe, unit, command):
    """Compiles one source for the host and all its images in one action, as plain nvcc does.

    Args:
        ctx: A `cuda_library`.
        recipe: From `read_recipe`.
        unit: One of its units.
        command: From `cuda_command`.

    Returns:
        The object file.
    """
    output = ctx.actions.declare_file("_cuda/%s/%s.rdc.o" % (ctx.label.name, unit.id))
    run_step(
        ctx,
        "compile_relocatable",
        source_args(ctx, recipe, unit, command).add("--output", output),
        [unit.source],
        source_inputs(ctx, recipe, command),
        outputs = [output],
        mnemonic = "CudaRelocatable",
        progress_message = "Compiling %s as relocatable code" % unit.source.short_path,
        **needs_memory(ctx.attr.memory_mb)
    )
    return output

def describe_relocatable(ctx, command, objects):
    """Writes down what a device link needs to know of a library.

    Args:
        ctx: A `cuda_library`.
        command: From `cuda_command`.
        objects: Its objects.

    Returns:
        A struct of that `file`, and the `inputs` that it names.
    """
    toolchain = toolchain_of(ctx)
    file = ctx.actions.declare_file("_cuda/%s/relocatable.json" % ctx.label.name)
    ctx.actions.write(file, json.encode({
        "cc": command.cc.path,
        "cc_flags": compile_flags(command.cc),
        "cicc": toolchain.cicc.path,
        "images": [image_name(image) for image in command.images],
        "label": str(ctx.label),
        "nvcc": toolchain.nvcc.path,
        "objects": [each.path for each in objects],
        "options": ctx.attr.linkopts,
        "toolkit_includes": selection_of(ctx).toolkit_includes,
    }))
    compilers = [toolchain.compiler_files, toolchain.headers.headers, command.cc.toolchain.all_files]
    return struct(file = file, inputs = depset([file] + objects, transitive = compilers))

def link_with_program(ctx, description):
    """Has the device link done when a C++ rule links the library, with all others that it links.

    Args:
        ctx: A `cuda_library`.
        description: From `describe_relocatable`.

    Returns:
        Options for that link, and the files that they need.
    """
    python = toolchain_of(ctx).python
    root = Label(":BUILD.bazel").workspace_root or "."
    wrapper = ["/usr/bin/env", "PYTHONPATH=" + root, python.interpreter.path, "-BPS", "-m", "cuda_rules.tools.link_wrapper"]
    files = depset(tool_files(ctx, "link_wrapper") + [python.interpreter], transitive = [description.inputs, python.files])
    return ["-wrapper", ",".join(wrapper), "-Wl,--cuda-relocatable=" + description.file.path], files.to_list()

def link_device_code(ctx, descriptions):
    """Links relocatable libraries for the images that they share.

    Args:
        ctx: A `cuda_module`.
        descriptions: From `describe_relocatable`.

    Returns:
        An object file that holds and registers the linked code.
    """
    output = ctx.actions.declare_file("_cuda/%s/device_link.o" % ctx.label.name)
    run_step(
        ctx,
        "link_device_code",
        ctx.actions.args().add(output).add_all([each.file for each in descriptions]),
        [],
        [each.inputs for each in descriptions],
        outputs = [output],
        mnemonic = "CudaDeviceLink",
        progress_message = "Linking the device code of %{label}",
    )
    return output
