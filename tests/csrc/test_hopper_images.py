"""What the assembler made of the Hopper kernels."""

import functools
import re

import pytest

from tests import tools

_FRAGMENT = re.compile(r"GMMA\S+ R\d+, R(\d+),")
_WAIT = re.compile(r"DEPBAR.LE gsb0, 0x(\d)")
_WRITE = re.compile(r"\*/\s+(?:@\S+ )?\S+ R(\d+),")


def overwritten_fragments(listing):
    """Returns the instructions that write a register which an unfinished wgmma has to read."""
    batches, found = [set()], []
    for line in listing.splitlines():
        if "GMMA" in line:
            if fragment := _FRAGMENT.search(line):
                batches[-1].update(range(int(fragment[1]), int(fragment[1]) + 4))
            if "gsb0" in line:
                batches.append(set())
        elif wait := _WAIT.search(line):
            batches = batches[-1 - int(wait[1]) :]
        elif (write := _WRITE.search(line)) and any(int(write[1]) in each for each in batches):
            found.append(line)
    return found


def test_the_search_finds_a_write_before_the_wait():
    multiply = "/*0*/ QGMMA.64x64x32.F32.E4M3.E4M3 R24, R8, gdesc[UR4], R24, gsb0 ;\n"
    write, wait = "/*1*/ PRMT R11, R2, R3, R4 ;\n", "/*2*/ WARPGROUP.DEPBAR.LE gsb0, 0x0 ;\n"
    assert overwritten_fragments(multiply + write + wait)
    assert not overwritten_fragments(multiply + wait + write)


@functools.cache
def kernels_of(module):
    (library,) = (path for path in tools.paths("MODULES") if path.stem == module)
    listings = tools.cuobjdump("--dump-sass", library).split("Function :")[1:]
    assert listings
    return {listing.split()[0]: listing for listing in listings}


# The assembler does this without a warning if a fragment is replaced on only one of two paths.
@pytest.mark.parametrize("module", ["gemm_sm90", "gemm_sm90_grouped"])
def test_no_fragment_is_overwritten_while_it_is_read(module):
    kernels = kernels_of(module)
    assert [name for name, listing in kernels.items() if overwritten_fragments(listing)] == []


def test_no_mainloop_reads_spilled_registers():
    # The repair of overflows, which alone has doubles, takes registers from its kernels.
    mainloops = {
        name: listing[listing.find("MMA.") : listing.rfind("MMA.")]
        for name, listing in kernels_of("gemm_sm90").items()
        if "DFMA" not in listing
    }
    assert any(mainloops.values())
    assert [name for name, mainloop in mainloops.items() if "LDL" in mainloop] == []
