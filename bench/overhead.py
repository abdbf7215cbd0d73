#!/usr/bin/env python3
"""Measures `warpguard run` against native execution. docs/benchmarks.md describes the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

from measure import BenchError, Samples, Side, describe_gpu, steady_state

HERE = Path(__file__).resolve().parent
TARGETS = {"calls": 1.15, "recursion": 2.5, "libraries": 1.03}
KERNELS = {"calls": ["direct", "nested", "pointer", "virtual"], "recursion": ["chain", "tree"]}
KERNEL_BUILDS = {"whole": [], "rdc": ["-rdc=true"]}
LIBRARIES = [
    "resnet50-batch-64",
    "resnet50-batch-1",
    "transformer",
    "transformer-short",
    "transformer-training",
    "graph-replay",
    "tiny-launches",
    "matmul",
    "fft",
    "eigh",
    "float64-math",
]


@dataclass
class Summary:
    group: str
    side: str
    cost: float | None  # none if any workload was rejected
    target: float | None
    workloads: list[Samples]

    def is_met(self) -> bool:
        return self.cost is not None and (self.target is None or self.cost <= self.target)


def costs(samples: Samples) -> list[float]:
    """Round by round: the ratio to native."""
    pairs = zip(samples.seconds, samples.native_seconds, strict=True)
    return [own / native for own, native in pairs]


def summarize(group: str, side: str, workloads: list[Samples], target: float | None) -> Summary:
    cost = None
    if not any(samples.rejected for samples in workloads):
        cost = geometric_mean(median(costs(samples)) for samples in workloads)
    return Summary(group, side, cost, target, workloads)


def show(summary: Summary) -> None:
    form = "{:.3f}x"
    print(f"\n{summary.group + ', ' + summary.side:28}{'native ms':>10}{'median':>10}  range")
    for samples in summary.workloads:
        each = costs(samples)
        middle, low, high = (form.format(pick(each)) for pick in (median, min, max))
        figures = f"  rejected: {samples.rejected}" if samples.rejected else f"{middle:>10}  {low} to {high}"
        print(f"  {samples.workload:26}{median(samples.native_seconds) * 1000:10.1f}{figures}")
    line = f"  {'geometric mean':36}{'none' if summary.cost is None else form.format(summary.cost):>10}"
    if summary.cost is not None and summary.target is not None:
        line += f"  target {form.format(summary.target)}: {'met' if summary.is_met() else 'MISSED'}"
    print(line, flush=True)


def build_kernels(folder: Path) -> None:
    def build(name: str) -> None:
        flags = ["-std=c++17", "-arch=native", *KERNEL_BUILDS[name]]
        subprocess.run(["nvcc", *flags, HERE / "kernels.cu", "-o", folder / name], check=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, [name for name in KERNEL_BUILDS if not (folder / name).exists()]))


def measure(
    group: str, sides: Sequence[Side], options: argparse.Namespace, folder: Path
) -> Iterator[Samples]:
    def chosen(names: list[str]) -> list[str]:
        return [name for name in names if not options.only or name in options.only]

    if group == "libraries" and chosen(LIBRARIES):
        program = [sys.executable, str(HERE / "libraries.py")]
        yield from steady_state(program, chosen(LIBRARIES), sides, options.rounds)
    elif group in KERNELS and chosen(KERNELS[group]):
        build_kernels(folder)
        for build in KERNEL_BUILDS:
            for samples in steady_state([str(folder / build)], chosen(KERNELS[group]), sides, options.rounds):
                samples.workload += f" ({build})"
                yield samples


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = [*KERNELS["calls"], *KERNELS["recursion"], *LIBRARIES]
    add = parser.add_argument
    add("--groups", nargs="+", choices=TARGETS, default=list(TARGETS), help="default: all")
    add("--only", nargs="+", choices=workloads, metavar="WORKLOAD", help="skip the groups' other workloads")
    add(
        "--sides",
        nargs="+",
        choices=["default", "full", "control"],
        default=["default"],
        help="profiles to compare with native; control is a second native process, which shows the noise",
    )
    add("--rounds", type=int, default=9, help="timed rounds of each workload (default: 9)")
    add("--warpguard", type=Path, default=HERE.parent / "build/bin/warpguard")
    add("--json", type=Path, metavar="FILE", help="also write every sample here")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def run(options: argparse.Namespace, folder: Path) -> bool:
    sides = [
        Side(name, [] if name == "control" else [str(options.warpguard), "run", "--profile", name])
        for name in options.sides
    ]
    gpu = describe_gpu()
    print(f"GPU and driver: {gpu}")
    summaries = []
    for group in options.groups:
        measured = list(measure(group, sides, options, folder))
        for side in sides if measured else []:
            target = TARGETS[group] if side.name == "default" else None
            summaries.append(
                summarize(group, side.name, [s for s in measured if s.side == side.name], target)
            )
            show(summaries[-1])
        if options.json:
            document = {"schema": 1, "gpu": gpu, "groups": [asdict(summary) for summary in summaries]}
            options.json.write_text(json.dumps(document, indent=1) + "\n")
    return all(summary.is_met() for summary in summaries)


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as folder:
            return 0 if run(options, Path(folder)) else 1
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        print(f"overhead.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
