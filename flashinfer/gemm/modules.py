"""The modules that hold GEMM kernels. Which GPUs each one serves is in its BUILD file."""

PORTABLE = "gemm_portable"

# In order of preference: a call goes to the first that serves the GPU and wants the call.
MODULES = (PORTABLE,)

# A kernel of any other module is compared with the portable one before its first use on a device.
RUN_ON_HARDWARE = frozenset({PORTABLE})
