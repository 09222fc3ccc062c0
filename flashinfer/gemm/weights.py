"""Puts weights, once, into the layouts that the GEMMs stream fastest."""

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import check_on_gpu, shape_of, unknown_backend
from flashinfer_gemm.gemm.call import PACKED_TILE_ROWS, GlobalScale
from flashinfer_gemm.gemm.packing import to_tiles
from flashinfer_gemm.quantization.arguments import check_tensor

BF16_FP4_BACKENDS = ("cudnn", "cute-dsl", "cute-dsl-native", "blackwell-native", "blackwell-tiled")


def prepare_low_latency_gemm_weights(
    w: Tensor, permutation_indices_cache: dict[torch.Size, Tensor] | None = None
) -> Tensor:
    """Turns an FP8 ``[N, K]`` weight into the ``[K/128, N, 128]`` form that `mm_fp8` takes.

    The rows are shuffled in groups of 32. That is a single strided copy, so nothing is put into
    ``permutation_indices_cache``.
    """
    n, k = shape_of("w", w, 2)
    if w.dtype not in (torch.float8_e4m3fn, torch.float8_e5m2, torch.uint8):
        raise ValueError(f"w must be torch.float8_e4m3fn or torch.float8_e5m2, not {w.dtype}")
    if n % 32 or k % 128:
        raise ValueError(f"w must have N a multiple of 32 and K of 128, not {n} and {k}")
    if w.numel() == 0:
        return w.new_empty(k // 128, n, 128)
    # The copy moves words of 8 bytes, so they must be aligned. A trace cannot ask for the offset.
    if torch.compiler.is_compiling() or not w.is_contiguous() or w.storage_offset() % 8:
        w = w.clone(memory_format=torch.contiguous_format)
    groups = w.view(-1).view(torch.int64).view(n // 32, 8, 4, k // 128, 16)
    blocks = groups.permute(3, 0, 2, 1, 4).contiguous()
    return blocks.view(w.dtype).view(k // 128, n, 128)


def check_bf16_fp4_options(backend: str, block_size: int) -> None:
    """Refuses what neither `mm_bf16_fp4` nor the preparation of its weights takes."""
    if backend not in BF16_FP4_BACKENDS:
        raise unknown_backend(backend, BF16_FP4_BACKENDS)
    if block_size != 16:
        raise ValueError(f"block_size must be 16, not {block_size!r}")


def prepare_bf16_fp4_weights(
    b: Tensor,
    b_descale: Tensor,
    alpha: GlobalScale | None = None,
    *,
    backend: str,
    block_size: int = 16,
) -> tuple[Tensor, Tensor, GlobalScale | None]:
    """Repacks an NVFP4 weight for `mm_bf16_fp4`, the same way for every backend.

    ``b`` is ``[N, K/2]`` and ``b_descale`` is in the 128x4 layout, as ``nvfp4_quantize`` returns
    them. ``alpha`` is returned as it is.
    """
    check_bf16_fp4_options(backend, block_size)
    n, half_k = shape_of("b", b, 2)
    # The scales of a transposed weight would have the right size, and the product would be wrong.
    if b.stride(1) != 1 and not b.is_contiguous():
        raise ValueError("b must be [N, K/2] with contiguous rows, not the .T that mm_fp4 takes")
    check_on_gpu("b", b)
    check_tensor("b_descale", b_descale)
    if n % PACKED_TILE_ROWS or half_k % 8:
        raise ValueError(f"b must have N and K that are multiples of 16, not {n} and {2 * half_k}")
    return *to_tiles("bf16_nvfp4", b, b_descale, swizzled=True), alpha
