"""Broken files are made with plain nvcc and g++, since the rules would refuse to."""

import json
import zipfile
from types import SimpleNamespace

import pytest

from cuda_rules.audit.__main__ import main
from tests import tools


@pytest.fixture
def audit(capsys):
    def run(path, *options, strict=True):
        status = main([str(path), "--json", *["--strict"] * strict, *map(str, options)])
        out, err = capsys.readouterr()
        report = json.loads(out or "{}")
        checks = sorted({finding["check"] for finding in report.get("findings", [])})
        return SimpleNamespace(status=status, checks=checks, report=report, messages=err)

    return run


@pytest.fixture
def pack(tmp_path):
    """Makes somebody else's wheel of some files."""

    def run(*files, tag="manylinux_2_28_x86_64"):
        path = tmp_path / f"theirs-1.0-py3-none-{tag}.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("theirs-1.0.dist-info/WHEEL", f"Tag: py3-none-{tag}\n")
            for file in files:
                wheel.write(file, f"theirs/{file.name}")
        return path

    return run


@pytest.fixture
def link(tmp_path):
    def run(source, *options, name="fixture.so"):
        (tmp_path / "host.cc").write_text(source)
        command = ["-shared", "-fPIC", "-nodefaultlibs", "host.cc", *options, "-o", name]
        tools.run(tools.path("CXX").resolve(), *command, cwd=tmp_path)
        return tmp_path / name

    return run


@pytest.fixture
def compile_cuda(tmp_path, link):
    def run(source, *codes, options=(), beside=(), name="fixture.so"):
        """`beside` holds the objects of earlier calls, each named after its library."""
        nvcc = tools.path("NVCC").resolve()
        (tmp_path / "kernel.cu").write_text(source)
        gencodes = [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes]
        common = ["-ccbin", tools.path("CXX").resolve(), "-Xcompiler=-fPIC", *gencodes]
        tools.run(nvcc, *common, *options, "-c", "kernel.cu", "-o", f"{name}.o", cwd=tmp_path)
        return link(
            "",
            f"{name}.o",
            *(f"{path}.o" for path in beside),
            next(nvcc.parents[1].glob("lib/libcudart.so.*")),
            "-lstdc++",
            "-lgcc_s",
            "-lc",
            name=name,
        )

    return run
