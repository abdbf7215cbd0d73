#!/usr/bin/env python3
"""Measures CPU time and peak memory for each kind of input, at one size and at ten times that. No GPU."""

import argparse
import os
import re
import resource
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from measure import BenchError
from scaling_cases import CASES, ROOT, Case, Command, Workshop

GROWTH = 10
MOST_RATIO = 15  # sorting and the processor's caches add a little; a square would give 100
SMALLEST = 2


class Cost(NamedTuple):
    seconds: float
    mib: float


NOISE = Cost(0.01, 1)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def least_cost(shop: Workshop, command: Sequence[str | Path], rounds: int) -> Cost:
    """The time is that of all processes, and the memory that of the largest.

    GNU time starts the command, since a child of ours would begin with our own peak.
    """
    costs = []
    for _ in range(rounds):
        shutil.rmtree(shop.folder / "out", ignore_errors=True)
        (shop.folder / "out").unlink(missing_ok=True)
        start = cpu_seconds()
        shop.run("time", "--format=%M", "--output=peak", *command)
        costs.append(Cost(cpu_seconds() - start, int((shop.folder / "peak").read_text()) / 1024))
    return Cost(min(cost.seconds for cost in costs), min(cost.mib for cost in costs))


def own_cost(shop: Workshop, arguments: Command, rounds: int) -> Cost:
    """Less the time that a workload and the fake driver take with no WarpGuard."""
    cost = least_cost(shop, [shop.warpguard, *arguments], rounds)
    if "--" not in arguments:
        return cost
    native = least_cost(shop, arguments[arguments.index("--") + 1 :], rounds)
    return Cost(cost.seconds - native.seconds, cost.mib)


def costs_at(case: Case, size: int, build: Path, rounds: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        shop = Workshop(build, Path(folder))
        return {name: own_cost(shop, command, rounds) for name, command in case.make(shop, size).items()}


def ratios(fixed: Cost, small: Cost, large: Cost) -> list[float]:
    """Of what the input adds: the cost of starting would hide a square. Less than NOISE counts as NOISE."""
    return [
        max(ten - base, noise) / max(one - base, noise)
        for base, one, ten, noise in zip(fixed, small, large, NOISE, strict=True)
    ]


def measure(case: Case, build: Path, rounds: int) -> bool:
    fixed, small, large = (
        costs_at(case, n, build, rounds) for n in (SMALLEST, case.size, GROWTH * case.size)
    )
    print(f"{case.name}, N = {case.size:,}")
    worst = 0.0
    for name in fixed:
        one, ten = small[name], large[name]
        time, memory = ratios(fixed[name], one, ten)
        worst = max(worst, time, memory)
        print(
            f"  {name:<16}{one.seconds:8.3f}{ten.seconds:8.3f}{time:7.1f}x{one.mib:9.1f}{ten.mib:9.1f}"
            f"{memory:7.1f}x{'  MISSED' if max(time, memory) > MOST_RATIO else ''}",
            flush=True,
        )
    return worst <= MOST_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="?", type=re.compile, default="", help="a pattern for the inputs' names"
    )
    parser.add_argument("--build", type=Path, default=os.environ.get("WARPGUARD_BUILD", ROOT / "build"))
    parser.add_argument("--rounds", type=int, default=3, help="the least cost of these counts")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.only.search(case.name)]
    if not cases:
        parser.error("no input has such a name; there are: " + ", ".join(case.name for case in CASES))
    print(f"{'CPU seconds at N':>26}{'10N':>8}{'ratio':>8}{'MiB at N':>9}{'10N':>9}{'ratio':>8}")
    try:
        met = [measure(case, arguments.build.resolve(), max(arguments.rounds, 1)) for case in cases]
    except (OSError, BenchError) as error:
        print(f"scaling.py: {error}", file=sys.stderr)
        return 2
    print(f"{GROWTH}x the input costs at most {MOST_RATIO}x: {'met' if all(met) else 'MISSED'}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
