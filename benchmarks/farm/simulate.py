"""Gives a build's critical path, and simulates it on more cores, from Bazel's execution log."""

from __future__ import annotations

import argparse
import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.farm import log


@dataclass(frozen=True)
class Action:
    name: str
    seconds: float
    needs: frozenset[int]  # The positions of earlier actions.


def read_actions(records: Iterable[dict[str, Any]]) -> list[Action]:
    """Links the records by their files. Bazel logs each action after those that it needs."""
    actions: list[Action] = []
    by_path: dict[str, int] = {}
    by_hash: dict[str, int] = {}  # For files that reach an action under another name.
    for record in records:
        name = f"{record['mnemonic']} {record.get('targetLabel', '')}"
        if record.get("cacheHit"):
            raise ValueError(f"{name} came from a cache, so its time was not measured")
        needs = {
            by_path.get(file["path"], by_hash.get(file.get("digest", {}).get("hash")))
            for file in record.get("inputs", [])
            if file["path"].startswith("bazel-out/")
        }
        for file in record.get("actualOutputs", []):
            by_path[file["path"]] = len(actions)
            if int(file.get("digest", {}).get("sizeBytes", 0)):
                by_hash.setdefault(file["digest"]["hash"], len(actions))
        seconds = float(record["metrics"].get("executionWallTime", "0s").removesuffix("s"))
        actions.append(Action(name, seconds, frozenset(each for each in needs if each is not None)))
    if not actions:
        raise ValueError("it holds no action")
    return actions


def critical_path(actions: Sequence[Action]) -> list[Action]:
    """Returns the longest chain of actions of which each needs the one before."""
    ends: list[float] = []
    for action in actions:
        ends.append(action.seconds + max((ends[each] for each in action.needs), default=0))
    path: list[Action] = []
    choices: Iterable[int] = range(len(actions))
    while choices:
        path.append(actions[max(choices, key=ends.__getitem__)])
        choices = path[-1].needs
    return path[::-1]


def duration(actions: Sequence[Action], cores: int) -> float:
    """Returns the build's seconds if actions take a core each, in the order they become ready."""
    missing = [len(action.needs) for action in actions]
    users: list[list[int]] = [[] for _ in actions]
    for index, action in enumerate(actions):
        for each in action.needs:
            users[each].append(index)
    ready = [(0.0, index) for index, count in enumerate(missing) if not count]
    free, ends = [0.0] * cores, [0.0] * len(actions)
    while ready:
        since, index = heapq.heappop(ready)
        ends[index] = max(since, free[0]) + actions[index].seconds
        heapq.heapreplace(free, ends[index])
        for user in users[index]:
            missing[user] -= 1
            if not missing[user]:
                heapq.heappush(ready, (max(ends[each] for each in actions[user].needs), user))
    return max(ends)


def report(actions: Sequence[Action], how: str) -> None:
    chain = critical_path(actions)
    print(f"{how}: {len(actions)} actions, {sum(each.seconds for each in actions):.1f} s in all")
    print(f"Critical path: {sum(each.seconds for each in chain):.1f} s")
    for action in chain:
        print(f"{action.seconds:10.1f} s  {action.name}")
    print("Simulated, without analysis, transfers or limits on memory:")
    for cores in (64, 512, 4096):
        print(f"{duration(actions, cores):10.1f} s  on {cores} cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="written by --execution_log_json_file")
    path = parser.parse_args().log
    try:
        actions = read_actions(log.records(path))
    except (OSError, ValueError) as error:
        parser.exit(1, f"cannot use {path}: {error}\n")
    report(actions, "Measured")


if __name__ == "__main__":
    main()
