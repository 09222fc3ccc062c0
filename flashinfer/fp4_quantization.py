"""FlashInfer's other import path for the FP4 functions."""

from flashinfer.quantization.fp4_quantization import *  # noqa: F403
