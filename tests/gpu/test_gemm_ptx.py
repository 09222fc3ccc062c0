"""Every format is right when the driver compiles it from PTX, as on a GPU newer than the wheel.

Under CUDA_FORCE_PTX_JIT=1 PyTorch may have no kernels of its own. So the test makes the cases, and
this file, as a program, only copies them to the GPU and back.
"""

import subprocess
import sys

import torch

from flashinfer_gemm.gemm import force_tactic
from flashinfer_gemm.gemm.formats import FORMATS
from tests.gpu.gemm_cases import make
from tests.installation import child_environment

# The list makes the JIT's PTX at least as old as a wheel's.
FROM_PTX = {"CUDA_FORCE_PTX_JIT": "1", "FLASHINFER_CUDA_ARCH_LIST": "8.0"}


def save_cases(path):
    cases = {
        name: make(name, 150, 136, 416, seed).on("cpu")
        for seed, format in enumerate(FORMATS)
        for name in (f"matmul_{format}+scales", f"matmul_{format}+gather")
    }
    torch.save(cases, path)
    return len(cases)


def check_cases(path):
    for name, case in torch.load(path, weights_only=False).items():
        on_gpu = case.on("cuda")
        for tactic in on_gpu.tactics():
            with force_tactic(tactic):
                out = on_gpu(out=case.poisoned().cuda())
            case.check(out.cpu(), (name, tactic))
        print(name, flush=True)


def test_every_format_from_ptx(tmp_path):
    count = save_cases(tmp_path / "cases")
    command = [sys.executable, "-m", "tests.gpu.test_gemm_ptx", tmp_path / "cases"]
    result = subprocess.run(
        command, env=child_environment() | FROM_PTX, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, result.stderr[-4000:]
    assert len(result.stdout.splitlines()) == count


if __name__ == "__main__":
    check_cases(sys.argv[1])
