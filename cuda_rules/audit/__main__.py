"""Shows which GPUs a wheel or shared library serves, and what is wrong with it.

Exits with 0 if it is sound, with 1 if it has findings, and with 2 if it cannot be read.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import signal
import sys
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from cuda_rules import arch
from cuda_rules.audit import checks, coverage, library, platform_tag, report, wheel
from cuda_rules.audit.errors import UnreadableError
from cuda_rules.audit.symbols import Suppliers

_FILE = re.compile(r".*\.(whl|so(\.\d+)*)", re.IGNORECASE)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cuda-audit", description=__doc__, fromfile_prefix_chars="@"
    )

    def repeated(group: argparse._ActionsContainer, option: str, value: str, text: str) -> None:
        group.add_argument(option, action="append", default=[], metavar=value, help=text)

    parser.add_argument("files", nargs="*", metavar="FILE", help="a .whl or .so file")
    parser.add_argument(
        "--require", nargs="+", action="extend", default=[], metavar="GPU", help="such as 8.0 12.1"
    )
    repeated(parser, "--except", "GLOB", "libraries that --require leaves out")
    repeated(parser, "--library", "FILE", "a needed library, in which to look for symbols")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--max-bytes", type=int, default=2**31, help="of a wheel; 2 GiB by default")

    strict = parser.add_argument_group("the further checks that the Bazel rules make")
    strict.add_argument("--strict", action="store_true", help="make them")
    strict.add_argument("--no-pdl", action="store_true", help="no kernel is ever launched with PDL")
    repeated(strict, "--allow-library", "SONAME", "a library that users are expected to have")
    strict.add_argument(
        "--report-only",
        action="append",
        default=[],
        choices=checks.REPORTABLE,
        help="a check whose findings do not refuse the file",
    )

    build = parser.add_argument_group("for a build that knows what it made")
    build.add_argument("--cpu", choices=["x86_64", "aarch64"], help="by default a wheel's tag")
    repeated(build, "--gpu", "GPU", "a GPU that every source must serve")
    repeated(build, "--images", "IMAGES", "the images of one CUDA library, with commas")
    build.add_argument("--more-images", action="store_true", help="a source may hold further ones")
    repeated(build, "--require-module", "MODULE", "a module that the wheel must hold")
    build.add_argument("--report", type=Path, help="write the findings of --report-only here")
    build.add_argument("--quiet", action="store_true", help="print only refusals, with their fixes")
    build.add_argument("--copy-to", type=Path, help="copy the file here unless it is refused")
    return parser


def _located(name: str) -> Path:
    # `bazel run` starts programs in another folder than the user's.
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", ""), name)


def _audit(path: Path, args: argparse.Namespace) -> report.Result:
    expected = checks.Expected(
        cpu=args.cpu,
        images=[[arch.Image.parse(name) for name in names.split(",")] for names in args.images],
        more_images=args.more_images,
        gpus=[arch.Arch.parse(gpu).gpu for gpu in args.gpu],
        strict=args.strict,
        pdl=not args.no_pdl,
        libraries=args.allow_library,
    )
    required = {arch.Arch.parse(gpu).gpu for gpu in re.findall(r"[^\s,;]+", " ".join(args.require))}
    others = [library.read_exports(_located(name)) for name in args.library]
    if path.suffix.lower() == ".whl":
        result = wheel.audit(path, expected, others, args.require_module, args.max_bytes)
    else:
        found = library.read(path, path.name, inside=args.strict)
        if args.strict:
            expected = replace(expected, tag=platform_tag.find(f"manylinux_2_28_{found.cpu}"))
        wrong, unchecked = checks.check_links(found, expected, Suppliers([found], others))
        result = report.Result([found], checks.check(found, expected) + wrong, unchecked)

    gated = [
        each
        for each in result.libraries
        if not any(fnmatch(each.name, f"*{glob}*") for glob in getattr(args, "except"))
    ]
    for gpu in sorted(required):
        result.findings.extend(coverage.require(path.name, gated, gpu))
    return result


def _run(path: Path, args: argparse.Namespace) -> int:
    try:
        result = _audit(path, args)
    except (UnreadableError, OSError, arch.ArchError) as error:
        print(f"cuda-audit: {error}", file=sys.stderr)
        return 2

    if args.json:
        print(json.dumps(report.as_json(path.name, result), indent=2), flush=True)
    elif not args.quiet:
        print(f"{path.name}\n{report.as_table(result.libraries)}\n", flush=True)
    refusals = [each for each in result.findings if each.check not in args.report_only]
    shown = refusals if args.quiet else result.findings + result.unchecked
    for line in report.grouped(shown, checks.FIXES if args.quiet else {}):
        print(line, file=sys.stderr)
    if args.report:
        reported = (each for each in result.findings if each.check in args.report_only)
        args.report.write_text("".join(f"{each}\n" for each in reported))
    if args.copy_to and not refusals:
        shutil.copyfile(path, args.copy_to)
    return 1 if refusals else 0


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_intermixed_args(arguments)
    # --require takes all that follows it, files too.
    files = args.files + [each for each in args.require if _FILE.fullmatch(each)]
    args.require = [each for each in args.require if each not in files]
    if not files:
        parser.error("name a wheel or a shared library")
    return max([_run(_located(name), args) for name in files])


def command() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # A reader such as `head` may stop early.
    sys.exit(main())


if __name__ == "__main__":
    command()
