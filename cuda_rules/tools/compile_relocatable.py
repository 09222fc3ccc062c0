"""Compiles one source into an object with relocatable device code for several architectures."""

from __future__ import annotations

from cuda_rules.tools import front_end, nvcc


def main() -> None:
    parser = front_end.parser()
    parser.add_argument(
        "--image-define", nargs=2, action="append", default=[], metavar=("ARCH", "MACRO")
    )
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.output, options) as compiler:
        steps = front_end.plan(
            compiler, "--relocatable-device-code=true", f"--output-file={options.output}"
        )
        for step in steps:
            if nvcc.program(step) in front_end.FRONT_ENDS:
                flags = [
                    f"-D{macro}"
                    for arch, macro in options.image_define
                    if f"compute_{arch}" in step
                ]
                front_end.run(compiler, steps, step, *flags)
            elif "-E" not in step:
                compiler.run(step)


if __name__ == "__main__":
    main()
