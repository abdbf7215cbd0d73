#!/usr/bin/env python3
"""Measures the time from the end of a step's GPU work until a monitor in another process has its allow. The
host is checked too. docs/performance.md describes the method."""

import argparse
import math
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import measure
from command import Figures, parser_for, run_on_gpu
from measure import BenchError, Side

HERE = Path(__file__).resolve().parent
# How the workload makes its checkpoints, and whether `serve` on loopback verifies them.
CASES = {"marked": ("mark", False), "synchronized": ("synchronize", False), "remote": ("mark", True)}
PERCENTILES = {"p50": 0.5, "p99": 0.99, "p99.9": 0.999, "max": 1.0}
LOCAL_TARGETS_MS = {"p99": 2.0, "p99.9": 5.0}
PIPE = subprocess.PIPE


def build(warpguard: Path, folder: Path) -> None:
    lib = warpguard.parent.parent / "lib"
    flags = ["-O2", f"-I{HERE.parent / 'include'}", f"-L{lib}", "-lwarpguard", "-Xlinker", f"-rpath={lib}"]
    subprocess.run(
        ["nvcc", "-arch=native", HERE / "checkpoints.cu", *flags, "-o", folder / "work"], check=True
    )
    subprocess.run(["gcc", HERE / "checkpoints_monitor.c", *flags, "-o", folder / "monitor"], check=True)
    learning: list[str | Path] = [warpguard, "learn", "-o", folder / "model", "--cache-dir", folder / "cache"]
    measure.learn([*learning, "--", folder / "work", "mark"], ["", ""])


@contextmanager
def verifier(warpguard: Path, folder: Path) -> Iterator[list[str]]:
    """Runs `serve`, and gives the options with which `attest` uses it."""
    for name in ("verifier", "prover"):
        subprocess.run([warpguard, "keygen", "-o", folder / name], check=True, capture_output=True)
    options = "--listen 127.0.0.1:0 --model model --key verifier.key --trust prover.pub --store results.db"
    with subprocess.Popen(
        [warpguard, "serve", *options.split()], cwd=folder, stdout=PIPE, text=True
    ) as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().removeprefix("listening on ").strip()
            yield ["--verifier", address, "--trust", "verifier.pub", "--key", "prover.key"]
        finally:
            server.terminate()


def latencies_ms(case: str, options: argparse.Namespace, folder: Path) -> list[float]:
    way, is_remote = CASES[case]
    with ExitStack() as stack:
        link = stack.enter_context(verifier(options.warpguard, folder)) if is_remote else []
        attest = [str(options.warpguard), "attest", "--model", "model", "--monitor", "gate", *link]
        side = Side(case, attest)
        command = side.command([str(folder / "work"), way], folder)
        with subprocess.Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE) as run:
            monitor = [str(folder / "monitor"), "gate", way, str(options.seconds), "latencies"]
            status = subprocess.run(monitor, cwd=folder, stdin=run.stdout, stdout=run.stdin).returncode
            if status != 0:
                run.terminate()
            run.communicate()
    if objection := "a step was not allowed" if status else side.objection(run.returncode, folder):
        raise BenchError(f"{case}: {objection}")
    return [int(line) / 1e6 for line in (folder / "latencies").read_text().split()]


def figures_of(case: str, samples: list[float]) -> Figures:
    ranked = sorted(samples)
    found = {name: ranked[math.ceil(share * len(ranked)) - 1] for name, share in PERCENTILES.items()}
    targets = {} if CASES[case][1] else LOCAL_TARGETS_MS
    met = all(found[name] <= most for name, most in targets.items())
    cells = "".join(f"  {name} {value:.3f}" for name, value in found.items())
    outcome = f"  targets {targets}: {'met' if met else 'MISSED'}" if targets else ""
    print(f"{case:13}{len(samples):6} steps, in ms:{cells}{outcome}", flush=True)
    return {"case": case, **found, "met": met, "milliseconds": samples}


def parse_options() -> argparse.Namespace:
    parser = parser_for(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=CASES, default=list(CASES), help="default: all")
    add("--seconds", type=float, default=6, help="timed, of each case (default: 6)")
    options = parser.parse_args()
    if options.seconds < 0.1:
        parser.error("--seconds must be at least 0.1")
    options.only = list(dict.fromkeys(options.only))
    return options


def run(options: argparse.Namespace, folder: Path) -> list[Figures]:
    build(options.warpguard, folder)
    return [figures_of(case, latencies_ms(case, options, folder)) for case in options.only]


if __name__ == "__main__":
    sys.exit(run_on_gpu(parse_options(), run))
