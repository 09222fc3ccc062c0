"""Other libraries as contenders, and a process to run them in.

DeepGEMM pins a tvm-ffi older than this package needs, so peers cannot always share its process.
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.gemm import operands
from benchmarks.gemm.contender import Contender, Multiply, Weights

_ANSWER = "answer: "
HUMMING_WEIGHTS: dict[str, dict[str, str | int]] = {
    "nvfp4": {"dtype": "float4e2m1", "group_size": 16, "scale_dtype": "float8e4m3"},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "fp8": {"dtype": "float8e4m3"},
    "groupwise": {"dtype": "float8e4m3", "group_size": 128, "group_size_n": 128},
}


def cublas_bf16(n: int, k: int) -> Contender:
    w = operands.bf16(n, k)

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.bf16(m, k)
        return a, lambda b, out: torch.mm(a, b[0], out=out)

    return Contender([w.T], w, tokens)


def cublaslt_fp8(n: int, k: int) -> Contender:
    """Without fast accumulation, so it adds up as precisely as this package does."""
    w, one = operands.fp8(n, k), torch.ones(1, device="cuda")

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.fp8(m, k)
        return a, lambda b, out: torch._scaled_mm(a, b[0], one, one, out_dtype=out.dtype, out=out)

    return Contender([w.T], w, tokens)


def scaled_mm_by_row(n: int, k: int) -> Contender:
    """The same function, with a scale for each token and channel."""
    w = operands.fp8_by_row(n, k)

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.fp8_by_row(m, k)
        return a.values, lambda b, out: torch._scaled_mm(
            a.codes, b[0], a.scales, b[1], out_dtype=out.dtype, out=out
        )

    return Contender([w.codes.T, w.scales.view(1, n)], w.values, tokens)


def deepgemm(n: int, k: int) -> Contender:
    """At its best: compiled for this N and K, with PDL, and with scales already in its layout."""
    import deep_gemm

    deep_gemm.set_pdl(True)
    w = operands.groupwise(n, k, 128)

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.groupwise(m, k, 1)
        scales = torch.empty(k // 128, -(-m // 4) * 4, device="cuda").T[:m].copy_(a.scales)
        return a.values, lambda b, out: deep_gemm.fp8_gemm_nt(
            (a.codes, scales), b, out, compiled_dims="nk"
        )

    return Contender([w.codes, w.scales], w.values, tokens)


def humming(token_encoding: str, weight_encoding: str, n: int, k: int) -> Contender:
    """With its default tuning, and with PDL."""
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    w, dtype = operands.weights(weight_encoding, n, k), operands.out_dtype(token_encoding)
    layer = HummingLayer(
        shape_n=n,
        shape_k=k,
        weight_config=dict(HUMMING_WEIGHTS[weight_encoding]),
        input_config={"dtype": "float8e4m3"} if token_encoding == "fp8" else None,
        torch_dtype=dtype,
    ).cuda()
    scales = w.scales if w.scales.is_floating_point() else w.scales.view(layer.weight_scale.dtype)
    layer.load_from_tensors({"weight": w.codes.view(torch.int32), "weight_scale": scales})
    layer.transform()

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a, scales, values = operands.tokens(token_encoding, m, k)
        # Left to ask its heuristics itself, the layer compiles their choices for every M.
        tuning = json.dumps(get_heuristics_config(layer.humming_config, shape_m=m))

        def multiply(b: Weights, out: Tensor) -> object:
            layer.weight.data, layer.weight_scale.data = b
            return layer(a, outputs=out, input_scale=scales, tuning_config=tuning, use_pdl=True)

        return values, multiply

    return Contender([layer.weight.data, layer.weight_scale.data], w.values, tokens, dtype)


IN_TORCH = {"cuBLAS bf16": cublas_bf16, "cuBLASLt": cublaslt_fp8, "`_scaled_mm`": scaled_mm_by_row}
# What follows a colon says which operands the peer gets, and is left out of the tables.
_OPTIONAL = {"DeepGEMM": deepgemm} | {
    f"Humming: {tokens} {weights}": functools.partial(humming, tokens, weights)
    for tokens in ("bf16", "fp16", "fp8")
    for weights in HUMMING_WEIGHTS
}


@functools.lru_cache(maxsize=1)
def _contender(name: str, n: int, k: int) -> Contender:
    return (IN_TORCH | _OPTIONAL)[name](n, k)


def _measure(name: str, m: int, n: int, k: int, alone: bool) -> dict[str, float]:
    """Returns no times if the peer is not installed."""
    try:
        return _contender(name, n, k).measure(m, alone)
    except ModuleNotFoundError as error:
        if error.name not in ("deep_gemm", "humming"):
            raise
        return {}


class Peers:
    """Measures peers; those that have a folder of their own, in a child process."""

    def __init__(self, folder: Path | None) -> None:
        self._times: dict[tuple[str, int, int, int, bool], dict[str, float]] = {}
        self._child = None
        if folder:
            self._child = subprocess.Popen(
                [sys.executable, "-m", __name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )

    def measure(self, name: str, m: int, n: int, k: int, alone: bool) -> dict[str, float]:
        """Operators that have the same peer share its times."""
        key = name, m, n, k, alone
        if key not in self._times:
            self._times[key] = self._measure_anew(*key)
        return self._times[key]

    def _measure_anew(self, name: str, m: int, n: int, k: int, alone: bool) -> dict[str, float]:
        if self._child is None or name in IN_TORCH:
            return _measure(name, m, n, k, alone)
        print(json.dumps([name, m, n, k, alone]), file=self._child.stdin, flush=True)
        for line in self._child.stdout or ():
            if line.startswith(_ANSWER):
                return dict(json.loads(line.removeprefix(_ANSWER)))
        raise RuntimeError(f"{name} failed on {m} x {n} x {k}")

    def close(self) -> None:
        if self._child:
            self._child.communicate()


if __name__ == "__main__":
    for request in sys.stdin:
        print(_ANSWER + json.dumps(_measure(*json.loads(request))), flush=True)
