"""Joins fatbins of one image each into one, inside an object for the host's linker."""

from __future__ import annotations

from cuda_rules.tools import nvcc

# A fatbin is a header of 16 bytes, whose second half counts the bytes of the self-contained
# entries that follow it.
_OBJECT = """\
.section .nv_fatbin, "a"
.balign 8
.globl {symbol}
.hidden {symbol}
{symbol}:
.incbin "{first}", 0, 8
.quad 2f - 1f
1:
{entries}
2:
.section .note.GNU-stack, "", %progbits
"""


def main() -> None:
    parser = nvcc.parser()
    parser.add_argument("fatbins", nargs="+")
    parser.add_argument("--id", required=True, help="the source's id")
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    paths = [path.replace('"', r"\"") for path in options.fatbins]
    entries = "\n".join(f'.incbin "{path}", 16' for path in paths)
    text = _OBJECT.format(symbol=nvcc.fatbin_symbol(options.id), first=paths[0], entries=entries)
    with nvcc.working_beside(options.output, options) as compiler:
        compiler.run(
            [options.cc, "-c", "-w", compiler.write("images.s", text), "-o", options.output]
        )


if __name__ == "__main__":
    main()
