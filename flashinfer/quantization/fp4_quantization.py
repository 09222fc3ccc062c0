"""Another of FlashInfer's import paths for `flashinfer_gemm.quantization`."""

from flashinfer_gemm.quantization import *  # noqa: F403
