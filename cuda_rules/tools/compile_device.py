"""Compiles one source for one architecture: PTX, a cubin and the host's registration stub."""

from __future__ import annotations

from pathlib import Path

from cuda_rules.tools import front_end, nvcc


def main() -> None:
    parser = front_end.parser()
    for output in ("--cubin", "--ptx", "--stub"):
        parser.add_argument(output, required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.cubin, options) as compiler:
        steps = front_end.plan(compiler)
        cicc, ptxas = nvcc.find(steps, "cicc"), nvcc.find(steps, "ptxas")
        front_end.run(compiler, steps, cicc)
        compiler.run(ptxas)
        Path(nvcc.value(cicc, "--stub_file_name")).replace(options.stub)
        Path(nvcc.value(cicc, "-o")).replace(options.ptx)
        Path(nvcc.value(ptxas, "-o")).replace(options.cubin)


if __name__ == "__main__":
    main()
