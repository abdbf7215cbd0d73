#!/usr/bin/env python3
"""Measures what `warpguard run` adds to a PyTorch model's start, with its cache empty and filled."""

import argparse
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from command import Figures, parser_for, run_on_gpu
from measure import ENVIRONMENT, NATIVE, BenchError, Side, read_report, rotated

HERE = Path(__file__).resolve().parent
TARGETS = {"cold": 1.0, "warm": 0.3, "control": None}


@dataclass
class Start:
    whole: float  # seconds from start to exit
    less_imports: float  # the imports take most of the time, and cause most of the noise
    digest: str
    images: int


def start(side: Side, program: Path, folder: Path) -> Start:
    if side.name == "cold":
        shutil.rmtree(folder / "cache", ignore_errors=True)
    command = side.command([sys.executable, str(program)], folder)
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    seconds = time.perf_counter() - began
    if objection := side.objection(done.returncode, folder):
        raise BenchError(f"{objection}\n{done.stderr}")
    counts = read_report(folder)["cache"] if side.warpguard else {"hits": 0, "misses": 0}
    if side.name == "warm" and (counts["misses"] or not counts["hits"]):
        raise BenchError(f"the cache was not warm: {counts}")
    digest, imports = done.stdout.split()
    return Start(seconds, seconds - float(imports), digest, sum(counts.values()))


def measure(options: argparse.Namespace, folder: Path) -> dict[str, list[Start]]:
    run = [str(options.warpguard), "run"]
    sides = [NATIVE, *(Side(name, [] if name == "control" else run) for name in options.sides)]
    starts: dict[str, list[Start]] = {side.name: [] for side in sides}
    for name in {*starts, "warm"}:
        (folder / name).mkdir()
    first = start(Side("fill", run), options.program, folder / "warm")  # fills the page cache too
    for turn in range(options.rounds):
        for side in (sides[index] for index in rotated(len(sides), turn)):
            starts[side.name].append(start(side, options.program, folder / side.name))
            if starts[side.name][-1].digest != first.digest:
                raise BenchError(f"{side.name}: the results differ between runs")
    return starts


def added(starts: list[Start], natives: list[Start], figure: str) -> list[float]:
    pairs = zip(starts, natives, strict=True)
    return [getattr(own, figure) - getattr(native, figure) for own, native in pairs]


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):+.3f} s ({min(seconds):+.3f} to {max(seconds):+.3f})"


def show(starts: dict[str, list[Start]]) -> bool:
    natives, met = starts[NATIVE.name], True
    whole, rest = median(each.whole for each in natives), median(each.less_imports for each in natives)
    print(f"{'':9}{'cubins':>6}  {'whole process':31}less its imports")
    print(f"{'native':17}{f'{whole:.3f} s':31}{rest:.3f} s")
    for name in (name for name in starts if name != NATIVE.name):
        costs, target = added(starts[name], natives, "whole"), TARGETS[name]
        line = f"{name:9}{starts[name][0].images:6}  {spread(costs):31}"
        line += spread(added(starts[name], natives, "less_imports"))
        if target is not None:
            met &= median(costs) <= target
            line += f"  target {target} s: {'met' if median(costs) <= target else 'MISSED'}"
        print(line)
    return met


def parse_options() -> argparse.Namespace:
    parser = parser_for(__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=3, help="each runs every side once (default: 3)")
    add("--sides", nargs="+", choices=TARGETS, default=["cold", "warm"], help="control is native again")
    add("--program", type=Path, default=HERE / "first_inference.py", help="another that prints the same way")
    options = parser.parse_args()
    if options.rounds < 1 or len(set(options.sides)) < len(options.sides):
        parser.error("--rounds must be at least 1, and no side may be named twice")
    return options


def run(options: argparse.Namespace, folder: Path) -> list[Figures]:
    starts = measure(options, folder)
    sides = {name: [asdict(each) for each in own] for name, own in starts.items()}
    return [{"group": "start-up", "sides": sides, "met": show(starts)}]


if __name__ == "__main__":
    sys.exit(run_on_gpu(parse_options(), run))
