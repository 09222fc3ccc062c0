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
from benchmarks.timing import Call as Run

# Small kernels then start early, as ours do, and those side by side become one.
_INDUCTOR = {"triton.enable_pdl": True, "combo_kernels": True}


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
    parser.add_argument("--cache", type=int, default=256, help="slots, half of them full at first")
    parser.add_argument("--steps", type=int, default=16, help="decoding steps in a timed round")
    parser.add_argument("--stock", action="store_true", help="default attention and compiler")
    parser.add_argument("--profile", nargs="+", choices=CASES, default=[], help="list kernels")
    parser.add_argument("--lock", type=Path, help="a file by which processes take turns to time")
    arguments = parser.parse_args()
    if not 0 < arguments.steps <= arguments.cache // 2:
        parser.error("--steps must fit in the empty half of --cache")
    return arguments


@contextlib.contextmanager
def _turn(lock: Path | None) -> Iterator[None]:
    with lock.open("a") if lock else contextlib.nullcontext() as file:
        if file:
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _prepare(model: Any, case: Case, arguments: argparse.Namespace) -> tuple[llama.Step, Run]:
    """Returns a step that has been compiled, and the call that runs it."""
    options: dict[str, Any] = {} if arguments.stock else _INDUCTOR
    compile = functools.partial(
        torch.compile, fullgraph=True, dynamic=False, options=options, disable=not case.compiled
    )
    start, slots = (arguments.cache // 2, arguments.cache) if case.length == 1 else (0, case.length)
    step = llama.Step(model, case[:2], start, slots, compile)
    if not step().isfinite().all():
        raise AssertionError("the logits are not finite")
    return step, measuring.capture(step) if case.captured else step


def _measure(name: str, arguments: argparse.Namespace) -> Iterator[tuple[str, float, str]]:
    """Yields each case, the seconds of a step, and its profile if that was asked for."""
    kind = "sdpa" if arguments.stock else attention.NAME
    model = llama.build(CONTENDERS[name], arguments.layers, kind, "cuda")
    prepared = {label: _prepare(model, CASES[label], arguments) for label in arguments.cases}
    with _turn(arguments.lock):
        for label, (step, run) in prepared.items():
            steps = arguments.steps if CASES[label].length == 1 else 1
            seconds = measuring.seconds_per_step(step, run, steps)
            yield label, seconds, measuring.profile(step, run) if label in arguments.profile else ""


@torch.no_grad()
def main() -> None:
    arguments = _arguments()
    attention.check()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print(tables.heading("Weights", "Case", "ms a step", "Tokens a second", "Over bf16"))
    of_bf16 = {}
    for name in arguments.contenders:
        for label, seconds, profile in _measure(name, arguments):
            if name == "bf16":
                of_bf16[label] = seconds
            speed = round(CASES[label].batch * CASES[label].length / seconds)
            ratio = of_bf16[label] / seconds if label in of_bf16 else None
            print(tables.line(name, label, f"{seconds * 1e3:.3f}", speed, ratio), flush=True)
            if profile:
                print(f"\n{profile}\n", flush=True)
        torch.compiler.reset()
        gc.collect()


if __name__ == "__main__":
    main()
