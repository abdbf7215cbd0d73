#!/usr/bin/env python3
"""Measures `run` and `attest` against native execution and compute-sanitizer, tries each fault, prints the
tables and draws the plots. docs/performance.md describes the method."""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import fault_table
import measure
import programs
from command import BUILD, FAILURES, parser_for
from measure import CONTROL, NATIVE, BenchError, Samples, Side, Worker
from programs import (
    LAUNCH_BOUND,
    NEED_A_MODEL,
    PROGRAMS,
    SIDES,
    SLOW,
    TARGETS,
    WORKLOADS,
    Program,
    group_of,
    takes,
)
from summary import Summary, aim, by_group, ratio, show, show_table, summarize, summary_of

COUNTS = ["launches", "checks", "gpu_records"]


@dataclass
class Results:
    gpu: str
    groups: list[Summary] = field(default_factory=list)
    counts: list[dict[str, Any]] = field(default_factory=list)  # from the reports of each first process
    faults: list[list[str]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@dataclass
class Job:
    program: Program
    workloads: list[str]
    command: list[str] = field(default_factory=list)
    sides: list[Side] = field(default_factory=list)


def jobs_of(options: argparse.Namespace) -> list[Job]:
    def chosen(program: Program) -> list[str]:
        names = [name for group in program.groups if group in options.groups for name in WORKLOADS[group]]
        names = [name for name in names if any(takes(name, side) for side in options.sides)]
        return [name for name in names if not options.only or name in options.only]

    return [Job(program, chosen(program)) for program in PROGRAMS if chosen(program)]


def prepare(job: Job, options: argparse.Namespace, folder: Path) -> None:
    names = [name for name in options.sides if any(takes(workload, name) for workload in job.workloads)]
    folder.mkdir()
    job.command = programs.build(job.program, folder)
    if {*names} & NEED_A_MODEL:
        programs.learn(options.warpguard, job.command, job.workloads, folder)
    job.sides = [*(programs.side_of(name, options.warpguard, folder) for name in names), CONTROL]


def time_once(job: Job, options: argparse.Namespace, counts: list[dict[str, Any]]) -> list[Samples]:
    with ExitStack() as stack:
        workers = [Worker(side, job.command, stack, options.patience) for side in (NATIVE, *job.sides)]
        samples = []
        for name in job.workloads:
            print(f"{time.strftime('%X')} {name}{job.program.suffix}", file=sys.stderr, flush=True)
            taking = [worker for worker in workers if takes(name, worker.side.name)]
            samples += measure.alternate(taking, name, options.rounds)
        measure.finish(workers, samples)
        for worker in (each for each in workers if each.side.warpguard and not each.failure):
            report = measure.read_report(worker.folder)
            totals = {key: report.get(key) for key in COUNTS}
            counts.append({"program": job.program.name, "side": worker.side.name, **totals})
    return samples


def repeat_of(job: Job) -> Job:
    sides = [side for side in job.sides if side.name not in SLOW and side is not CONTROL]
    names = [name for name in job.workloads if any(takes(name, side.name) for side in sides)]
    return Job(job.program, [name for name in names if name in LAUNCH_BOUND], job.command, [*sides, CONTROL])


def add_samples(results: Results, program: Program, samples: list[Samples]) -> None:
    """Two programs may share a group, and the rounds of several processes are pooled."""
    known = {
        (each.group, each.side): {own.workload: own for own in each.workloads} for each in results.groups
    }
    for own in samples:
        name, row = own.workload + program.suffix, known.setdefault((group_of(own.workload), own.side), {})
        row.setdefault(name, Samples(name, own.side)).extend(own)
    results.groups = [summarize(*key, list(row.values()), TARGETS.get(key)) for key, row in known.items()]


def evaluate(options: argparse.Namespace, folder: Path) -> Results:
    """One program's failure costs no other its figures, and the results are saved as they come."""
    results, jobs = Results(measure.describe_gpu()), jobs_of(options)
    with ThreadPoolExecutor() as pool:
        prepared = [pool.submit(prepare, job, options, folder / job.program.name) for job in jobs]
        tried = (
            pool.submit(fault_table.try_all, options.warpguard, folder)
            if "faults" in options.groups
            else None
        )
    try:
        results.faults = tried.result() if tried else []
    except FAILURES as error:
        results.errors.append(f"faults: {error}")
    save(results, options)
    for turn in range(options.processes):
        for whole, preparation in zip(jobs, prepared, strict=True):
            job = repeat_of(whole) if turn else whole
            try:
                if turn == 0:
                    preparation.result()
                if job.workloads:
                    add_samples(results, job.program, time_once(job, options, [] if turn else results.counts))
            except FAILURES as error:
                results.errors.append(f"{job.program.name}: {error}")
            save(results, options)
    return results


def save(results: Results, options: argparse.Namespace) -> None:
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "results.json").write_text(json.dumps({"schema": 1, **asdict(results)}) + "\n")


def load(path: Path) -> Results:
    try:
        saved = json.loads(path.read_text())
        groups = [summary_of(each) for each in saved["groups"]]
        return Results(saved["gpu"], groups, saved["counts"], saved["faults"], saved["errors"])
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path} holds no results of this command: {error!r}") from error


def joint_means(groups: list[Summary]) -> list[Summary]:
    """A target whose name joins groups with "and" holds for one mean over all their workloads."""
    means = []
    for (name, side), target in TARGETS.items():
        parts = [each for each in groups if each.side == side and each.group in name.split(" and ")]
        if len(parts) > 1:
            means.append(summarize(name, side, [own for each in parts for own in each.workloads], target))
    return means


def present(results: Results, output: Path) -> None:
    print(f"GPU and driver: {results.gpu}")
    for summaries in by_group(results.groups).values():
        show(*summaries)
    for mean in joint_means(results.groups):
        print(f"\n{mean.group}, {mean.side}: {ratio(mean.cost) if mean.cost else 'none'}; target {aim(mean)}")
    if results.counts:
        keys = ["program", "side", *COUNTS]
        texts = [[each["program"], each["side"]] for each in results.counts]
        numbers = [
            ["" if each[key] is None else f"{each[key]:,}" for key in COUNTS] for each in results.counts
        ]
        show_table([keys, *(text + number for text, number in zip(texts, numbers, strict=True))])
    if results.faults:
        show_table(results.faults)
    try:
        import plots
    except ImportError as error:
        print(f"No plots: {error}. Install matplotlib, and draw them with --saved.", file=sys.stderr)
        return
    output.mkdir(parents=True, exist_ok=True)
    for path in plots.draw(results.groups, results.gpu, output):
        print(f"drew {path}", file=sys.stderr)


def parse_options() -> argparse.Namespace:
    parser = parser_for(__doc__, saves_json=False)
    groups, workloads = [*WORKLOADS, "faults"], [name for names in WORKLOADS.values() for name in names]
    add = parser.add_argument
    add("--groups", nargs="+", choices=groups, default=groups, help="default: all")
    add("--only", nargs="+", choices=workloads, metavar="WORKLOAD", help="skip the groups' other workloads")
    add("--sides", nargs="+", choices=SIDES, default=SIDES, help="beside the control (default: all)")
    add("--rounds", type=int, default=5, help="timed rounds of each workload in a process (default: 5)")
    add("--processes", type=int, default=3, help="for each launch-bound workload and side (default: 3)")
    add("--patience", type=float, default=300, help="seconds until a silent side is given up (default: 300)")
    add("--output", type=Path, default=BUILD / "evaluation", help="for results.json and the plots")
    add("--saved", type=Path, metavar="FILE", help="measure nothing, but present this results.json")
    options = parser.parse_args()
    if min(options.rounds, options.processes, options.patience) < 1:
        parser.error("--rounds, --processes and --patience must be at least 1")
    options.sides = [name for name in SIDES if name in options.sides]
    if not jobs_of(options) and "faults" not in options.groups:
        parser.error("these groups, workloads and sides leave nothing to measure")
    return options


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as folder:
            results = load(options.saved) if options.saved else evaluate(options, Path(folder))
        present(results, options.output)
    except FAILURES as error:
        results = Results("", errors=[str(error)])
    for message in results.errors:
        print(f"evaluate.py: {message}", file=sys.stderr)
    is_met = all(each.is_met() for each in [*results.groups, *joint_means(results.groups)])
    return 2 if results.errors else 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
