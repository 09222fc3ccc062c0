"""The compilations among which shards.h deals out a kernel's formats."""

load("//cuda_rules:defs.bzl", "cuda_library")

def cuda_shards(name, count, **kwargs):
    """Declares a `cuda_library` for each shard.

    Args:
        name: What their names start with.
        count: The kernel's `kShards`.
        **kwargs: Their attributes.

    Returns:
        Their names.
    """
    names = ["%s_%d" % (name, index) for index in range(count)]
    for index, each in enumerate(names):
        cuda_library(name = each, cpu_independent = True, local_defines = ["FLASHINFER_SHARD=%d" % index], **kwargs)
    return names
