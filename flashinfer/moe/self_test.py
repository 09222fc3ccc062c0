"""The experts' part of ``flashinfer-gemm self-test``: the layer's kernels against the CPU."""

import copy
import functools
from collections.abc import Callable, Iterator

import torch

from flashinfer_gemm.moe.activation import GPT_OSS
from flashinfer_gemm.moe.module import QuantizedExperts
from flashinfer_gemm.nn import quantize
from flashinfer_gemm.nn.formats import Format, Tokens

_EXPERTS, _TOP_K, _HIDDEN, _INNER = 6, 3, 544, 128
_SCHEMES: tuple[tuple[Format, Tokens], ...] = (
    ("nvfp4", "16bit"),
    ("mxfp4", "16bit"),
    ("mxfp4", "fp8_token"),
    ("fp8", "fp8_token"),
    ("block_fp8", "fp8_group"),
    ("mxfp8", "mxfp8"),
)


def _check(device: torch.device, format: Format, tokens: Tokens) -> None:
    generator = torch.Generator().manual_seed(0)
    draw = functools.partial(torch.randn, generator=generator)
    shapes = (_EXPERTS, 2 * _INNER, _HIDDEN), (_EXPERTS, _HIDDEN, _INNER)
    weights = [quantize(draw(shape) / 8, format, tokens, "always") for shape in shapes]
    first, second = (draw(shape[:2]) for shape in shapes)
    layer = QuantizedExperts(*weights, gate_up_bias=first, down_bias=second, activation=GPT_OSS)
    on_device = copy.deepcopy(layer).to(device)
    # Where the devices round a value differently, quantizing it can make the difference larger.
    tolerance = 0.01 if tokens == "16bit" else 0.03
    # Hopper has another way for each of these numbers of tokens.
    for count, dtype in (1, torch.bfloat16), (20, torch.float16), (400, torch.bfloat16):
        ids = torch.randint(-1, _EXPERTS + 1, (count, _TOP_K), generator=generator)
        ids[:, 0] = 2
        call = draw(count, _HIDDEN).to(dtype), ids, draw(count, _TOP_K)
        expected = layer(*call).float()
        actual = on_device(*(each.to(device) for each in call)).cpu()
        if not (error := (actual - expected).norm() / expected.norm()) < tolerance:
            raise AssertionError(f"the relative error for {count} tokens is {error:.4f}")


def checks(device: torch.device) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yields each check's name, and a function that raises AssertionError if it fails."""
    for format, tokens in _SCHEMES:
        yield f"experts {tokens} x {format}", functools.partial(_check, device, format, tokens)
