"""Compiles one source for one architecture: PTX and the host's registration stub."""

from __future__ import annotations

from pathlib import Path

from cuda_rules.tools import front_end, nvcc


def main() -> None:
    parser = front_end.parser()
    parser.add_argument("--ptx", required=True)
    parser.add_argument("--stub", required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.ptx, options) as compiler:
        steps = front_end.plan(compiler)
        cicc = nvcc.find(steps, "cicc")
        front_end.run(compiler, steps, cicc)
        Path(nvcc.value(cicc, "--stub_file_name")).replace(options.stub)
        Path(nvcc.value(cicc, "-o")).replace(options.ptx)


if __name__ == "__main__":
    main()
