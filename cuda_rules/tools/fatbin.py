"""How a host object finds its images, which are built apart from it."""

from __future__ import annotations

from collections.abc import Sequence

# The stub includes this where nvcc would put the fatbin's bytes. The runtime registers the
# descriptor, by this name; tools look for it in this section.
_DESCRIPTOR = """\
#include "fatbinary_section.h"
extern "C" __attribute__((visibility("hidden"))) const unsigned long long {symbol}[];
__attribute__((aligned(8), section(FATBIN_CONTROL_SECTION_NAME)))
static const __fatBinC_Wrapper_t __fatDeviceText = {{FATBINC_MAGIC, FATBINC_VERSION, {symbol}, 0}};
"""

_OBJECT = """\
.section .nv_fatbin, "a"
.balign 8
.globl {symbol}
.hidden {symbol}
{symbol}:
.incbin "{path}"
.section .note.GNU-stack, "", %progbits
"""


def descriptor(unit_id: str) -> str:
    return _DESCRIPTOR.format(symbol=f"__cuda_fatbin_{unit_id}")


def assembly(unit_id: str, path: str) -> str:
    """The source of an object that holds the fatbin at `path`."""
    return _OBJECT.format(symbol=f"__cuda_fatbin_{unit_id}", path=path)


def join(fatbins: Sequence[bytes]) -> bytes:
    """A fatbin is a header of 16 bytes, whose second half counts the bytes of its entries."""
    entries = b"".join(fatbin[16:] for fatbin in fatbins)
    return fatbins[0][:8] + len(entries).to_bytes(8, "little") + entries
