"""The modules that hold GEMM kernels. Which GPUs each one serves is in its BUILD file."""

from flashinfer_gemm import env

PORTABLE = "gemm_portable"
HOPPER_GROUPED = "gemm_sm90_grouped"

# In order of preference: a call goes to the first that serves the GPU and wants the call.
MODULES = (
    "gemm_sm103",
    "gemm_sm100",
    "gemm_sm120",
    "gemm_sm90",
    HOPPER_GROUPED,
    "gemm_pipelined_fp8",
    "gemm_pipelined",
    PORTABLE,
)

# Whether a module takes only calls with groups, or only those without. It is not loaded for others.
GROUPED = {"gemm_sm90": False, HOPPER_GROUPED: True}

# A kernel of any other module has its results checked before its first use on a device.
RUN_ON_HARDWARE = frozenset({"gemm_sm90", HOPPER_GROUPED, "gemm_pipelined", PORTABLE})


def why_switched_off(module: str) -> str | None:
    if module not in RUN_ON_HARDWARE and env.flag("FLASHINFER_DISABLE_UNTRIED_KERNELS"):
        return "FLASHINFER_DISABLE_UNTRIED_KERNELS switches it off"
    return None


def why_not_asked(module: str, grouped: bool) -> str | None:
    if GROUPED.get(module, grouped) != grouped:
        return f"it serves only calls {'without' if grouped else 'with'} groups"
    return None
