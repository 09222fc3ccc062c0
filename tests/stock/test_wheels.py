"""The wheels that Bazel builds from the made-up package."""

import json
import re
import sys
import zipfile

import pytest

from cuda_rules.arch import Image
from cuda_rules.audit import kernels
from stock import compare
from tests import tools

X86_64, AARCH64 = (
    {path.name: path for path in tools.paths(each)} for each in ("X86_64", "AARCH64")
)
SHIM = "flashinfer_jit_cache-1.2.post3+cu130-py3-none-any.whl"


def wheel(id, cpu="x86_64"):
    name = f"flashinfer_jit_cache_{id}-1.2.post3+cu130-cp39-abi3-manylinux_2_28_{cpu}.whl"
    return (X86_64 if cpu == "x86_64" else AARCH64)[name]


def manifest(id):
    with zipfile.ZipFile(wheel(id)) as file:
        return json.loads(file.read(f"flashinfer_jit_cache/providers/{id}/manifest.json"))


def test_a_row_gets_the_shim_its_providers_and_the_reports():
    assert sorted(AARCH64) == [
        SHIM,
        wheel("sm90a", "aarch64").name,
        "modules.tsv",
        "skipped.tsv",
        "sm90a.findings.txt",
    ]
    assert "linked\t9.0a\n" in AARCH64["modules.tsv"].read_text()
    assert "with_torch\t8.0 9.0a\tit works with one version" in AARCH64["skipped.tsv"].read_text()


@pytest.mark.parametrize(
    ("id", "own"), [("sm80", []), ("sm90a", ["embedding", "linked", "long_" * 40])]
)
def test_a_provider_holds_its_modules_with_one_image(id, own):
    libraries = manifest(id)["libraries"]
    assert list(libraries) == sorted(["faulty", "host_only", *own, "tile_16", "tile_best"])
    held = {tuple(images) for each in libraries.values() for images in each["kernels"].values()}
    assert held == {(id.replace("sm", "sm_"),)}
    assert libraries["host_only"]["allowed_libraries"] == ["libcuda.so.1", "libcublas.so.13"]


def test_faults_of_the_sources_are_reported():
    def findings(id):
        text = X86_64[f"{id}.findings.txt"].read_text()
        return re.findall(r"(\w+)\.so: \[(.*)\] .* (?:from|defines) (.*)", text)

    undefined = ("faulty", "undefined-symbol", "_Z13never_writtenv")
    assert findings("sm90a") == [undefined]
    assert findings("sm80") == [("faulty", "empty-kernel", "_Z19empty_before_hopperPi"), undefined]


LOAD = """
import ctypes, os, sys
for path in sys.argv[1:]:
    ctypes.CDLL(path)
dlopen = ctypes.CDLL("libdl.so.2").dlopen
dlopen.restype = ctypes.c_void_p

def load(provider, name):  # Lazily, as tvm-ffi does and ctypes does not.
    path = provider.jit_cache_dir / name / f"{name}.so"
    return ctypes.CDLL(path, handle=dlopen(bytes(path), os.RTLD_LAZY))

import flashinfer_jit_cache
for each in flashinfer_jit_cache.get_jit_cache_providers():
    greeting = load(each, "faulty").greeting
    greeting.restype = ctypes.c_char_p
    print(each.provider_id, each.version, load(each, "tile_best").tile_size(), greeting().decode())
"""


def test_the_shim_finds_modules_that_load(tmp_path):
    for path in (X86_64[SHIM], wheel("sm80"), wheel("sm90a")):
        with zipfile.ZipFile(path) as file:
            file.extractall(tmp_path)
    needed = map(tools.path, ("CUDART", "LIBCUDA", "TVM_FFI"))
    printed = tools.run(sys.executable, "-c", LOAD, *needed, env={"PYTHONPATH": str(tmp_path)})
    assert printed.splitlines() == [
        "sm80 1.2.post3+cu130 16 costs $5",
        "sm90a 1.2.post3+cu130 32 costs $5",
    ]


READ_CUBIN = """
import ctypes, sys
*_, module = map(ctypes.CDLL, sys.argv[1:])
module.cubin.restype = ctypes.c_void_p
print(ctypes.string_at(module.cubin(0), module.cubin(1) - module.cubin(0)).hex())
"""


def test_a_module_embeds_the_cubin_that_its_python_code_would_compile(tmp_path):
    with zipfile.ZipFile(wheel("sm90a")) as file:
        path = file.extract(next(n for n in file.namelist() if "embedding.so" in n), tmp_path)
    needed = map(tools.path, ("CUDART", "LIBCUDA", "TVM_FFI"))
    cubin = bytes.fromhex(tools.run(sys.executable, "-c", READ_CUBIN, *needed, path))
    assert b"-arch sm_90a" in cubin
    assert [each.name for each in kernels.read(Image.parse("sm_90a"), cubin)] == ["fill"]


def test_compare_tells_equal_machine_code_from_other(capsys):
    assert compare.main([str(wheel("sm90a")), str(wheel("sm90a", "aarch64"))]) == 0
    assert "faulty: the same 2 kernels" in capsys.readouterr().out
    assert compare.main([str(wheel("sm90a")), str(wheel("sm80"))]) == 1
    report = capsys.readouterr().out
    assert "tile_16: 1 of 1 kernels" in report
    assert "linked: not in" in report
