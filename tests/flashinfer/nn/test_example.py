"""examples/nvfp4_linear.py prints what it promises, on the GPU if there is one."""

import re
import runpy
from pathlib import Path

import pytest


def test_example(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/nvfp4_linear.py"))["main"](512)
    printed = capsys.readouterr().out
    assert "size: 4.2 MB in bf16, 1.2 MB in NVFP4" in printed
    assert float(re.search("output: (.*)", printed)[1]) == pytest.approx(0.13, abs=0.02)
    assert "same bits: True" in printed
