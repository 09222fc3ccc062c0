"""Packed 4-bit weights keep their numbers, or are refused."""

import numpy as np
import pytest
import torch

from flashinfer_gemm.gemm.general import matmul
from flashinfer_gemm.gemm.packing import is_exact, pack, unpack
from tests import reference
from tests.gpu.gemm_cases import Case, gpu, operand

LARGEST_DROPS = {"fp8_mxfp4": 11, "fp16_mxfp4": 24, "bf16_mxfp4": 126}


@pytest.mark.parametrize("format", ["bf16_nvfp4", "bf16_mxfp4", "fp8_mxfp4"])
@pytest.mark.parametrize("shape", [(1, 32), (48, 96), (3, 37, 448), (2, 16, 2880), (0, 64)])
def test_unpacking_gives_the_same_bytes(format, shape):
    *rows, k = shape
    values, scales, _ = operand(np.random.default_rng(0), format[-5:], np.prod(rows), k)
    values, scales = values.unflatten(0, rows), scales.unflatten(0, rows)
    unpacked = unpack(format, pack(format, values, scales), rows[-1])
    assert all(map(torch.equal, unpacked, (values, scales)))


def spread_weights(drop):
    """MXFP4 whose second block lies `drop` powers of two below the first, and whose third is 0."""
    values = np.random.default_rng(0).integers(0, 256, (16, 48), np.uint8)
    values[:, 32:] = 0x80
    scales = np.tile(np.array([140, 140 - drop, 254], np.uint8), (16, 1))
    exact = reference.apply_scales(reference.decode_e2m1(values), reference.decode_ue8m0(scales))
    return gpu(values), gpu(scales), gpu(exact)


@pytest.mark.parametrize(("format", "drop"), LARGEST_DROPS.items())
def test_the_smallest_scale_that_a_format_takes_is_exact(format, drop):
    values, scales, exact = spread_weights(drop)
    a = operand(np.random.default_rng(1), format.split("_")[0], 32, 96)[0]
    a.view(torch.uint8).copy_(torch.eye(96, device="cuda")[32:64].to(a.dtype).view(torch.uint8))
    case = Case(
        matmul,
        {"format": format, "a": a, **pack(format, values, scales)._asdict()},
        exact[:, 32:64].T,
    )
    for tactic, out in case.results_of_every_tactic():
        assert torch.equal(out.double(), case.expected), tactic


@pytest.mark.parametrize(("format", "drop"), LARGEST_DROPS.items())
def test_a_smaller_scale_is_refused(format, drop):
    assert is_exact(format, *spread_weights(drop)[:2])
    assert not is_exact(format, *spread_weights(drop + 1)[:2])
    with pytest.raises(ValueError, match=f"^scales differ too much .* {format}"):
        pack(format, *spread_weights(drop + 1)[:2])


def test_a_nan_scale_spoils_only_its_column():
    values, scales, _ = spread_weights(3)
    scales[5, 2] = 255
    a = torch.ones(4, 96, dtype=torch.bfloat16, device="cuda")
    out = matmul("bf16_mxfp4", a, **pack("bf16_mxfp4", values, scales)._asdict())
    assert out.isnan().any(0).tolist() == [column == 5 for column in range(16)]
