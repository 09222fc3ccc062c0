import pytest
from elftools.elf.elffile import ELFFile

from tests import tools


@pytest.mark.parametrize("variable", ["AARCH64", "X86_64"])
def test_a_module_needs_the_driver_and_holds_no_path_to_its_stub(variable):
    with tools.path(variable).open("rb") as file:
        elf = ELFFile(file)
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        undefined = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
    assert "libcuda.so.1" in [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"]
    assert not {"DT_RPATH", "DT_RUNPATH"} & {tag["d_tag"] for tag in tags}
    assert {"cuInit", "cuMemAlloc_v2", "cuStreamSynchronize_ptsz"} <= undefined
