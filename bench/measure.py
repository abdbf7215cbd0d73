"""Times a program natively and under WarpGuard, in turns."""

import hashlib
import json
import os
import re
import resource
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ENVIRONMENT = {**os.environ, "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
WARM_UP_ROUNDS = 2


class BenchError(Exception):
    """A measurement could not be made."""


def read_report(folder: Path) -> Any:  # noqa: ANN401
    return json.loads((folder / "report.json").read_text())


def describe_gpu() -> str:
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.run(query, check=True, capture_output=True, text=True).stdout.strip()


def memory_of(pid: int) -> dict[str, float]:
    kib = dict(re.findall(r"^(Vm\w+):\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M))
    return {"peak_mib": int(kib["VmHWM"]) / 1024, "resident_mib": int(kib["VmRSS"]) / 1024}


def last_descendant(pid: int) -> int:
    """In a line of processes that each have one child."""
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                return last_descendant(int(status.parent.name))
    return pid


def learn(command: Sequence[str | Path], workloads: Sequence[str]) -> None:
    """Runs a `warpguard learn` command, whose program reads these workloads' names."""
    lines = "".join(f"{name}\n" for name in workloads)
    subprocess.run(command, input=lines, stdout=subprocess.DEVNULL, text=True, env=ENVIRONMENT, check=True)


@dataclass(frozen=True)
class Side:
    """A way to run a program: natively, or under `warpguard`, a command line with its options."""

    name: str
    warpguard: Sequence[str] = ()
    arguments: Sequence[str] = ()  # more for the program
    counts: Sequence[str] = ("launches",)  # of the report, none of which may be 0
    wrapper: Sequence[str] = ()  # another tool's command line

    def command(self, program: Sequence[str], folder: Path) -> list[str]:
        files = ["--report", str(folder / "report.json"), "--cache-dir", str(folder / "cache"), "--"]
        return [*self.wrapper, *self.warpguard, *(files if self.warpguard else []), *program, *self.arguments]

    def objection(self, status: int, folder: Path) -> str | None:
        """Why a finished run must not count. Code that ran unprotected would flatter the figures."""
        if status != 0:
            return f"{self.name} exited with {status}"
        if not self.warpguard:
            return None
        report = read_report(folder)
        if report["verdict"] != "pass" or not all(report[key] for key in self.counts):
            return f"verdict {report['verdict']} with { {key: report[key] for key in self.counts} }"
        return None


NATIVE = Side("native")
CONTROL = Side("control")  # a second native process, whose ratio shows the method's error


@dataclass
class Samples:
    """One workload on one side. The two lists pair up, round by round."""

    workload: str
    side: str
    native_seconds: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    rejected: str | None = None

    def add(self, native: tuple[float, str], own: tuple[float, str]) -> None:
        if own[1] != native[1]:
            self.rejected = "results differ from native"
        self.native_seconds.append(native[0])
        self.seconds.append(own[0])

    def extend(self, more: "Samples") -> None:
        self.native_seconds += more.native_seconds
        self.seconds += more.seconds
        self.rejected = self.rejected or more.rejected


class Worker:
    """A live process that times one round of each workload that it is sent."""

    def __init__(self, side: Side, program: Sequence[str], stack: ExitStack, patience: float = 3600) -> None:
        self.side, self.patience = side, patience
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        command, pipe = side.command(program, self.folder), subprocess.PIPE
        self.process = stack.enter_context(
            subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, env=ENVIRONMENT, start_new_session=True)
        )
        stack.callback(self.kill)
        self.failure: str | None = None

    def kill(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)

    def ask(self, workload: str) -> None:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):  # there will be no answer
            self.process.stdin.write(f"{workload}\n".encode())

    def answer(self, workload: str) -> tuple[float, str]:
        """The seconds of a whole round, even if it ran only a share of one, and the digest."""
        assert self.process.stdout is not None
        is_ready = not self.failure and select.select([self.process.stdout], [], [], self.patience)[0]
        words = self.process.stdout.readline().decode().split() if is_ready else []
        if len(words) not in (2, 3):
            self.failure = self.failure or f"the {self.side.name} process gave no result for {workload}"
            self.kill()
            raise BenchError(self.failure)
        return float(words[0]) / float(words[2] if len(words) == 3 else 1), words[1]

    def time(self, workload: str) -> tuple[float, str]:
        self.ask(workload)
        return self.answer(workload)

    def finish(self) -> str | None:
        """Why none of its rounds may count. Only WarpGuard's side has a verdict to wait for."""
        self.process.communicate()
        if self.failure:
            return self.failure if self.side.warpguard else None
        return self.side.objection(self.process.returncode, self.folder)


def rotated(count: int, turn: int) -> list[int]:
    """Each takes its turn at going first."""
    return [(turn + index) % count for index in range(count)]


def warm_up(workers: Sequence[Worker], workload: str) -> None:
    """All at once, since loading takes most of the time."""
    for _ in range(WARM_UP_ROUNDS):
        for worker in workers:
            worker.ask(workload)
        for worker in workers:
            with suppress(BenchError):
                worker.answer(workload)


def alternate(workers: Sequence[Worker], workload: str, rounds: int) -> list[Samples]:
    """The first worker is the native one. Another that fails has its samples rejected.

    A round's time depends on what ran just before it, so one that counts follows its own worker's."""
    samples = [Samples(workload, worker.side.name) for worker in workers[1:]]
    warm_up(workers, workload)
    for turn in range(rounds):
        answers = {}
        for index in rotated(len(workers), turn):
            with suppress(BenchError):
                workers[index].time(workload)
                answers[index] = workers[index].time(workload)
        if workers[0].failure:
            raise BenchError(workers[0].failure)
        for index, own in enumerate(samples, 1):
            if index in answers:
                own.add(answers[0], answers[index])
            else:
                own.rejected = workers[index].failure
    return samples


def finish(workers: Sequence[Worker], samples: Sequence[Samples]) -> None:
    """Ends the workers, and rejects the samples of each that did not end well."""
    objections = {worker.side.name: worker.finish() for worker in workers}
    for own in samples:
        own.rejected = own.rejected or objections[own.side] or objections[NATIVE.name]


def steady_state(
    program: Sequence[str], workloads: Sequence[str], sides: Sequence[Side], rounds: int
) -> list[Samples]:
    with ExitStack() as stack:
        workers = [Worker(side, program, stack) for side in (NATIVE, *sides, CONTROL)]
        samples = [own for workload in workloads for own in alternate(workers, workload, rounds)]
        finish(workers, samples)
    return samples


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


CLOCKS = {"wall clock": time.perf_counter, "CPU time": cpu_of_children}


def whole_run(side: Side, program: Sequence[str], folder: Path) -> dict[str, tuple[float, str]]:
    """By each clock: the seconds, and a digest of the output."""
    starts = {name: clock() for name, clock in CLOCKS.items()}
    done = subprocess.run(side.command(program, folder), stdout=subprocess.PIPE, env=ENVIRONMENT)
    seconds = {name: clock() - starts[name] for name, clock in CLOCKS.items()}
    if objection := side.objection(done.returncode, folder):
        raise BenchError(f"{Path(program[0]).name}: {objection}")
    return {name: (seconds[name], hashlib.sha256(done.stdout).hexdigest()) for name in CLOCKS}


def whole_runs(workload: str, program: Sequence[str], side: Side, rounds: int) -> dict[str, list[Samples]]:
    """By each clock, for the side and the control: from start to exit and verdict, with a filled cache."""
    sides = (NATIVE, side, CONTROL)
    samples = {name: [Samples(workload, each.name) for each in sides[1:]] for name in CLOCKS}
    with tempfile.TemporaryDirectory() as folder:
        whole_run(side, program, Path(folder))
        for turn in range(rounds):
            order = rotated(len(sides), turn)
            answers = {index: whole_run(sides[index], program, Path(folder)) for index in order}
            for name, of_sides in samples.items():
                for index, own in enumerate(of_sides, 1):
                    own.add(answers[0][name], answers[index][name])
    return samples
