#!/usr/bin/env python3
"""Measures whole programs under `warpguard attest` with no options, and so with the host, against native
execution. docs/performance.md describes the method."""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import measure
from attest import GROWTH_TARGET, SHORT_ROUNDS, verdict
from command import FAILURES, Figures, parser_for, save
from measure import CONTROL, BenchError, Samples, Side, Worker
from programs import HERE, TORCH
from summary import show, summarize

# The targets hold for the default level.
TARGETS = {"gzip": 1.05, "cpython": 1.5, "generation": 1.15, "start-up": 1.3}
BYTES_A_LAUNCH = 8
TORCH_GROUPS = {
    "gpu-bound": ["resnet50-batch-64", "transformer", "matmul"],
    "launch-bound": ["resnet50-batch-1", "transformer-short", "tiny-launches"],
}
INTERPRETER = [sys.executable, str(HERE / "interpreter.py")]
GENERATION = [sys.executable, str(HERE / "generation.py")]
REQUESTS = ["llama-batch-1", "llama-batch-4", "gpt2-batch-1", "gpt2-batch-2"]
GZIP_BYTES = 12 << 20


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path

    def attesting(self, program: Sequence[str], uses_gpu: bool = False, learned: Sequence[str] = ()) -> Side:
        """Learns the program, with these lines as its input."""
        warpguard, model = str(self.options.warpguard), tempfile.mkdtemp(dir=self.folder) + "/model"
        command = [warpguard, "learn", "-o", model, "--cache-dir", f"{model}-cache", "--", *program]
        measure.learn(command, learned)
        level = ["--level", self.options.level] if self.options.level else []
        attest = [warpguard, "attest", "--model", model, *level]
        return Side(self.options.level or "attest", attest, counts=["launches"] if uses_gpu else [])

    def judged(self, group: str, samples: list[Samples], clock: str = "wall clock") -> Figures:
        target = None if self.options.level else TARGETS.get(group)
        summary, control = (
            summarize(f"{group}, {clock}", side, [own for own in samples if own.side == side], aim)
            for side, aim in ((samples[0].side, target), (CONTROL.name, None))
        )
        show(summary, control)
        return {**asdict(summary), "control": asdict(control), "met": summary.is_met()}

    def whole_runs(self, group: str, side: Side, programs: dict[str, list[str]]) -> Iterator[Figures]:
        runs = [measure.whole_runs(name, own, side, self.options.rounds) for name, own in programs.items()]
        for clock in measure.CLOCKS:
            yield self.judged(group, [own for each in runs for own in each[clock]], clock)

    def evidence_of(self, side: Side, program: Sequence[str]) -> tuple[int, int]:
        """Its bytes, and the launches in it."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        subprocess.run(
            [self.options.warpguard, "keygen", "-o", folder / "k"], check=True, capture_output=True
        )
        saving = ["--save", str(folder / "evidence"), "--key", str(folder / "k.key")]
        measure.whole_run(replace(side, warpguard=[*side.warpguard, *saving]), program, folder)
        return (folder / "evidence").stat().st_size, measure.read_report(folder)["launches"]

    @cached_property
    def generating(self) -> Side:
        """Each request is learned twice: a first one may launch other kernels."""
        return self.attesting(GENERATION, uses_gpu=True, learned=REQUESTS * 2)


def gzip(bench: Bench) -> Iterator[Figures]:
    """Text with a language's spread of words."""
    generator = random.Random(1)
    words = ["".join(generator.choices("etaoinshrdlucmfw", k=generator.randint(2, 9))) for _ in range(20000)]
    chosen = generator.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=GZIP_BYTES // 6)
    (bench.folder / "text").write_text(" ".join(chosen))
    program = ["gzip", "--stdout", str(bench.folder / "text")]
    yield from bench.whole_runs("gzip", bench.attesting(program), {"gzip": program})


def cpython(bench: Bench) -> Iterator[Figures]:
    programs = {name: [*INTERPRETER, name, "20"] for name in ("json", "strings", "calls")}
    side = bench.attesting(INTERPRETER, learned=[*programs])
    yield from bench.whole_runs("cpython", side, programs)
    short, long = (bench.evidence_of(side, [*INTERPRETER, "calls", count])[0] for count in ("1", "10"))
    print(f"\nevidence of CPython: {short:,} bytes for 1 round, {long:,} for 10", flush=True)


def memory(bench: Bench) -> Iterator[Figures]:
    side, peaks = bench.attesting(INTERPRETER), []
    with ExitStack() as stack:
        worker = Worker(side, INTERPRETER, stack)
        for rounds in (SHORT_ROUNDS, 9 * SHORT_ROUNDS):
            for _ in range(rounds):
                worker.time("calls")
            pids = {"agent": worker.process.pid, "workload": measure.last_descendant(worker.process.pid)}
            peaks.append({name: measure.memory_of(pid)["peak_mib"] for name, pid in pids.items()})
        if objection := worker.finish():
            raise BenchError(f"memory: {objection}")
    print(f"\npeak memory under CPython, after {SHORT_ROUNDS} rounds and after {10 * SHORT_ROUNDS}")
    for name, short in peaks[0].items():
        long = peaks[1][name]
        met = long / short <= GROWTH_TARGET
        print(f"  {name:10}{short:8.1f} MiB{long:8.1f} MiB  {long / short:.3f}x", end="")
        print(f"  target {GROWTH_TARGET:.2f}x: {verdict(met)}", flush=True)
        yield {"group": "memory", "process": name, "short_mib": short, "long_mib": long, "met": met}


def generation(bench: Bench) -> Iterator[Figures]:
    samples = measure.steady_state(GENERATION, REQUESTS, [bench.generating], bench.options.rounds)
    yield bench.judged("generation", samples)


def start_up(bench: Bench) -> Iterator[Figures]:
    yield from bench.whole_runs(
        "start-up", bench.generating, {"to the first answer": [*GENERATION, REQUESTS[0]]}
    )


def evidence(bench: Bench) -> Iterator[Figures]:
    """The figure includes all that is told once: files, kernels and launch sites."""
    size, launches = bench.evidence_of(bench.generating, [*GENERATION, *REQUESTS * 3])
    met = bool(bench.options.level) or size <= BYTES_A_LAUNCH * launches
    print(
        f"\nevidence of text generation: {size:,} bytes, {launches:,} launches, {size / launches:.2f} each",
        end="",
    )
    print("" if bench.options.level else f"  target {BYTES_A_LAUNCH}: {verdict(met)}", flush=True)
    yield {"group": "evidence", "bytes": size, "launches": launches, "met": met}


def pytorch(bench: Bench) -> Iterator[Figures]:
    """Each workload is learned twice, with one step a round: a first step may launch other kernels."""
    names = [name for group in TORCH_GROUPS.values() for name in group]
    side = bench.attesting([*TORCH, "0"], uses_gpu=True, learned=[n for n in names for _ in range(2)])
    samples = measure.steady_state(TORCH, names, [side], bench.options.rounds)
    for group, workloads in TORCH_GROUPS.items():
        yield bench.judged(group, [own for own in samples if own.workload in workloads])


HOST_PARTS = {"gzip": gzip, "cpython": cpython, "memory": memory}
PARTS = {
    **HOST_PARTS,
    "generation": generation,
    "start-up": start_up,
    "evidence": evidence,
    "pytorch": pytorch,
}


def parse_options() -> argparse.Namespace:
    parser = parser_for(__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, help="default: all, or with no GPU those that need none")
    add("--level", choices=["function", "block"], help="trace in place of checking; these have no targets")
    add("--rounds", type=int, default=5, help="timed rounds of each workload (default: 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def run(options: argparse.Namespace, folder: Path) -> list[Figures]:
    try:
        gpu = measure.describe_gpu()
    except (OSError, subprocess.CalledProcessError):
        gpu = None
    print(f"GPU and driver: {gpu or 'none'}", flush=True)
    bench = Bench(options, folder)
    figures: list[Figures] = []
    for part in options.parts or (PARTS if gpu else HOST_PARTS):
        try:
            figures += PARTS[part](bench)
        except FAILURES as error:
            print(f"host.py: {part}: {error}", file=sys.stderr)
            figures.append({"group": part, "error": str(error), "met": False})
    save(options, gpu, figures)
    return figures


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        figures = run(options, Path(folder))
    if any("error" in each for each in figures):
        return 2
    return 0 if all(each["met"] for each in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
