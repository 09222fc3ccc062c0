"""Compiles one source into an object with relocatable device code, running all of nvcc's steps."""

from __future__ import annotations

import sys

from cuda_rules.tools import nvcc, steps


def main() -> None:
    parser = nvcc.source_parser()
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    with steps.folder_beside(options.output) as folder:
        compilers = steps.Compilers(options, folder)
        compilers.file(nvcc.MODULE_ID).write_text(nvcc.module_id(options))
        for step in nvcc.plan(
            compilers, options, options.cc_flag, "--relocatable-device-code=true"
        ):
            sys.stderr.buffer.write(compilers.run(step))
            if step[0] == "cicc":
                ptx = folder / steps.value(step, "-o")
                ptx.write_bytes(steps.with_relative_files(ptx.read_bytes(), folder))
        compilers.file(f"{nvcc.STEM}.o").replace(options.output)


if __name__ == "__main__":
    main()
