"""The modules that hold GEMM kernels. Which GPUs each one serves is in its BUILD file."""

PORTABLE = "gemm_portable"

# In order of preference: a call goes to the first that serves the GPU and wants the call.
MODULES = ("gemm_sm103", "gemm_sm100", "gemm_sm120", "gemm_sm90", PORTABLE)

# Whether a module takes only calls with groups, or only those without. It is not loaded for others.
GROUPED = {"gemm_sm90": False}

# A kernel of any other module has its results checked before its first use on a device.
RUN_ON_HARDWARE = frozenset({"gemm_sm90", PORTABLE})
