"""Hands a test the objects that the rules make of a corpus."""

load("//cuda_rules:defs.bzl", "CudaInfo")

def _objects_impl(ctx):
    outputs = []
    for library in ctx.attr.libraries:
        info = library[CudaInfo]
        (unit,) = info.units
        with_images = getattr(unit, "fatbin_objects", {}).values() or [unit.host_object]
        for suffix, file in {"host": unit.host_object, "images": with_images[0], "first_gpu": with_images[:2][-1]}.items():
            outputs.append(ctx.actions.declare_file("%s.%s.o" % (library.label.name, suffix)))
            ctx.actions.symlink(output = outputs[-1], target_file = file)
    return [DefaultInfo(files = depset(outputs))]

objects = rule(
    doc = "For each library of one source: its host object, and those with all images and with the first GPU's.",
    implementation = _objects_impl,
    attrs = {"libraries": attr.label_list(providers = [CudaInfo])},
)
