"""Audits a shared library or a wheel. Exits 1 if it is refused and 2 if it cannot be read."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from cuda_rules import arch
from cuda_rules.audit import checks, library, report, wheel
from cuda_rules.audit.errors import Finding, UnreadableError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="audit", description=__doc__, fromfile_prefix_chars="@")
    parser.add_argument("file", type=Path, help="a .so or .whl file")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--copy-to", type=Path, help="print only refusals; if none, copy the file here"
    )
    parser.add_argument(
        "--report-only",
        action="append",
        default=[],
        choices=checks.REPORTABLE,
        help="a check whose findings do not refuse the file",
    )
    parser.add_argument("--report", type=Path, help="write those findings here")
    claims = parser.add_argument_group("claims to check")
    claims.add_argument("--cpu", choices=["x86_64", "aarch64"], help="by default a wheel's tag")
    claims.add_argument(
        "--gpu", action="append", default=[], help="a GPU that every library must serve"
    )
    claims.add_argument(
        "--images", action="append", default=[], help="the images of one CUDA library, with commas"
    )
    claims.add_argument("--no-pdl", action="store_true", help="no kernel is ever launched with PDL")
    claims.add_argument("--allow-library", action="append", default=[], metavar="SONAME")
    claims.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module that the wheel must hold",
    )
    claims.add_argument(
        "--max-bytes", type=int, default=2**31, help="the wheel's budget; 2 GiB by default"
    )
    return parser


def _audit(path: Path, args: argparse.Namespace) -> tuple[list[library.Library], list[Finding]]:
    expected = checks.Expected(
        cpu=args.cpu,
        images=[[arch.Image.parse(name) for name in names.split(",")] for names in args.images],
        gpus=[arch.Arch.parse(gpu).gpu for gpu in args.gpu],
        pdl=not args.no_pdl,
        libraries=args.allow_library,
    )
    if path.suffix.lower() == ".whl":
        return wheel.audit(path, expected, args.require, args.max_bytes)
    found = library.read(path, path.name)
    return [found], checks.check(found, expected)


def main(arguments: list[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    # `bazel run` starts programs in another folder than the user's.
    path = Path(os.environ.get("BUILD_WORKING_DIRECTORY", ""), args.file)
    try:
        libraries, findings = _audit(path, args)
    except (UnreadableError, OSError, arch.ArchError) as error:
        print(f"audit: {error}", file=sys.stderr)
        return 2

    if args.json:
        print(json.dumps(report.as_json(libraries, findings), indent=2))
    elif not args.copy_to:
        print(report.as_table(libraries))
    refusals = [each for each in findings if each.check not in args.report_only]
    for finding in refusals if args.copy_to else findings:
        print(finding, file=sys.stderr)
    if args.report:
        args.report.write_text("".join(f"{each}\n" for each in findings if each not in refusals))
    if args.copy_to and not refusals:
        shutil.copyfile(path, args.copy_to)
    return 1 if refusals else 0


if __name__ == "__main__":
    sys.exit(main())
