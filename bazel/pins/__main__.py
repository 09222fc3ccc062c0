"""Updates the locks from bundles.toml, or installs one bundle."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from bazel.pins import bundles, conda, debian, install, pypi, store


def _lock(bundle: dict[str, Any]) -> dict[str, Any]:
    lock = dict(bundle)
    solve, cpu = lock.pop("solve", True), bundle.get("cpu", "x86_64")
    if "conda" in bundle and bundle.get("locked", True):
        install.load_rattler()
        lock["conda"] = conda.resolve(bundle["conda"], cpu, solve=solve)
    if "pypi" in bundle:
        pins = pypi.resolve(install.pip(), bundle["pypi"], cpu, solve=solve)
        from_conda = {_project(pin) for pin in lock.get("conda", [])}
        lock["pypi"] = [pin for pin in pins if _project(pin) not in from_conda]
    if "debian" in bundle:
        lock["debian"] = debian.resolve(bundle["debian"], bundle.get("suite"))
    return lock


def _project(pin: str) -> str:
    return pin.split()[0].lower().replace("_", "-")


def _update(names: list[str]) -> None:
    wanted = bundles.read()
    if unknown := sorted(set(names) - set(wanted)):
        raise store.FetchError(f"bundles.toml has no {', '.join(unknown)}")
    for name in names or wanted:
        store.say(f"resolving {name}")
        text = json.dumps(_lock(wanted[name]), indent=2, sort_keys=True) + "\n"
        (install.LOCKS / f"{name}.json").write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bazel.pins", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    update = commands.add_parser("update", help="lock the newest versions that bundles.toml allows")
    update.add_argument("names", nargs="*", metavar="NAME", help="all bundles by default")
    single = commands.add_parser("install", help="install a bundle and print its folder")
    single.add_argument("name")
    args = parser.parse_args()
    try:
        if args.command == "update":
            _update(args.names)
        else:
            print(install.ensure(args.name))
    except (store.FetchError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
