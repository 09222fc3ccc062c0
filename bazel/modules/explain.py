"""Says what an architecture list gives each kernel and each GPU, without compiling."""

from __future__ import annotations

import argparse

from bazel.modules import spec
from cuda_rules import arch


def explain(modules: list[spec.Module], listed: list[arch.Image], toolkit: arch.Toolkit) -> str:
    named = arch.listed_gpus(listed)
    gpus = sorted({target.gpu for target in arch.targets(toolkit)})
    lines = []
    for module in modules:
        if not any(module.serves(listed, toolkit, gpu) for gpu in named):
            lines += [f"{module.name}: left out, since it serves no listed GPU", ""]
            continue
        kernels = module.images(listed, toolkit)
        lines.append(f"{module.name}:")
        lines += [f"  {label}: {' '.join(map(str, images))}" for label, images in kernels.items()]
        served: dict[str, list[str]] = {}
        for gpu in gpus:
            loaded = [arch.best_image(images, gpu) for images in kernels.values()]
            by = " and ".join(sorted(set(map(str, loaded))))
            served.setdefault(f"served by {by}" if all(loaded) else "not served", []).append(
                str(gpu)
            )
        lines += [*(f"  {how}: {' '.join(names)}" for how, names in served.items()), ""]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bazel.modules.explain", description=__doc__)
    parser.add_argument("archs", nargs="+", help="such as 8.0 9.0a")
    parser.add_argument("--toolkit", default="13.0")
    args = parser.parse_args()
    try:
        toolkit = arch.Toolkit.parse(args.toolkit)
        print(
            explain(spec.read().modules, arch.parse_list(" ".join(args.archs), toolkit), toolkit),
            end="",
        )
    except arch.ArchError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
