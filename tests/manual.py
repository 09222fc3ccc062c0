"""The Python samples in the README and the docs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def samples(needing_a_gpu):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
        for number, code in enumerate(
            re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()), 1
        )
        if ('"cuda"' in code) == needing_a_gpu
    ]


def run(code, monkeypatch, folder):
    monkeypatch.chdir(folder)
    Path("sample.py").write_text(code)
    runpy.run_path("sample.py")
