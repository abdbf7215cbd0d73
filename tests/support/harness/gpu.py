"""What the GPU tests share: the table of CUDA programs, and running a command natively or protected."""

import json
import os
import select
import shlex
import shutil
import signal
import subprocess
from dataclasses import dataclass, field
from functools import cache

from support.paths import TESTS

FIXTURES = TESTS / "gpu" / "fixtures"
PROFILES = ["default", "full"]
SUMMARY_KEYS = ["verdict", "level", "launches", "gpu_records", "violation_count", "gap_count", "failure"]
VIOLATION = 86
TIMEOUT_S = float(os.environ.get("WARPGUARD_GPU_TIMEOUT", "300"))

BUILDS = {
    "whole": "-gencode=arch=compute_{sm},code=sm_{sm}",
    "rdc": "-gencode=arch=compute_{sm},code=sm_{sm} -rdc=true",
    "debug": "-gencode=arch=compute_{sm},code=sm_{sm} -G",
    "ptx": "-gencode=arch=compute_{sm},code=compute_{sm}",
}
EXTRA_FLAGS = {
    "calls": ["--jump-table-density=50"],
    "changed_slot": ["-maxrregcount=32"],
    "child_kernels": ["-rdc=true"],
    "device_sort": ["-rdc=true"],
    "five_classes": ["-O2", "--no-compress", "--cudart=static", "-Xlinker=--strip-all"],
    "full_blocks": ["-maxrregcount=64"],
    "launch_faults": ["-O2", "--no-compress", "--cudart=static", "-Xlinker=--strip-all"],
    "loose_calls": ["-maxrregcount=32"],
    "plain_code_fault": ["--no-compress"],
    "no_room": ["-maxrregcount=32"],
    "processes": ["-lcuda"],
}
FEWER_BUILDS = {
    "binding": ["whole", "rdc"],
    "changed_slot": ["whole", "rdc"],
    "code_faults": ["rdc"],  # only there is a pointer to a function its address
    "child_kernels": ["rdc", "debug"],  # they need the device linker
    "device_sort": ["rdc"],
    "endings": ["whole"],
    "five_classes": ["whole"],
    "last_words": ["whole"],
    "launch_faults": ["whole", "rdc"],
    "plain_code_fault": ["whole"],
    "loose_calls": ["rdc"],
    "ring_faults": ["whole", "rdc"],
    "tallies": ["whole", "rdc"],
}
PROGRAMS = sorted(source.stem for source in FIXTURES.glob("*.cu"))


def builds_of(program):
    return FEWER_BUILDS.get(program, list(BUILDS))


def nvcc_arguments(program, build, sm):
    flags = dict.fromkeys([*BUILDS[build].format(sm=sm).split(), *EXTRA_FLAGS.get(program, [])])
    return ["-std=c++17", FIXTURES / f"{program}.cu", *flags]


def describe_violation(violation):
    """The names come last, where a long line is cut."""
    keys = ["class", "kind", "lanes", "expected", "observed", "site", "kernel"]
    return "violation: " + " | ".join(str(violation[key])[:90] for key in keys if key in violation)


@dataclass
class Outcome:
    command: list
    status: int
    stdout: str
    stderr: str
    report: dict = field(default_factory=dict)

    def __repr__(self):
        return f"<exit {self.status}>"

    def __str__(self):
        """The few lines that explain a failure."""
        summary = {key: self.report[key] for key in SUMMARY_KEYS if self.report.get(key)}
        workload = self.command[self.command.index("--") + 1 :] if "--" in self.command else self.command
        lines = [f"exit {self.status} {summary or ''}: {shlex.join(workload)}"]
        lines += map(describe_violation, self.report.get("violations", [])[:3])
        lines += [f"gap: {gap['reason']}" for gap in self.report.get("gaps", [])[:3]]
        lines += [f"out: {line}" for line in self.stdout.splitlines()[-3:]]
        lines += [f"err: {line}" for line in self.stderr.splitlines()[-8:]]
        return "\n".join(line[:320] for line in lines)


def run_command(command, environment=None):
    command = [str(word) for word in command]
    with subprocess.Popen(
        command,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            stdout, stderr = process.communicate()
            stderr += f"\nkilled after {TIMEOUT_S:g} s"
    return Outcome(command, process.returncode, stdout, stderr)


def read_report(path):
    return json.loads(path.read_text()) if path.exists() and path.stat().st_size > 0 else {}


def run_reporting(warpguard, subcommand, report, *arguments, environment=None):
    outcome = run_command([warpguard, subcommand, "--report", report, *arguments], environment)
    outcome.report = read_report(report)
    return outcome


def run_protected(warpguard, folder, command, profile, mode="enforce", environment=None, options=()):
    arguments = [
        "--mode",
        mode,
        "--profile",
        profile,
        "--cache-dir",
        folder / "cache",
        *options,
        "--",
        *command,
    ]
    return run_reporting(warpguard, "run", folder / "report.json", *arguments, environment=environment)


@cache
def visible_sm():
    """The first GPU's SM as a number, or None."""
    if shutil.which("nvidia-smi") is None:
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    return int(done.stdout.replace(".", "")) if done.returncode == 0 else None


def ends_within(pidfd, seconds):
    """Closes the descriptor, and kills a process that has not ended."""
    ended = bool(select.select([pidfd], [], [], seconds)[0])
    if not ended:
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    os.close(pidfd)
    return ended


def expect(condition, what, outcome):
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(f"{what}\n{outcome}")


def expect_output(outcome, stdout, status=0):
    __tracebackhide__ = True
    expect(outcome.status == status, f"expected exit {status}", outcome)
    got = set(outcome.stdout.splitlines())
    missing = [line for line in stdout.splitlines() if line not in got]
    expect(outcome.stdout == stdout, f"the output differs; it lacks {missing[:6]}", outcome)


def expect_pass(outcome, stdout):
    __tracebackhide__ = True
    expect_output(outcome, stdout)
    expect(outcome.report.get("verdict") == "pass", "expected the verdict pass", outcome)
    expect(outcome.report["violations"] == [], "expected no violation", outcome)
    missed = outcome.report.get("loaded_code", {}).get("first_miss")
    expect(not missed, f"loaded code was not read back: {missed}", outcome)
    expect(outcome.report["launches"] > 0, "expected launches to be counted", outcome)
