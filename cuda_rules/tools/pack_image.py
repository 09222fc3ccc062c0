"""Compresses one image into a fatbin of its own, once for all wheels, since that is slow."""

from __future__ import annotations

import re

from cuda_rules.tools import nvcc


def main() -> None:
    parser = nvcc.parser()
    parser.add_argument("--image", required=True, help="such as sm_90a")
    parser.add_argument("--code", required=True, help="the cubin or the PTX")
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    with nvcc.working_beside(options.output, options) as compiler:
        source = compiler.write("image.cu", "")
        steps = compiler.steps(*nvcc.gencodes([options.image]), "--compile", source)
        ours = {"--create=": options.output, "--image3=.*,file=": options.code}
        command = []
        for word in nvcc.find(steps, "fatbinary"):
            for option, path in ours.items():
                if match := re.match(option, word):
                    word = match[0] + path
            if not word.startswith("--embedded-fatbin"):
                command.append(word)
        compiler.run(command)


if __name__ == "__main__":
    main()
