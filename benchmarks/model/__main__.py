"""Prints the tokens per second of one model for each contender and case, as a Markdown table.

Run as `python -m benchmarks.model`. docs/linear.md gives the method.
"""

import argparse
import contextlib
import fcntl
import functools
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks import tables
from benchmarks.model import attention, llama, measuring
from benchmarks.model.contenders import CONTENDERS


class Case(NamedTuple):
    batch: int
    length: int = 1
    compiled: bool = True
    captured: bool = True


CASES = {
    "decode-1": Case(1),
    "decode-16": Case(16),
    "prefill": Case(1, 2048),
    "decode-1-uncompiled": Case(1, compiled=False),
    "decode-1-eager": Case(1, compiled=False, captured=False),
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=[*CONTENDERS])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--layers", type=int, default=llama.LLAMA_3_8B["num_hidden_layers"])
    parser.add_argument("--together", type=int, default=1, help="layers in one compiled graph")
    parser.add_argument("--cache", type=int, default=256, help="slots, half of them full at first")
    parser.add_argument("--steps", type=int, default=16, help="decoding steps in a timed round")
    parser.add_argument("--attention", default=attention.NAME, choices=[attention.NAME, "sdpa"])
    parser.add_argument("--inductor", nargs="*", default=[], help="options to turn on")
    parser.add_argument("--profile", action="store_true", help="also list each step's kernels")
    parser.add_argument("--lock", type=Path, help="a file by which processes take turns to time")
    arguments = parser.parse_args()
    if not 0 < arguments.steps <= arguments.cache // 2:
        parser.error("--steps must fit in the empty half of --cache")
    return arguments


@contextlib.contextmanager
def _turn(lock: Path | None, kind: int) -> Iterator[None]:
    with (lock or Path("/dev/null")).open("a") as file:
        if lock:
            fcntl.flock(file, kind)
        yield
        torch.cuda.synchronize()


def _measure(model: Any, case: Case, arguments: argparse.Namespace) -> tuple[float, str]:
    """Returns the seconds of a step, and its profile if that was asked for."""
    torch.compiler.reset()
    options: dict[str, Any] = dict.fromkeys(arguments.inductor, True)
    compile = functools.partial(
        torch.compile, fullgraph=True, dynamic=False, options=options, disable=not case.compiled
    )
    start, capacity = (
        (arguments.cache // 2, arguments.cache) if case.length == 1 else (0, case.length)
    )
    step = llama.Step(model, case[:2], start, capacity, arguments.together, compile)
    if not step().isfinite().all():
        raise AssertionError("the logits are not finite")
    with _turn(arguments.lock, fcntl.LOCK_SH):
        run = measuring.capture(step) if case.captured else step
    with _turn(arguments.lock, fcntl.LOCK_EX):
        step.rewind()
        run()
        steps = arguments.steps if case.length == 1 else 1
        seconds = measuring.seconds_per_step(step, run, steps)
        return seconds, measuring.profile(step, run) if arguments.profile else ""


@torch.no_grad()
def main() -> None:
    arguments = _arguments()
    attention.check()
    sizes = llama.LLAMA_3_8B | {"num_hidden_layers": arguments.layers}
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print(tables.heading("Weights", "Case", "ms a step", "Tokens a second", "Over bf16"))
    of_bf16 = {}
    for name in arguments.contenders:
        model = llama.build(CONTENDERS[name], sizes, arguments.attention, "cuda")
        for label in arguments.cases:
            case = CASES[label]
            seconds, profile = _measure(model, case, arguments)
            if name == "bf16":
                of_bf16[label] = seconds
            speed = round(case.batch * case.length / seconds)
            ratio = of_bf16[label] / seconds if label in of_bf16 else None
            print(tables.line(name, label, f"{seconds * 1e3:.3f}", speed, ratio), flush=True)
            if profile:
                print(f"\n{profile}\n", flush=True)
        del model
        gc.collect()


if __name__ == "__main__":
    main()
