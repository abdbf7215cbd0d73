"""What the GPU tests share: the table of CUDA programs, and running a command natively or protected."""

import json
import os
import shlex
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
PROFILES = ["default", "full"]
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
    "child_kernels": ["-rdc=true"],
    "full_blocks": ["-maxrregcount=64"],
    "no_room": ["-maxrregcount=32"],
    "processes": ["-lcuda"],
}
PROGRAMS = sorted(source.stem for source in FIXTURES.glob("*.cu"))


def builds_of(program):
    """Child kernels need the device linker, so they have no whole-program or PTX-only build."""
    return ["rdc", "debug"] if program == "child_kernels" else list(BUILDS)


def nvcc_arguments(program, build, sm):
    flags = dict.fromkeys([*BUILDS[build].format(sm=sm).split(), *EXTRA_FLAGS.get(program, [])])
    return ["-std=c++17", FIXTURES / f"{program}.cu", *flags]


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
        summary = {key: self.report[key] for key in ("verdict", "launches") if key in self.report}
        workload = self.command[self.command.index("--") + 1 :] if "--" in self.command else self.command
        lines = [f"exit {self.status} {summary or ''}: {shlex.join(workload)}"]
        lines += [f"out: {line}" for line in self.stdout.splitlines()[-3:]]
        lines += [f"err: {line}" for line in self.stderr.splitlines()[-8:]]
        return "\n".join(line[:240] for line in lines)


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


def run_protected(warpguard, folder, command, profile, mode="enforce", environment=None):
    report = folder / "report.json"
    options = ["--mode", mode, "--profile", profile, "--report", report, "--cache-dir", folder / "cache"]
    outcome = run_command([warpguard, "run", *options, "--", *command], environment)
    if report.exists() and report.stat().st_size > 0:
        outcome.report = json.loads(report.read_text())
    return outcome


def expect(condition, what, outcome):
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(f"{what}\n{outcome}")


def expect_output(outcome, stdout, status=0):
    __tracebackhide__ = True
    expect(outcome.status == status, f"expected exit {status}", outcome)
    got = outcome.stdout.splitlines()
    missing = [line for line in stdout.splitlines() if line not in got]
    expect(outcome.stdout == stdout, f"the output differs; it lacks {missing[:6]}", outcome)


def expect_pass(outcome, stdout):
    __tracebackhide__ = True
    expect_output(outcome, stdout)
    expect(outcome.report.get("verdict") == "pass", "expected the verdict pass", outcome)
    expect(outcome.report["violations"] == [], "expected no violation", outcome)
    expect(outcome.report["launches"] > 0, "expected launches to be counted", outcome)
