"""Whether the NVIDIA driver is new enough for the modules of a toolkit."""

import ctypes
import functools

# By a toolkit's major version: the oldest driver, as the CUDA version that it reports and as its
# branch. CUDA 12 itself runs from R525, but such a driver cannot unpack `--compress-mode=size`.
_OLDEST = {12: ((12, 4), "R550"), 13: ((13, 0), "R580")}


@functools.cache
def cuda_version() -> tuple[int, int] | None:
    """Returns the newest CUDA version that the driver supports, or None if there is no driver."""
    version = ctypes.c_int()
    try:
        status = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return None if status else (version.value // 1000, version.value % 1000 // 10)


def too_old_for(toolkit_major: int) -> str | None:
    """Says which driver is needed if this one is older."""
    installed = cuda_version()
    oldest, branch = _OLDEST[toolkit_major]
    if installed is None or installed >= oldest:
        return None
    return (
        f"CUDA {toolkit_major} modules need NVIDIA driver {branch} or later, which supports CUDA "
        f"{oldest[0]}.{oldest[1]}; this driver supports only {installed[0]}.{installed[1]}"
    )
