"""The entry point of one provider of prebuilt kernels."""

from importlib import import_module
from pathlib import Path


def get_provider() -> object:
    shim = import_module(__name__.partition(".")[0])
    return shim.Provider.read(Path(__file__).parent)
