"""Tells Bazel's scheduler how much memory a compile needs."""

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

def resource_set(memory_mb):
    """Returns the smallest resource set that holds this many MiB.

    Args:
        memory_mb: The peak memory of one compile.

    Returns:
        A value for `ctx.actions.run`'s `resource_set`.
    """
    for size in [_half_gib, _one_gib, _two_gib, _four_gib, _eight_gib, _sixteen_gib]:
        if size(None, 0)["memory"] >= memory_mb:
            return size
    fail("memory_mb is %d; the most that can be declared is 16384" % memory_mb)
