"""Quantized weights that know what they are, and linear layers over them."""

from flashinfer_gemm.nn.functional import linear
from flashinfer_gemm.nn.fusing import fuse
from flashinfer_gemm.nn.models import quantize_model
from flashinfer_gemm.nn.module import QuantizedLinear
from flashinfer_gemm.nn.quantizing import quantize
from flashinfer_gemm.nn.saved import read_weight, write_weight
from flashinfer_gemm.nn.weight import QuantizedWeight, concatenate, stack

__all__ = [
    "QuantizedLinear",
    "QuantizedWeight",
    "concatenate",
    "fuse",
    "linear",
    "quantize",
    "quantize_model",
    "read_weight",
    "stack",
    "write_weight",
]
