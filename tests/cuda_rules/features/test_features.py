"""Device linking, generated files, select(), line information, CUB and cuBLAS."""

import re

from cuda_rules.audit import library
from tests import tools

BLAS, CUB, RELOCATABLE = tools.paths("MODULES")
CROSS_COMPILED = tools.path("CROSS_COMPILED")


def kernels(path):
    return library.read(path, path.name).kernels


def test_relocatable_code_is_linked_for_the_images_that_all_libraries_have():
    for path, images in ((RELOCATABLE, ["sm_80", "sm_90a"]), (CROSS_COMPILED, ["sm_80"])):
        assert [str(each.image) for each in kernels(path) if "call_kernel" in each.name] == images
        assert "Function : _Z6triplei" in tools.cuobjdump("--dump-sass", path)


def test_select_on_the_list_reaches_device_code():
    assert f", {0x4321};" in tools.cuobjdump("--dump-ptx", RELOCATABLE)
    assert f", {0x1234};" in tools.cuobjdump("--dump-ptx", CROSS_COMPILED)


def test_line_information_is_relative():
    files = re.findall(r"\.file\s+\d+ (.*)", tools.cuobjdump("--dump-ptx", RELOCATABLE))
    assert files
    assert all(re.fullmatch(r'"bazel-out/.*/generated\.cu"', file) for file in files), files


def test_host_registers_the_cub_kernels_of_every_image():
    by_image = {}
    for kernel in kernels(CUB):
        by_image.setdefault(kernel.image, set()).add(kernel.name)
    first, *others = by_image.values()
    assert others == [first, first]
    assert any("Reduce" in name for name in first)
    content = CUB.read_bytes()
    assert all(name.encode() + b"\0" in content for name in first)


def test_cublas_is_linked_by_its_soname():
    module = library.read(BLAS, BLAS.name)
    assert "libcublas.so.13" in module.needed
    assert "cublasSdot_v2" in module.undefined
