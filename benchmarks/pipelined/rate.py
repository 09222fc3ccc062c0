"""Measures how fast the present GPU runs `mma.sync`."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import torch

from benchmarks import timing

_SOURCE = Path(__file__).with_suffix(".cu")


def build() -> ctypes.CDLL:
    """Compiles the measuring kernel with the `nvcc` on the path."""
    options = ["-std=c++17", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/rate.so"
        subprocess.run(
            ["nvcc", *options, "-I", _SOURCE.parents[2], _SOURCE, "-o", library], check=True
        )
        return ctypes.CDLL(library)


def teraflops(library: ctypes.CDLL) -> float:
    """Returns the rate for random bf16 values, which draw more power than zeros do."""
    launch = library.launch
    launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]
    launch.restype = ctypes.c_double
    values = torch.randn(20480, dtype=torch.bfloat16, device="cuda")
    out = torch.empty(256, device="cuda")
    blocks = torch.cuda.get_device_properties().multi_processor_count

    def call() -> float:
        stream = torch.cuda.current_stream().cuda_stream
        return float(launch(values.data_ptr(), out.data_ptr(), blocks, stream))

    return call() / timing.chain_us([call]) / 1e6
