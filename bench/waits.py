#!/usr/bin/env python3
"""Times what a user waits for, through the command, the C library and Python, on a small and a large input,
against its floor. No GPU."""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import scaling_cases
import scaling_sources as sources
from command import BUILD, FAILURES
from measure import rotated
from scaling_cases import Command, Workshop
from summary import show_table

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from support.harness.python import install_package

LOADS, LAUNCHES, RULES, STEPS = 2000, 5_000_000, 20_000, 10_000
PYTHON: Command = ["/usr/bin/python3", "-c"]
INTERPRETER = [*PYTHON, "import json, ssl, sqlite3"]

GATED = """
import sys, warpguard
from fake_cuda import context, function, launch, module
context()
kernel, monitor = function(module("step.cubin"), "k0"), sys.argv[2:] and warpguard.Monitor(sys.argv[2])
for step in range(1, int(sys.argv[1]) + 1):
    launch(kernel)
    warpguard.mark(0, step)
    assert not monitor or monitor.wait(step, 10)
"""


class Wait(NamedTuple):
    name: str
    arguments: Command  # of `warpguard`; what they write to `out` is removed each time
    floor: Command  # the program by itself, or else hashing the input
    caller: Sequence[str | Path] = ()  # takes the place of `warpguard`


def hashing(*paths: str | Path) -> Command:
    return ["openssl", "dgst", "-sha256", *paths]


def through_libraries(shop: Workshop, wait: Wait, in_c: Command, in_python: str) -> Iterator[Wait]:
    yield wait
    yield Wait(f"{wait.name}, from C", in_c, wait.floor, [shop.build / "tests" / "call_offline"])
    caller = [*PYTHON, f"import warpguard; warpguard.{in_python}.verdict"]
    yield Wait(f"{wait.name}, from Python", [], wait.floor, caller)


def supervised(shop: Workshop, name: str, program: Command) -> Iterator[Wait]:
    shutil.rmtree(shop.folder / "model", ignore_errors=True)
    warm: Command = ["--cache-dir=cache", "--", *program]
    shop.prepare("learn", "-o", "model", *warm)
    yield Wait(f"learn, {name}", ["learn", "-o", "out/model", "--", *program], program)
    yield Wait(f"run, {name}", ["run", *warm], program)
    yield Wait(f"attest, {name}, cold", ["attest", "--model=model", "--", *program], program)
    yield Wait(f"attest, {name}", ["attest", "--model=model", *warm], program)


def start_up(shop: Workshop, _: Path) -> Iterator[Wait]:
    yield from supervised(shop, "one launch", shop.repeater("launches", 1))
    yield from supervised(shop, "Python", INTERPRETER)


def loads(shop: Workshop, _: Path) -> Iterator[Wait]:
    checked = shop.write("checked.cubin", shop.distinct_cubins(1)[0])
    for name, cubin in (("plain", shop.cubin(sources.plain_kernels(1))), ("checked", checked)):
        program: Command = [shop.repeater("reloads", LOADS)[0], cubin, "reloads", str(LOADS)]
        yield from (
            each for each in supervised(shop, f"{LOADS:,} {name} loads", program) if "cold" not in each.name
        )


def verify(shop: Workshop, _: Path) -> Iterator[Wait]:
    for name, count in (("one launch", 1), (f"{LAUNCHES:,} launches", LAUNCHES)):
        program: Command = ["--", *shop.repeater("launches", count)]
        shop.prepare("learn", "-o", "model", *program)
        shop.prepare("attest", "--model=model", f"--save=saved-{count}", *program)
        saved = f"saved-{count}"
        wait = Wait(f"verify, {name}", ["verify", "--model=model", saved], hashing(saved))
        yield from through_libraries(
            shop, wait, ["verify", saved, "model", "", ""], f"verify({saved!r}, 'model')"
        )


def files(shop: Workshop, library: Path) -> Iterator[Wait]:
    for name, path in (
        ("a cubin", shop.write("small.cubin", shop.distinct_cubins(1)[0])),
        (library.name, library),
    ):
        wait = Wait(f"scan, {name}", ["scan", "--arch=sm_90", "--format=json", path], hashing(path))
        in_python = f"scan({str(path)!r}, arch='sm_90')"
        yield from through_libraries(shop, wait, ["scan", path, "sm_90", "", "0"], in_python)
        yield Wait(f"harden, {name}", ["harden", "--arch=sm_90", path, "-o", "out"], hashing(path))


def policies(shop: Workshop, _: Path) -> Iterator[Wait]:
    scaling_cases.policy(shop, RULES)
    for name, model in (("1 rule", "few"), (f"{RULES:,} rules", "model")):
        yield Wait(
            f"policy diff, {name}", ["policy", "diff", model, model], hashing(*[f"{model}/policy.json"] * 2)
        )


def gate(shop: Workshop, _: Path) -> Iterator[Wait]:
    shop.write("step.cubin", shop.distinct_cubins(1)[0])
    program = [*PYTHON, GATED]
    shop.prepare("learn", "-o", "model", "--host=off", "--", *program, "2")
    attest: Command = ["attest", "--model=model", "--host=off", "--cache-dir=cache", "--monitor=gate", "--"]
    for name, count in (("one step", 1), (f"{STEPS:,} steps", STEPS)):
        yield Wait(f"the gate, {name}", [*attest, *program, str(count), "gate"], [*program, str(count)])


PARTS: dict[str, Callable[[Workshop, Path], Iterator[Wait]]] = {
    "start-up": start_up,
    "loads": loads,
    "verify": verify,
    "files": files,
    "policy": policies,
    "gate": gate,
}


def milliseconds(shop: Workshop, command: Command) -> float:
    shutil.rmtree(shop.folder / "out", ignore_errors=True)
    (shop.folder / "out").unlink(missing_ok=True)
    start = time.perf_counter()
    shop.run(*command)
    return 1000 * (time.perf_counter() - start)


def row_of(shop: Workshop, wait: Wait, rounds: int) -> list[str]:
    """The first round is dropped: it fills the caches."""
    commands: list[Command] = [wait.floor, [*(wait.caller or [shop.warpguard]), *wait.arguments]]
    times: list[list[float]] = [[] for _ in commands]
    for turn in range(rounds + 1):
        for index in rotated(len(commands), turn):
            times[index].append(milliseconds(shop, commands[index]))
    return [wait.name, *(f"{median(own):.0f} ({min(own):.0f}-{max(own):.0f})" for _, *own in times)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD, help="a build with the tests' fake driver")
    parser.add_argument("--library", type=Path, default=Path("/usr/local/cuda/lib64/libnccl.so.2"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = [["Wait", "Floor, ms", "WarpGuard, ms"]]
    try:
        for part in options.parts:
            with tempfile.TemporaryDirectory() as folder:
                shop = Workshop(options.build.resolve(), Path(folder))
                shop.environment["PYTHONPATH"] += f":{install_package(shop.build, shop.folder)}"
                rows += [
                    row_of(shop, wait, options.rounds)
                    for wait in PARTS[part](shop, options.library.absolute())
                ]
    except FAILURES as error:
        print(f"waits.py: {error}", file=sys.stderr)
        return 2
    show_table(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
