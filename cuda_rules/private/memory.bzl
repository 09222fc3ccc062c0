"""Tells Bazel's scheduler, and a build farm's, how much memory a compile needs."""

# `resource_set` takes only functions defined at the top level, hence one for each size.

def _half_gib(_os, _inputs):
    return {"memory": 512}

def _one_gib(_os, _inputs):
    return {"memory": 1024}

def _two_gib(_os, _inputs):
    return {"memory": 2048}

def _four_gib(_os, _inputs):
    return {"memory": 4096}

def _eight_gib(_os, _inputs):
    return {"memory": 8192}

def _sixteen_gib(_os, _inputs):
    return {"memory": 16384}

_SIZES = {size(None, 0)["memory"]: size for size in [_half_gib, _one_gib, _two_gib, _four_gib, _eight_gib, _sixteen_gib]}

# A farm sees only an action's platform properties, and each service has its own names for them. So
# each size is an execution group, to which a farm's platform can give properties. See docs/farm.md.
GROUPS = {mib: "memory_%d" % mib for mib in _SIZES}

# For each rule that calls `needs_memory`.
EXEC_GROUPS = {group: exec_group() for group in GROUPS.values()}

def needs_memory(memory_mb):
    """Declares the smallest size that holds this many MiB.

    Args:
        memory_mb: The peak memory of one compile.

    Returns:
        Keyword arguments for `ctx.actions.run`.
    """
    for mib, size in _SIZES.items():
        if mib >= memory_mb:
            return {"exec_group": GROUPS[mib], "resource_set": size}
    fail("memory_mb is %d; the most that can be declared is 16384" % memory_mb)
