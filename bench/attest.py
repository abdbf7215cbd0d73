#!/usr/bin/env python3
"""Measures `warpguard attest --host off` against native execution, with the agent's memory and the speed of
replay. docs/benchmarks.md describes the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import Any

import measure
from measure import NATIVE, WARM_UP_ROUNDS, BenchError, Samples, Side, Worker, read_report
from overhead import HERE, LIBRARIES, costs, show, summarize

PROGRAM = [sys.executable, str(HERE / "libraries.py")]
TARGETS = {"function": 1.10, "block": 25.0, "control": None}
REPLAY_TARGET = 50e6
GROWTH_TARGET = 1.10
# The default rings, and as much again that the agent has read and is replaying.
BACKLOG = 2 * 32 * 32768
SHORT_ROUNDS = 3

Figures = dict[str, Any]


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def learn(options: argparse.Namespace, folder: Path) -> None:
    """Two rounds of one step each: a first step may launch other kernels than the rest."""
    names = dict.fromkeys([*(options.only if "overhead" in options.parts else []), options.long])
    command = [options.warpguard, "learn", "-o", folder / "model", "--host", "off"]
    command += ["--cache-dir", folder / "cache", "--"]
    measure.learn([*command, *PROGRAM, "0"], [name for name in names for _ in range(2)])


def side_of(name: str, options: argparse.Namespace, folder: Path, *more: str) -> Side:
    if name == "control":
        return Side(name)
    command = [str(options.warpguard), "attest", "--model", str(folder / "model"), "--host", "off", *more]
    return Side(name, [*command, "--level", name], [str(options.block_share)] if name == "block" else [])


def show_row(row: list[Samples]) -> None:
    cells = [
        f"{own.side} {own.rejected or format(median(costs('libraries', own)), '.3f') + 'x'}" for own in row
    ]
    print(f"  {row[0].workload:26}{'   '.join(cells)}", flush=True)


def record_figures(worker: Worker, rounds: int) -> Figures:
    """Every round of a workload makes about the same records, so the warm-up's share is known."""
    records = read_report(worker.folder)["gpu_records"]
    rate = records * rounds / (rounds + WARM_UP_ROUNDS) / worker.timed_seconds
    print(f"  {records:,} GPU records in all; {rate / 1e6:.1f} M a second in the timed rounds")
    return {"gpu_records": records, "records_per_second": rate}


def overhead(options: argparse.Namespace, folder: Path) -> list[Figures]:
    print(f"\nAt most {BACKLOG:,} records are not yet verified when a round ends.", flush=True)
    figures, samples = [], []
    with ExitStack() as stack:
        sides = [side_of(name, options, folder) for name in options.sides]
        workers = [Worker(side, PROGRAM, stack) for side in (NATIVE, *sides)]
        for workload in options.only:
            row = measure.alternate(workers, workload, options.rounds)
            show_row(row)
            samples += row
        measure.finish(workers, samples)
        for worker in workers[1:]:
            name = worker.side.name
            summary = summarize("libraries", name, [s for s in samples if s.side == name], TARGETS[name])
            show(summary)
            figures.append({**asdict(summary), "met": summary.is_met()})
            if worker.side.warpguard and summary.cost is not None:
                figures[-1].update(record_figures(worker, options.rounds))
    return figures


def memory_after(worker: Worker, workload: str, rounds: int) -> dict[str, float]:
    for _ in range(rounds):
        worker.time(workload)
    return measure.memory_of(worker.process.pid)


def long_run(options: argparse.Namespace, folder: Path) -> Figures:
    """Leaves its evidence in the folder."""
    subprocess.run([options.warpguard, "keygen", "-o", folder / "signer"], check=True, capture_output=True)
    saving = ["--save", str(folder / "evidence"), "--key", str(folder / "signer.key")]
    with ExitStack() as stack:
        worker = Worker(side_of("block", options, folder, *saving), PROGRAM, stack)
        short = memory_after(worker, options.long, SHORT_ROUNDS)
        long = memory_after(worker, options.long, 9 * SHORT_ROUNDS)
        if objection := worker.finish():
            raise BenchError(f"{options.long}: {objection}")
    growth = long["peak_mib"] / short["peak_mib"]
    print(f"\nthe agent's memory, {options.long} at block level")
    for rounds, used in ((SHORT_ROUNDS, short), (10 * SHORT_ROUNDS, long)):
        print(
            f"  after {rounds:2} rounds: peak {used['peak_mib']:.1f} MiB, now {used['resident_mib']:.1f} MiB"
        )
    print(
        f"  growth {growth:.3f}x  target {GROWTH_TARGET:.2f}x: {verdict(growth <= GROWTH_TARGET)}", flush=True
    )
    return {"group": "memory", "short": short, "long": long, "met": growth <= GROWTH_TARGET}


def replay(options: argparse.Namespace, folder: Path) -> Figures:
    tool = options.warpguard.parent.parent / "tests" / "time_replay"
    command = [tool, folder / "model", folder / "signer.pub", folder / "evidence"]
    records, replaying, reading = map(float, subprocess.check_output(command, text=True).split())
    size, met = (folder / "evidence").stat().st_size, records / replaying >= REPLAY_TARGET
    print(f"\non one core: {records:,.0f} records, {size:,} bytes of evidence")
    target = f"target {REPLAY_TARGET / 1e6:.0f} M: {verdict(met)}"
    print(f"  replay  {records / replaying / 1e6:.1f} M a second  {target}")
    print(f"  with reading, hashing and unpacking  {records / (replaying + reading) / 1e6:.1f} M a second")
    seconds = {"replay_seconds": replaying, "reading_seconds": reading}
    return {"group": "replay", "gpu_records": int(records), "bytes": size, **seconds, "met": met}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    parts = ["overhead", "long"]
    add("--parts", nargs="+", choices=parts, default=parts, help="long measures memory and replay")
    add("--only", nargs="+", choices=LIBRARIES, default=LIBRARIES, metavar="WORKLOAD", help="default: all")
    add("--sides", nargs="+", choices=TARGETS, default=["function", "block"], help="control is native again")
    add("--rounds", type=int, default=5, help="timed rounds of each workload (default: 5)")
    add("--block-share", type=float, default=0.2, help="of a round's steps, at block level (default: 0.2)")
    add("--long", choices=LIBRARIES, default="resnet50-batch-1", metavar="WORKLOAD", help="for the long run")
    add("--warpguard", type=Path, default=HERE.parent / "build/bin/warpguard")
    add("--json", type=Path, metavar="FILE", help="also write every sample here")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.block_share <= 1:
        parser.error("--rounds must be at least 1, and --block-share above 0 and at most 1")
    options.sides = list(dict.fromkeys(options.sides))
    return options


def run(options: argparse.Namespace, folder: Path) -> bool:
    gpu = measure.describe_gpu()
    print(f"GPU and driver: {gpu}", flush=True)
    learn(options, folder)
    figures: list[Figures] = []
    try:
        if "overhead" in options.parts:
            figures += overhead(options, folder)
        if "long" in options.parts:
            figures.append(long_run(options, folder))
            figures.append(replay(options, folder))
    finally:
        if options.json:
            options.json.write_text(json.dumps({"schema": 1, "gpu": gpu, "groups": figures}, indent=1) + "\n")
    return all(each["met"] for each in figures)


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as folder:
            return 0 if run(options, Path(folder)) else 1
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        print(f"attest.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
