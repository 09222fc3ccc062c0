"""Finds the CUDA libraries below a target, also through C++ libraries."""

load(":providers.bzl", "CudaInfo")

_KernelsInfo = provider("The CUDA libraries below a target.", fields = ["libraries"])

def _collect_impl(target, ctx):
    deps = getattr(ctx.rule.attr, "deps", []) + getattr(ctx.rule.attr, "implementation_deps", [])
    return [_KernelsInfo(libraries = depset(
        [target[CudaInfo]] if CudaInfo in target else [],
        transitive = [dep[_KernelsInfo].libraries for dep in deps if _KernelsInfo in dep],
    ))]

collect_cuda = aspect(implementation = _collect_impl, attr_aspects = ["deps", "implementation_deps"])

def cuda_libraries(deps):
    """Returns the CudaInfo of all libraries at or below deps that have the `collect_cuda` aspect."""
    return depset(transitive = [dep[_KernelsInfo].libraries for dep in deps]).to_list()
