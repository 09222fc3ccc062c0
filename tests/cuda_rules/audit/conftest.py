"""Broken files are made with plain nvcc and g++, since the rules would refuse to."""

import json
from types import SimpleNamespace

import pytest

from cuda_rules.audit.__main__ import main
from tests import tools


@pytest.fixture
def audit(capsys):
    def run(path, *options):
        status = main([str(path), "--json", *map(str, options)])
        out, err = capsys.readouterr()
        report = json.loads(out or "{}")
        checks = sorted({finding["check"] for finding in report.get("findings", [])})
        return SimpleNamespace(status=status, checks=checks, report=report, messages=err)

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
    def run(source, *codes, options=()):
        nvcc = tools.path("NVCC").resolve()
        (tmp_path / "kernel.cu").write_text(source)
        gencodes = [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes]
        common = ["-ccbin", tools.path("CXX").resolve(), "-Xcompiler=-fPIC", *gencodes]
        tools.run(nvcc, *common, *options, "-c", "kernel.cu", cwd=tmp_path)
        return link(
            "",
            "kernel.o",
            next(nvcc.parents[1].glob("lib/libcudart.so.*")),
            "-lstdc++",
            "-lgcc_s",
            "-lc",
        )

    return run
