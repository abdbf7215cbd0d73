"""The programs that evaluate.py times, and the ways to run them."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import measure
from measure import Side

HERE = Path(__file__).resolve().parent
TORCH = [sys.executable, str(HERE / "libraries.py")]
GROUPS = {
    "networks": "resnet-50 inception-v3 vgg-19 ssd-mobilenet yolo-tiny pose super-resolution u-net",
    "libraries": "resnet50-batch-64 resnet50-batch-1 transformer transformer-short transformer-training "
    "graph-replay tiny-launches matmul fft eigh float64-math",
    "branching": "sort integer-division",
    "operations": "softmax top-k cholesky prefix-sum bicubic log-gamma "
    "qr embedding-bag unique argmax nonzero cross-entropy",
    "calls": "direct nested pointer virtual",
    "recursion": "chain tree",
    "rendering": "list hierarchy",
    "simulations": "stencil lattice-boltzmann molecular-dynamics conjugate-gradient short-kernels",
    "work": "work-4 work-32 work-256 work-2048",
    "loops": "loops-2 loops-16 loops-128 loops-1024",
    "launches": "launches-1 launches-10 launches-100 launches-1000",
}
WORKLOADS = {group: names.split() for group, names in GROUPS.items()}
LAUNCH_BOUND = {
    *WORKLOADS["networks"],
    *WORKLOADS["launches"],
    *["resnet50-batch-1", "transformer-short", "graph-replay", "tiny-launches", "short-kernels", "loops-2"],
}
TARGETS = {
    ("libraries", "run"): 1.02,
    ("calls", "run"): 1.03,
    ("recursion", "run"): 1.25,
    ("calls and recursion", "attest"): 1.15,
    ("rendering", "attest"): 1.10,
    ("libraries", "function"): 1.05,
    ("calls and recursion", "function"): 10.0,
    ("rendering", "function"): 3.0,
    ("libraries", "block"): 3.0,
    ("operations", "block"): 4.0,
    ("simulations", "block"): 4.0,
}
SIDES = ["run", "attest", "full", "function", "block", "empty", "sanitizer"]
TRACING = ["function", "block"]
NEED_A_MODEL = {"attest", *TRACING}
MICRO = ["work", "loops", "launches"]
# Elsewhere they take minutes, and on the kernels that only call they show nothing that `work-4` does not.
ONLY_ON = {
    "block": ("networks", "libraries", "branching", "operations", "simulations", *MICRO),
    "full": ("networks", "libraries", "simulations"),
    "sanitizer": ("networks", "simulations", *MICRO),
    "empty": tuple(MICRO),
}
# These run only a share of a round's steps, and differ from native by far more than processes do.
SLOW = {"sanitizer": 0.0}


@dataclass(frozen=True)
class Program:
    name: str
    groups: tuple[str, ...]
    source: str | None = None  # else it is PyTorch's
    flags: tuple[str, ...] = ()
    suffix: str = ""  # of its workloads' names


PROGRAMS = [
    Program("whole", ("calls", "recursion"), "kernels.cu"),
    Program("rdc", ("calls", "recursion"), "kernels.cu", ("-rdc=true",), " -rdc"),
    Program("path-tracer", ("rendering",), "path_tracer.cu"),
    Program("path-tracer-rdc", ("rendering",), "path_tracer.cu", ("-rdc=true",), " -rdc"),
    Program("pytorch", ("networks", "libraries", "branching", "operations")),
    Program("simulations", ("simulations",), "simulations.cu"),
    Program("micro", tuple(MICRO), "micro.cu"),
]


def group_of(workload: str) -> str:
    return next(group for group, names in WORKLOADS.items() if workload in names)


def takes(workload: str, side: str) -> bool:
    return side not in ONLY_ON or group_of(workload) in ONLY_ON[side]


def nvcc(source: str, output: Path, *flags: str) -> None:
    subprocess.run(["nvcc", "-std=c++17", "-arch=native", *flags, HERE / source, "-o", output], check=True)


def build(program: Program, folder: Path) -> list[str]:
    """Gives its command."""
    if not program.source:
        return TORCH
    nvcc(program.source, folder / program.name, *program.flags)
    if program.name == "micro":
        nvcc("micro_kernels.cu", folder / "micro.cubin", "-cubin")
    return [str(folder / program.name)]


def learn(warpguard: Path, command: list[str], workloads: list[str], folder: Path) -> None:
    """Two rounds of one step each: a first step may launch other kernels than the rest."""
    options = ["-o", str(folder / "model"), "--cache-dir", str(folder / "cache")]
    measure.learn([warpguard, "learn", *options, "--", *command, "0"], [n for n in workloads for _ in "12"])


def side_of(name: str, warpguard: Path, folder: Path, *more: str) -> Side:
    """`folder` holds what build() and learn() made."""
    share = [str(SLOW[name])] if name in SLOW else []
    if name == "attest":
        return Side(name, [str(warpguard), "attest", "--model", str(folder / "model"), *more])
    if name in TRACING:
        options = ["--model", str(folder / "model"), "--host", "off", "--level", name, *more]
        return Side(name, [str(warpguard), "attest", *options], share)
    if name in ("run", "full"):
        return Side(name, [str(warpguard), "run", "--profile", "full" if name == "full" else "default"])
    if name == "sanitizer":
        wrapper = ["compute-sanitizer", "--tool=memcheck", f"--log-file={folder / 'sanitizer.log'}"]
        return Side(name, arguments=share, wrapper=wrapper)
    tool, cubin = warpguard.parent.parent / "tests" / "trace_cubin", folder / "empty.cubin"
    subprocess.run([tool, "empty", "16", folder / "micro.cubin", cubin], check=True, capture_output=True)
    return Side(name, arguments=["1", str(cubin)])
