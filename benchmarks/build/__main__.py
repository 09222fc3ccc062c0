"""Times this build against ninja running one nvcc for each source and wheel."""

from __future__ import annotations

import argparse
import json
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.modules.spec import ROOT
from benchmarks.build import meter
from benchmarks.build.builder import Builder, Job
from benchmarks.build.with_bazel import Bazel
from benchmarks.build.with_ninja import Ninja

# A scenario starts from a fresh clone. A step is a name, a job, and whether it starts another
# clone that keeps the cache.
_Step = tuple[str, Job, bool]


def _scenarios(rows: dict[str, str]) -> dict[str, list[_Step]]:
    return {
        "providers": [
            ("providers for both CPUs, cold", Job(rows, split=True), False),
            ("the same in a fresh clone, cache warm", Job(rows, split=True), True),
        ],
        "wheels": [
            ("the aarch64 wheel, cold", Job({"aarch64": rows["aarch64"]}), False),
            ("then the x86_64 wheel", Job({"x86_64": rows["x86_64"]}), False),
            ("then no change", Job({"x86_64": rows["x86_64"]}), False),
        ],
        "add": [
            ("the x86_64 wheel, cold", Job({"x86_64": rows["x86_64"]}), False),
            ("then with 12.1a added", Job({"x86_64": rows["x86_64"] + " 12.1a"}), False),
        ],
        "single": [("one wheel for 9.0a, cold", Job({"x86_64": "9.0a"}), False)],
    }


def _prepare(scratch: Path, modules: list[str]) -> tuple[Bazel, dict[str, str]]:
    """Copies the checkout with only some modules, and returns each CPU's list."""
    sources = scratch / "sources"
    shutil.copytree(ROOT, sources, ignore=shutil.ignore_patterns("bazel-*", ".*", "user.bazelrc"))
    shutil.copy(ROOT / ".bazelrc", sources)
    bazel = Bazel(sources, scratch / "bazel")
    if modules:
        build_file = sources / "csrc/BUILD.bazel"
        text = build_file.read_text().replace("collect_modules", "module_set")
        build_file.write_text(
            text.replace(
                "module_set()", f'module_set(name = "modules", deps = {json.dumps(modules)})'
            )
        )
        bazel.bazelw("run", "//:update_modules")
    bazel.bazelw("build", "//bazel:matrix")
    matrix = json.loads((sources / "bazel-bin/bazel/matrix.json").read_text())
    bazel.close()
    return bazel, {row["cpu"]: row["archs"] for row in matrix if row["cuda"] == "cu130"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.build", description=__doc__)
    parser.add_argument("--modules", nargs="+", default=[], metavar="LABEL", help="all by default")
    parser.add_argument("--scenarios", nargs="+", choices=["providers", "wheels", "add", "single"])
    args = parser.parse_args()

    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        bazel, rows = _prepare(scratch, args.modules)
        builders: dict[str, Builder] = {
            "bazel": bazel,
            "ninja": Ninja(scratch / "sources", scratch / "ninja", sccache=False),
            "ninja + sccache": Ninja(scratch / "sources", scratch / "sccache", sccache=True),
        }
        print("| case | builder | wall s | CPU s | peak MiB | wheels MiB | wall / bazel's |")
        print("|---|---|---|---|---|---|---|", flush=True)
        scenarios = _scenarios(rows)
        for steps in (scenarios[name] for name in args.scenarios or scenarios):
            ours: dict[str, float] = {}
            for name, builder in builders.items():
                try:
                    builder.reset(keep_cache=False)
                    idle_mib = meter.anonymous_mib()
                    for case, job, new_clone in steps:
                        if new_clone and name == "ninja":
                            continue  # Without a cache, that is the cold build again.
                        if new_clone:
                            builder.reset(keep_cache=True)
                        cost = meter.measure(partial(builder.build, job), idle_mib)
                        ratio = cost.wall_s / ours.setdefault(case, cost.wall_s)
                        print(
                            "| {} | {} | {:.1f} | {:.0f} | {:.0f} | {:.2f} | {:.2f} |".format(
                                case, name, *cost, ratio
                            ),
                            flush=True,
                        )
                finally:
                    builder.close()


if __name__ == "__main__":
    main()
