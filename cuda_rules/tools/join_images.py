"""Packs compiled images into a fatbin, and that into an object for the host's linker."""

from __future__ import annotations

import re

from cuda_rules.tools import nvcc

_OBJECT = """\
.section .nv_fatbin, "a"
.balign 8
.globl {symbol}
.hidden {symbol}
{symbol}:
.incbin "images.fatbin"
.section .note.GNU-stack, "", %progbits
"""


def _with_our_file(word: str, files: dict[str, str]) -> str:
    match = re.fullmatch(r"(--image3=kind=(elf|ptx),sm=(\w+),file=).*", word)
    if not match:
        return word
    return match[1] + files[("sm_" if match[2] == "elf" else "compute_") + match[3]]


def main() -> None:
    parser = nvcc.parser()
    parser.add_argument(
        "--image", nargs=2, action="append", metavar=("NAME", "FILE"), required=True
    )
    parser.add_argument("--id", required=True, help="the source's id")
    parser.add_argument("--output", required=True)
    options = parser.parse_args()
    files = dict(options.image)

    with nvcc.working_beside(options.output, options) as compiler:
        steps = compiler.steps(*nvcc.gencodes(files), "--compile", compiler.write("images.cu", ""))
        fatbinary = nvcc.find(steps, "fatbinary")
        compiler.run(
            [
                _with_our_file(word, files)
                for word in fatbinary
                if not word.startswith("--embedded-fatbin")
            ]
        )
        source = compiler.write("images.s", _OBJECT.format(symbol=nvcc.fatbin_symbol(options.id)))
        compiler.run(
            [options.cc, "-c", "-w", source, f"-I{compiler.scratch}", "-o", options.output]
        )


if __name__ == "__main__":
    main()
