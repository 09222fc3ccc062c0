"""Assembles PTX if the image is a cubin, and compresses the image into a fatbin of its own."""

from __future__ import annotations

import shutil

from cuda_rules.tools import nvcc

_FATBIN_OUTPUTS = ("--create=", "--embedded-fatbin=")


def main() -> None:
    parser = nvcc.parser()
    parser.add_argument("--image", required=True, help="such as sm_90a")
    parser.add_argument("--ptx", required=True)
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.output, options) as compiler:
        source = compiler.write("image.cu", "")
        steps = compiler.steps(*nvcc.gencodes([options.image]), "--compile", source)
        shutil.copyfile(options.ptx, nvcc.value(nvcc.find(steps, "cicc"), "-o"))
        for step in steps:
            if nvcc.program(step) == "ptxas":  # nvcc checks only some of the PTX that it embeds.
                compiler.run(step)
        pack = [w for w in nvcc.find(steps, "fatbinary") if not w.startswith(_FATBIN_OUTPUTS)]
        compiler.run([*pack, f"--create={options.output}"])


if __name__ == "__main__":
    main()
