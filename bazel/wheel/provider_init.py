"""The entry point of one provider of prebuilt kernels."""

from pathlib import Path

from flashinfer_jit_cache import Provider


def get_provider() -> Provider:
    return Provider.read(Path(__file__).parent)
