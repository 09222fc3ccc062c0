"""Conditions on the architecture list, for select()."""

load("//cuda_rules:arch/model.bzl", "CUBIN", "GPUS", "PLAIN", "PTX", "TOOLKITS", "image_name", "listed_gpus", "targets", "version_name")
load(":providers.bzl", "CudaSelectionInfo")
load(":toolchain.bzl", "SELECTION_ATTRS")

_ARCHS = sorted({arch: None for toolkit in TOOLKITS for arch in targets(toolkit)})

LISTABLE_IMAGES = [image_name((arch, code)) for arch in _ARCHS for code in [CUBIN, PTX] if code == CUBIN or arch[2] == PLAIN]

def _is_listed_impl(ctx):
    listed = ctx.attr._selection[CudaSelectionInfo].listed or []
    names = [version_name(gpu) for gpu in listed_gpus(listed)] + [image_name(image) for image in listed]
    return [config_common.FeatureFlagInfo(value = str(ctx.attr.entry in names))]

_is_listed = rule(implementation = _is_listed_impl, attrs = SELECTION_ATTRS | {"entry": attr.string()})

def declare_gpu_settings(name):
    for entry in [version_name(gpu) for gpu in GPUS] + LISTABLE_IMAGES:
        _is_listed(name = name + "_" + entry, entry = entry)
        native.config_setting(name = entry, flag_values = {name + "_" + entry: "True"})
