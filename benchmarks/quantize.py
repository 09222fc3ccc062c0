"""Times the quantizers beside compiled torchao and the GPU's copy bandwidth, and their helpers.

Run as `python -m benchmarks.quantize`, with torchao installed. Prints Markdown tables.
"""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
from torchao.prototype.mx_formats.utils import to_blocked

import flashinfer
from benchmarks import timing

Results = tuple[torch.Tensor, ...]
Quantize = Callable[[torch.Tensor, torch.Tensor], Results]

_SHAPES = ((1, 4096), (128, 4096), (2048, 4096), (8192, 8192), (16384, 16384))
_ROTATED_BYTES = 400 << 20
_MAX_COPIES = 32


class Format(NamedTuple):
    name: str
    ours: Quantize
    peer: Quantize | None


def _torchao_nvfp4(x: torch.Tensor, g: torch.Tensor) -> Results:
    scales, values = nvfp4_tensor.nvfp4_quantize(x, 16, 1 / g)
    return values, to_blocked(scales)


def _torchao_mx(dtype: torch.dtype) -> Quantize:
    def quantize(x: torch.Tensor, _: torch.Tensor) -> Results:
        scales, values = mx_tensor.to_mx(x, dtype, 32, mx_tensor.ScaleCalculationMode.RCEIL)
        return values, to_blocked(scales.view(torch.uint8))

    return quantize


def _per_token(x: torch.Tensor, _: torch.Tensor) -> Results:
    return flashinfer.nvfp4_quantize(x, 1 / (448 * 6), per_token_activation=True)


_FORMATS = (
    Format("NVFP4", flashinfer.fp4_quantize, _torchao_nvfp4),
    Format("NVFP4 per token", _per_token, None),
    Format("MXFP4", lambda x, _: flashinfer.mxfp4_quantize(x), _torchao_mx(torch.float4_e2m1fn_x2)),
    Format("MXFP8", lambda x, _: flashinfer.mxfp8_quantize(x), _torchao_mx(torch.float8_e4m3fn)),
)


def _check(x: torch.Tensor, ours: Results, theirs: Results | None) -> None:
    if theirs is None:
        values, scales, factors = ours
        restored = flashinfer.e2m1_and_ufp8sf_scale_to_float(values, scales, factors).to(x.device)
        if not (restored - x).norm() < 0.11 * x.float().norm():
            raise SystemExit(f"wrong results at {tuple(x.shape)}")
        return
    for pair in zip(ours, theirs, strict=True):
        left, right = (each.view(torch.uint8).flatten() for each in pair)
        if (left != right).sum() > 0.01 * len(left):  # NVFP4's ties may differ.
            raise SystemExit(f"the results differ from torchao's at {tuple(x.shape)}")


def _calls(quantize: Quantize, inputs: list[torch.Tensor], g: torch.Tensor) -> list[timing.Call]:
    """Each call keeps its results, or the next would write to the same memory, still in L2."""
    kept: dict[int, Results] = {}

    def call(index: int) -> None:
        kept[index] = quantize(inputs[index], g)

    return [functools.partial(call, index) for index in range(len(inputs))]


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _print_header(*cells: str) -> None:
    print()
    _print_row(*cells)
    print("|---" * len(cells) + "|")


def _time_quantizer(form: Format, shape: tuple[int, int], bandwidth: float) -> None:
    x = torch.randn(shape, dtype=torch.bfloat16, device="cuda")
    inputs = [x.clone() for _ in range(min(max(_ROTATED_BYTES // x.nbytes, 2), _MAX_COPIES))]
    g = 448 * 6 / x.abs().max().float()
    torch.compiler.reset()
    peer = form.peer and torch.compile(form.peer, fullgraph=True, dynamic=False)
    results = form.ours(x, g)
    _check(x, results, peer(x, g) if peer else None)

    calls = _calls(form.ours, inputs, g)
    chained, alone = timing.chain_us(calls), timing.alone_us(calls)
    ratios = ["", ""]
    if peer:
        calls = _calls(peer, inputs, g)
        ratios = [
            f"{timing.chain_us(calls) / chained:.2f}x",
            f"{timing.alone_us(calls) / alone:.2f}x",
        ]
    moved = x.nbytes + sum(each.nbytes for each in results)
    shares = f"{moved / chained / bandwidth:.0%}, {moved / alone / bandwidth:.0%}"
    beyond_l2 = x.nbytes > torch.cuda.get_device_properties().L2_cache_size
    size = f"{shape[0]} x {shape[1]}"
    _print_row(form.name, size, f"{chained:.1f}", f"{alone:.1f}", shares * beyond_l2, *ratios)


def _time_host() -> None:
    x, g = torch.randn(16, 4096, dtype=torch.bfloat16, device="cuda"), torch.ones((), device="cuda")
    narrow = x.to(torch.float8_e4m3fn)
    calls: dict[str, timing.Call] = {
        **{form.name: functools.partial(form.ours, x, g) for form in _FORMATS},
        "`torch._scaled_mm`": lambda: torch._scaled_mm(narrow, narrow.T, g, g, out_dtype=x.dtype),
    }
    _print_header("Eager call", "Host µs")
    for name, call in calls.items():
        _print_row(name, f"{timing.host_us(call):.1f}")


def _wall_us(call: Callable[[], Any]) -> float:
    call()
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def _time_helpers() -> None:
    x = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
    values, scales = flashinfer.fp4_quantize(x, 400.0)
    _print_header("Helper, for an 8192 x 8192 NVFP4 matrix", "µs")
    for name, call in (
        ("block_scale_interleave", lambda: flashinfer.block_scale_interleave(scales)),
        ("shuffle_matrix_a", lambda: flashinfer.shuffle_matrix_a(values, 128)),
        ("shuffle_matrix_sf_a", lambda: flashinfer.shuffle_matrix_sf_a(scales, 128)),
    ):
        _print_row(f"`{name}`", f"{timing.chain_us([call]):.1f}")
    elapsed = _wall_us(lambda: flashinfer.e2m1_and_ufp8sf_scale_to_float(values, scales))
    _print_row("`e2m1_and_ufp8sf_scale_to_float`, with its copy to the CPU", f"{elapsed:.0f}")


def main() -> None:
    torch.manual_seed(0)
    bandwidth = timing.copy_bandwidth()
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {bandwidth / 1e6:.2f} TB/s"
    )
    _time_host()
    _time_helpers()
    _print_header(
        "Format",
        "M x K",
        "Chained µs",
        "Alone µs",
        "Of bandwidth: chained, alone",
        "Over torchao, chained",
        "Over torchao, alone",
    )
    for form in _FORMATS:
        for shape in _SHAPES:
            _time_quantizer(form, shape, bandwidth)


if __name__ == "__main__":
    main()
