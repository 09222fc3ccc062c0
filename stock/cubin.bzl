"""A cubin that a module embeds. FlashInfer compiles these with NVRTC, whose code differs from nvcc's."""

load("//cuda_rules:toolchain.bzl", "CudaSelectionInfo", "SELECTION_ATTRS", "run_tool")

def _cubin_assembly_impl(ctx):
    selection = ctx.attr._selection[CudaSelectionInfo]
    output = ctx.actions.declare_file(ctx.label.name + ".s")
    args = ctx.actions.args().add(ctx.file.src).add(output).add("--name", ctx.attr.embedded_as)
    args.add_all(ctx.files.nvrtc, format_each = "--library=%s")
    args.add_all(ctx.attr.options + ["-I" + each for each in selection.toolkit_includes], format_each = "--option=%s")
    run_tool(
        ctx,
        "stock.nvrtc",
        arguments = [args],
        inputs = [ctx.file.src] + ctx.files.nvrtc + ctx.files._tool,
        transitive_inputs = [selection.toolchain.headers.headers],
        outputs = [output],
        execution_requirements = {"supports-path-mapping": "1"},  # Both CPUs share it.
        mnemonic = "CudaNvrtc",
        progress_message = "Compiling %{input} with NVRTC",
    )
    return [DefaultInfo(files = depset([output]))]

cubin_assembly = rule(
    doc = "Makes `<name>.s`, which holds the cubin.",
    implementation = _cubin_assembly_impl,
    attrs = SELECTION_ATTRS | {
        "embedded_as": attr.string(doc = "The name that the module's source gives it."),
        "nvrtc": attr.label_list(allow_files = True, doc = "The libraries that NVRTC loads, and then NVRTC."),
        "options": attr.string_list(),
        "src": attr.label(allow_single_file = True),
        "_tool": attr.label(default = ":nvrtc_files"),
    },
)
