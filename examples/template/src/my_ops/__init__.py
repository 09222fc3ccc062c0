"""A PyTorch operator in CUDA."""

from pathlib import Path

import torch

torch.ops.load_library(str(Path(__file__).with_name("_C.so")))


def scale(x: torch.Tensor, factor: float) -> torch.Tensor:
    """Returns `factor * x` for a contiguous float32 tensor on a GPU."""
    result: torch.Tensor = torch.ops.my_ops.scale(x, factor)
    return result
