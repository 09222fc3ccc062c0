"""Compiles a source with NVRTC, into assembly that holds the cubin under tvm-ffi's names for it."""

from __future__ import annotations

import argparse
import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path

_ASSEMBLY = """\
.section .rodata
.balign 64
.globl {name}, {name}_end
.hidden {name}, {name}_end
{name}:
{content}
{name}_end:
.section .note.GNU-stack, "", %progbits
"""


def _result(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw


def _compile(nvrtc: ctypes.CDLL, source: Path, options: Sequence[str]) -> bytes:
    program = ctypes.c_void_p()
    name = source.name.encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), name, 0, None, None)
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), words)
    if status or not (cubin := _result(nvrtc, program, "CUBIN")):
        log = _result(nvrtc, program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        sys.exit(log or f"NVRTC made no cubin of {source}")
    return cubin


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", action="append", required=True, help="NVRTC comes last")
    parser.add_argument("--option", action="append", default=[])
    parser.add_argument("--name", required=True, help="as given to TVM_FFI_EMBED_CUBIN")
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()

    libraries = [ctypes.CDLL(path) for path in args.library]
    cubin = _compile(libraries[-1], args.source, args.option)
    rows = (cubin[start : start + 64] for start in range(0, len(cubin), 64))
    content = "\n".join(".byte " + ",".join(map(str, row)) for row in rows)
    args.output.write_text(_ASSEMBLY.format(name=f"__tvm_ffi__cubin_{args.name}", content=content))


if __name__ == "__main__":
    main()
