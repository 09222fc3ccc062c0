"""Compiles one source for one architecture: PTX, a cubin and the host's registration stub."""

from __future__ import annotations

import os

from cuda_rules.tools import front_end, nvcc


def main() -> None:
    parser = front_end.parser()
    parser.add_argument("--cubin", required=True)
    parser.add_argument("--ptx", required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.cubin, options) as compiler:
        steps = front_end.plan(compiler)
        cicc, ptxas = nvcc.find(steps, "cicc"), nvcc.find(steps, "ptxas")
        front_end.preprocess(compiler, steps, cicc)
        compiler.run(cicc)
        compiler.run(ptxas)
        os.replace(nvcc.value(cicc, "--stub_file_name"), options.stub)
        os.replace(nvcc.value(cicc, "-o"), options.ptx)
        os.replace(nvcc.value(ptxas, "-o"), options.cubin)


if __name__ == "__main__":
    main()
