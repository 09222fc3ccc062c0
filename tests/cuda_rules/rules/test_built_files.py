"""Reads what the split compile made, for every row of the matrix, with cuobjdump."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests import tools

ROWS = {row["name"]: row for row in json.loads(tools.path("MATRIX").read_text())}


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    found = {}
    for path in tools.paths("WHEELS"):
        with zipfile.ZipFile(path) as wheel:
            (member,) = (name for name in wheel.namelist() if name.endswith("/probe.so"))
            found[path.parent.name] = Path(wheel.extract(member, tmp_path_factory.mktemp("row")))
    return found


def section(library, name):
    with library.open("rb") as file:
        return ELFFile(file).get_section_by_name(name).data()


def device_symbols(library):
    """Returns the kernels and variables of each cubin, joined over the sources."""
    symbols = {}
    for block in tools.cuobjdump("--dump-elf-symbols", library).split("Fatbin ")[1:]:
        if block.startswith("elf"):
            names = re.findall(
                r"^STT_(?:FUNC|OBJECT)\s.*\s(\w*(?:_kernel|_variable|_table)\w*)$",
                block,
                re.MULTILINE,
            )
            symbols.setdefault(re.search(r"arch = (\w+)", block)[1], set()).update(names)
    return symbols


@pytest.mark.parametrize("row", ROWS)
def test_images_are_the_rows(probes, row):
    cubins = {"sm_" + entry.replace(".", "") for entry in ROWS[row]["archs"].split()}
    assert tools.images_by_cuobjdump(probes[row]) == {
        *(name.rstrip("f") for name in cubins),
        "compute_89",
    }


@pytest.mark.parametrize("row", ROWS)
def test_host_registers_the_names_that_every_image_has(probes, row):
    registered = section(probes[row], ".rodata")
    by_image = device_symbols(probes[row])
    assert len(by_image) == len(ROWS[row]["providers"])
    for image, names in by_image.items():
        assert len(names) == 6, (image, names)
        assert not [name for name in names if name.encode() + b"\0" not in registered], image


def test_both_cpus_hold_the_same_device_code(probes):
    # The two rows of this toolkit have the same list.
    assert section(probes["x86_64_cu128"], ".nv_fatbin") == section(
        probes["aarch64_cu128"], ".nv_fatbin"
    )


def test_a_list_of_one_plain_architecture_brings_its_ptx():
    assert tools.images_by_cuobjdump(tools.path("SAXPY_FOR_80")) == {"sm_80", "compute_80"}
