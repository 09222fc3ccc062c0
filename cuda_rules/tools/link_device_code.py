"""Links relocatable device code, into an object that registers it with the runtime."""

from __future__ import annotations

from cuda_rules.tools import nvcc


def main() -> None:
    parser = nvcc.parser()
    parser.add_argument("objects", nargs="+")
    parser.add_argument("--arch", action="append", required=True)
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.output, options) as compiler:
        gencodes = nvcc.gencodes(f"sm_{arch}" for arch in options.arch)
        link = ["--device-link", "--cudadevrt=none", f"--output-file={options.output}"]
        for step in compiler.steps(*gencodes, *link, *options.objects):
            compiler.run(step)


if __name__ == "__main__":
    main()
