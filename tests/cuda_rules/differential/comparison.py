"""Reads what an object holds for the host and for the GPU, in forms that can be compared."""

import re

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from tests import tools

FATBINS = (".nv_fatbin", "__nv_relfatbin")

# Internal names hold an id of the source: nvcc's, which hashes its absolute path, or the rules'.
_INTERNAL = re.compile(r"(\d\d)(?=_GLOBAL__N_|_INTERNAL_)|__nv_static_(\d+)_")

# It spells out the working folder.
_DWARF = re.compile(r"\.section\s+\.debug_info\s*\{.*?\}", re.DOTALL)


def without_ids(text):
    """Replaces each mangled part that names the source; such a part starts with its length."""
    pieces, end = [], 0
    for match in _INTERNAL.finditer(text):
        if match.start() >= end:
            pieces += [text[end : match.start()], "<id>"]
            end = match.end() + int(match[1] or match[2])
    return re.sub(
        r"(__cudaRegisterLinkedBinary|__fatbinwrap|__module_id_str)\w*|\d+(?=__device_stub)",
        r"\1",
        "".join([*pieces, text[end:]]),
    )


def symbol_data(path, name):
    with path.open("rb") as file:
        elf = ELFFile(file)
        (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name(name)
        data = elf.get_section(symbol["st_shndx"]).data()
        return data[symbol["st_value"] :][: symbol["st_size"]]


def host_view(path):
    """Returns the code and data of each section, and the symbols that each refers to."""
    view = {}
    with path.open("rb") as file:
        elf = ELFFile(file)
        symbols = [each.name for each in elf.get_section_by_name(".symtab").iter_symbols()]
        for section in elf.iter_sections():
            name = without_ids(section.name)
            if name.removeprefix(".rela") in (*FATBINS, ".nvFatBinSegment", "__nv_module_id"):
                continue
            if section["sh_type"] == "SHT_RELA" and not name.startswith(".rela.debug"):
                found = [symbols[each["r_info_sym"]] for each in section.iter_relocations()]
                view[name] = [without_ids(each) for each in found]
            elif section["sh_flags"] & SH_FLAGS.SHF_STRINGS and name.startswith(".rodata"):
                view[name] = re.sub("\0+", " ", without_ids(section.data().decode("latin-1")))
            elif section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
                view[name] = section.data()
    return view


def device_view(path, folder):
    """Returns the machine code or PTX of each image, by its kind and architecture."""
    with path.open("rb") as file:
        sections = filter(None, map(ELFFile(file).get_section_by_name, FATBINS))
        (fatbin := folder / f"{path.name}.fatbin").write_bytes(next(sections).data())
    dump = tools.cuobjdump("--dump-sass", "--dump-ptx", "--dump-resource-usage", fatbin)
    # The rules give files by relative paths, without their times and sizes.
    dump = re.sub(r'(\.file\s+\d+ ").*?([^/"]*").*', r"\1\2", without_ids(dump))
    return {
        (block[:3], re.search(r"arch = (\w+)", block)[1]): [
            " ".join(line.split()) for line in _DWARF.sub("", block).strip().splitlines()
        ]
        for block in dump.split("Fatbin ")[1:]
    }
