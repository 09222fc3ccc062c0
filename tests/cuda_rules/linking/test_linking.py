"""CUDA libraries in each kind of C++ target."""

import pytest

from cuda_rules.audit import library
from tests import tools

LINKED = {path.name: path for path in tools.paths("LINKED")}


@pytest.mark.parametrize(
    "name", ["no_top", "libtop_binary.so", "libtop_shared.so", "top_module.so"]
)
def test_a_diamond_has_one_device_link(name):
    symbols = tools.cuobjdump("--dump-elf-symbols", LINKED[name])
    assert symbols.count("Fatbin elf code") == 1
    for symbol in ("shared_counter", "_ZN4left13branch_kernelEPi", "_ZN5right13branch_kernelEPi"):
        assert symbols.split().count(symbol) == 1, symbols


@pytest.mark.parametrize("kind", ["lib{}_binary.so", "lib{}_shared.so", "{}_module.so"])
def test_cudart_chooses_the_runtime(kind):
    shared, static = (library.read(LINKED[kind.format(each)], kind) for each in ("whole", "static"))
    assert "libcudart.so.13" in shared.needed
    assert "libcudart.so.13" not in static.needed
    assert "__cudaRegisterFunction" not in static.undefined
