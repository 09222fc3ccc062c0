"""The modules that the wheels hold."""

MODULES = [
    "//csrc/quantize:fp4_quantization",
    "//csrc/quantize:mxfp8_quantization",
]
