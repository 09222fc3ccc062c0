"""Compiles awkward sources with plain nvcc, and compares that with what the rules made."""

import json
import struct
from pathlib import Path

import pytest

from tests import tools
from tests.cuda_rules.differential import comparison

CORPUS = json.loads(tools.path("CORPUS").read_text())
OBJECTS = {path.name: path for path in tools.paths("OBJECTS")}
IS_ARM = "aarch64" in tools.path("CXX").name

# What docs/rules.md says that every source gets, and the C++ toolchain's options.
DEFAULTS = [
    "-std=c++17",
    "--expt-relaxed-constexpr",
    "--compress-mode=size",
    "-Xfatbin=-compress-all",
    "-Xcompiler=-O3,-DNDEBUG,-fPIC,-ffunction-sections,-fdata-sections",
]


def plain_nvcc(output, srcs, copts=(), rdc=False):
    nvcc = tools.path("NVCC")
    command = [
        nvcc,
        f"-ccbin={tools.path('CXX')}",
        "--target-directory=x86_64-linux",
        f"-I{nvcc.parents[1]}/include",
        f"-isystem={nvcc.parents[1]}/include/cccl",
        *DEFAULTS,
        *copts,
        f"-gencode=arch=compute_80,code={'sm_80' if rdc else '[sm_80,compute_80]'}",
        "-gencode=arch=compute_90a,code=sm_90a",
        f"-rdc={json.dumps(rdc)}",
        *("-c", Path("tests/cuda_rules/differential", *srcs), "-o", output),
    ]
    tools.run(*command)
    return output


@pytest.mark.parametrize("name", CORPUS)
def test_same_program(name, tmp_path):
    theirs = plain_nvcc(tmp_path / "nvcc.o", **CORPUS[name])

    images = comparison.device_view(theirs, tmp_path)
    assert {("elf", "sm_80"), ("elf", "sm_90a")} <= images.keys()
    assert comparison.device_view(OBJECTS[f"{name}.images.o"], tmp_path) == images

    host = comparison.host_view(theirs)
    assert "__cudaRegisterFunction" in str(host)
    assert comparison.host_view(OBJECTS[f"{name}.host.o"]) == host


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("arch_list", (0, 2, 800, 900)),
        ("layout", (48, 128, 200, 0) if IS_ARM else (40, 64, -56, 1)),
        ("positions", (5, 5)),
        ("pragmas", (9, 8)),
    ],
)
def test_what_the_host_sees(name, expected):
    data = comparison.symbol_data(OBJECTS[f"{name}.host.o"], "host_sees")
    assert struct.unpack(f"<{len(data) // 4}i", data) == expected


def test_a_kernel_that_only_the_newer_image_has_is_registered():
    assert b"\0_Z10generationILi9EEvPi\0" in OBJECTS["varying_kernels.host.o"].read_bytes()


@pytest.mark.parametrize(
    ("name", "keeps_all"), [("arch_list", True), ("internal_names", False), ("layout", False)]
)
def test_one_gpus_module_keeps_all_images_only_if_its_own_code_reads_the_list(
    name, keeps_all, tmp_path
):
    images = comparison.device_view(OBJECTS[f"{name}.first_gpu.o"], tmp_path)
    assert (("elf", "sm_90a") in images) == keeps_all
    assert ("elf", "sm_80") in images
