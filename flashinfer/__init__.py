"""FP4 and FP8 GEMMs and quantizers for NVIDIA GPUs, with FlashInfer's API."""

from flashinfer.tllm_enums import SfLayout
from flashinfer.version import __version__

__all__ = ["SfLayout", "__version__"]
