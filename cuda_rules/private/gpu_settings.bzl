"""Conditions on the architecture list, for select()."""

load("//cuda_rules:arch/model.bzl", "GPUS", "listed_gpus", "version_name")
load(":providers.bzl", "CudaSelectionInfo")
load(":toolchain.bzl", "SELECTION_ATTRS")

def _is_listed_impl(ctx):
    names = [version_name(gpu) for gpu in listed_gpus(ctx.attr._selection[CudaSelectionInfo].listed or [])]
    return [config_common.FeatureFlagInfo(value = str(ctx.attr.gpu in names))]

_is_listed = rule(implementation = _is_listed_impl, attrs = SELECTION_ATTRS | {"gpu": attr.string()})

def declare_gpu_settings(name):
    for gpu in [version_name(gpu) for gpu in GPUS]:
        _is_listed(name = name + "_" + gpu, gpu = gpu)
        native.config_setting(name = gpu, flag_values = {name + "_" + gpu: "True"})
