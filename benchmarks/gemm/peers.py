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


def humming(n: int, k: int) -> Contender:
    """With its default tuning, and with PDL."""
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    w = operands.nvfp4(n, k)
    config = {"dtype": "float4e2m1", "group_size": 16, "scale_dtype": "float8e4m3"}
    layer = HummingLayer(
        shape_n=n, shape_k=k, weight_config=config, torch_dtype=torch.bfloat16
    ).cuda()
    layer.load_from_tensors(
        {"weight": w.codes.view(torch.int32), "weight_scale": w.scales.view(torch.float8_e4m3fn)}
    )
    layer.transform()

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.bf16(m, k)
        # Left to ask its heuristics itself, the layer compiles their choices for every M.
        tuning = json.dumps(get_heuristics_config(layer.humming_config, shape_m=m))

        def multiply(b: Weights, out: Tensor) -> object:
            layer.weight.data, layer.weight_scale.data = b
            return layer(a, outputs=out, tuning_config=tuning, use_pdl=True)

        return a, multiply

    return Contender([layer.weight.data, layer.weight_scale.data], w.values, tokens)


IN_TORCH = {"cuBLAS bf16": cublas_bf16, "cuBLASLt": cublaslt_fp8}
_OPTIONAL = {"DeepGEMM": deepgemm, "Humming": humming}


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
