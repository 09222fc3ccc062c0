"""Compiles the host side of one source into an object that holds no device code."""

from __future__ import annotations

import shutil

from cuda_rules.tools import front_end, nvcc

# The stub includes this where nvcc would put the fatbin's bytes. The runtime registers the
# descriptor, by this name; tools look for it in this section.
_DESCRIPTOR = """\
#include "fatbinary_section.h"
extern "C" __attribute__((visibility("hidden"))) const unsigned long long {symbol}[];
__attribute__((aligned(8), section(FATBIN_CONTROL_SECTION_NAME)))
static const __fatBinC_Wrapper_t __fatDeviceText = {{FATBINC_MAGIC, FATBINC_VERSION, {symbol}, 0}};
"""


def main() -> None:
    parser = front_end.parser()
    parser.add_argument("--stub", required=True)
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.output, options) as compiler:
        steps = front_end.plan(compiler)
        cudafe, assemble = nvcc.find(steps, "cudafe++"), steps[-1]
        front_end.run(compiler, steps, cudafe)

        shutil.copyfile(options.stub, compiler.scratch / nvcc.value(cudafe, "--stub_file_name"))
        included = nvcc.value(nvcc.find(steps, "cicc"), "--include_file_name")
        compiler.write(included, _DESCRIPTOR.format(symbol=nvcc.fatbin_symbol(options.id)))
        nvcc.replace(assemble, "-o", options.output)
        compiler.run([*assemble, f"-frandom-seed={options.id}"])


if __name__ == "__main__":
    main()
