"""The main wheel, read with cuobjdump and run under an emulator."""

import json
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from tests import tools

MODULES = sorted(json.loads(tools.path("MODULES_JSON").read_text())["modules"])


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(tools.path("WHEEL")) as wheel:
        wheel.extractall(folder)
    return {path.stem: path for path in folder.rglob("*.so")}


def test_name():
    assert tools.path("WHEEL").name.endswith("+cu130-cp39-abi3-manylinux_2_28_aarch64.whl")


def test_holds_every_module(libraries):
    assert sorted(libraries) == MODULES


def test_portable_modules_hold_the_rows_images(libraries):
    # cuobjdump lists the 12.0f image as sm_120.
    cubins = ["sm_80", "sm_89", "sm_90a", "sm_100a", "sm_103a", "sm_110a", "sm_120", "sm_121a"]
    from_ampere = {*cubins, "compute_89"}
    assert tools.images_by_cuobjdump(libraries["gemm_portable"]) == from_ampere
    assert tools.images_by_cuobjdump(libraries["fp4_quantization"]) == {"sm_75", *from_ampere}


@pytest.mark.parametrize("module", MODULES)
def test_module_is_aarch64_and_loads(libraries, module):
    with libraries[module].open("rb") as file:
        elf = ELFFile(file)
        assert elf["e_machine"] == "EM_AARCH64"
        names = [symbol.name for symbol in elf.get_section_by_name(".dynsym").iter_symbols()]
    function = next(
        name for name in names if name.startswith("__tvm_ffi_") and "metadata" not in name
    )

    needed = tools.paths("SYSTEM_LIBRARIES") + tools.paths("LIBRARIES")
    linker = next(path for path in needed if path.name == "ld-linux-aarch64.so.1")
    folders = ":".join(sorted({str(path.parent) for path in needed}))
    command = [linker, "--library-path", folders, tools.path("LOADER"), libraries[module], function]
    assert tools.run(tools.path("QEMU"), *command) == "status -1\n"
