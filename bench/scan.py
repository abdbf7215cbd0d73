#!/usr/bin/env python3
"""Measures `warpguard scan`: its speed beside cuobjdump on libcurand, and its heap on libcublasLt."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MIB = 1 << 20
SPEED_TARGET = 100
HEAP_LIMIT = 1024 * MIB
SCANS_PER_ROUND = 5


def seconds_for(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.3f} s ({min(seconds):.3f} to {max(seconds):.3f})"


def measure_speed(scan: list[str], library: Path, rounds: int) -> bool:
    """Both tools read the sm_90 code alone and write all that they find, in turns."""
    reference = ["cuobjdump", "-sass", "-arch", "sm_90", str(library)]
    commands = {"all cores": [*scan, "--arch=sm_90", str(library)]}
    commands["one core"] = [*commands["all cores"], "--jobs=1"]
    theirs: list[float] = []
    ours: dict[str, list[float]] = {name: [] for name in commands}
    seconds_for(commands["all cores"])  # brings the library into the page cache
    for _ in range(rounds):
        theirs.append(seconds_for(reference))
        for name, command in commands.items():
            ours[name] += [seconds_for(command) for _ in range(SCANS_PER_ROUND)]
    ratios = {name: statistics.median(theirs) / statistics.median(ours[name]) for name in commands}
    print(f"{library.name}, sm_90: median (least to most)\n  cuobjdump -sass  {spread(theirs)}")
    for name in commands:
        print(f"  scan, {name:<9}  {spread(ours[name])}  {ratios[name]:.0f}x as fast")
    return ratios["all cores"] >= SPEED_TARGET


def resident_heap(pid: int) -> int:
    """Anonymous memory: the heap and the stacks, but not the mapped input."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("RssAnon:"):
            return int(line.split()[1]) * 1024
    return 0


def measure_heap(scan: list[str], library: Path, jobs: int) -> bool:
    """Sampling could miss a peak, so the kernel also holds the scan to the limit."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (HEAP_LIMIT, HEAP_LIMIT))

    start, peak = time.perf_counter(), 0
    command = [*scan, f"--jobs={jobs}", "--fail-on=fallback", str(library)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=limit) as process:
        while process.poll() is None:
            peak = max(peak, resident_heap(process.pid))
            time.sleep(0.005)
    seconds = time.perf_counter() - start
    print(f"{library.name}, all SMs, {jobs} jobs: {peak // MIB} MiB of heap, {seconds:.1f} s")
    # Running out of memory shows as an error, or as sites that fell back.
    return process.returncode in (0, 3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, help="the folder that holds libcurand.so and libcublasLt.so")
    parser.add_argument("--build", type=Path, default=os.environ.get("WARPGUARD_BUILD", ROOT / "build"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    scan = [str(arguments.build / "bin" / "warpguard"), "scan", "--format=json"]
    cores = min(len(os.sched_getaffinity(0)), 16)
    try:
        fast = measure_speed(scan, arguments.libraries / "libcurand.so", max(arguments.rounds, 1))
        small = [measure_heap(scan, arguments.libraries / "libcublasLt.so", n) for n in sorted({cores, 16})]
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"scan.py: {error}", file=sys.stderr)
        return 2
    print(f"at least {SPEED_TARGET}x as fast: {'met' if fast else 'MISSED'}")
    print(f"under {HEAP_LIMIT // MIB} MiB of heap: {'met' if all(small) else 'MISSED'}")
    return 0 if fast and all(small) else 1


if __name__ == "__main__":
    sys.exit(main())
