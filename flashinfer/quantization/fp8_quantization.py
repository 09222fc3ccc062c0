"""Another of FlashInfer's import paths for `flashinfer.quantization`."""

from flashinfer.quantization import *  # noqa: F403
