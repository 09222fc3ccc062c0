"""Lets a build ask for only the first CUDA source of a module."""

load("//cuda_rules/private:providers.bzl", "CudaInfo")  # buildifier: disable=bzl-visibility

def _first_source_impl(_target, ctx):
    libraries = [dep[CudaInfo] for dep in ctx.rule.attr.deps if CudaInfo in dep]
    return [OutputGroupInfo(first_source = [libraries[0].units[0].host_object])]

first_source = aspect(
    doc = "Its output is the host's object, which is made only after the images.",
    implementation = _first_source_impl,
)
