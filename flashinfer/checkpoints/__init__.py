"""Quantized checkpoints, as ModelOpt, compressed-tensors, DeepSeek and gpt-oss save them."""

from flashinfer_gemm.checkpoints.errors import CheckpointError
from flashinfer_gemm.checkpoints.loading import load_checkpoint

__all__ = ["CheckpointError", "load_checkpoint"]
