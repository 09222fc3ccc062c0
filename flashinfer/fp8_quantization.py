"""FlashInfer's other import path for the MXFP8 quantizer."""

from flashinfer.quantization.fp8_quantization import mxfp8_quantize

__all__ = ["mxfp8_quantize"]
