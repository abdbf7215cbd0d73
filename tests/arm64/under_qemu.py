"""A pytest plugin for a cross-build: programs start under qemu, and workloads use an AArch64 Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(os.environ["WARPGUARD_BUILD"]).resolve() / "tests" / "arm64"
SYSROOT = (FOLDER / "root/usr/bin").resolve().parent.parent
AARCH64 = b"\xb7\x00"
PROGRAMS = ("bash", "gzip", "perl", "sort", "xz")  # that tests trace
INCLUDES = f"-idirafter {SYSROOT}/usr/include -idirafter {SYSROOT}/usr/include/aarch64-linux-gnu"
SEARCH = f"{INCLUDES} -L{SYSROOT}/usr/lib/aarch64-linux-gnu"
ENVIRONMENT = {
    "WARPGUARD_EMULATOR": str(FOLDER / "emulate"),
    "WARPGUARD_HOST_CC": f"aarch64-linux-gnu-gcc {SEARCH}",
    "WARPGUARD_HOST_CXX": f"aarch64-linux-gnu-g++ {SEARCH}",
    "WARPGUARD_HOST_CLANG": "clang --target=aarch64-linux-gnu",
}

# The start of a test's id, and why qemu cannot run it.
CANNOT = {}


def is_emulated(program):
    path = shutil.which(program)
    if path is None:
        return False
    with open(path, "rb") as file:
        start = file.read(20)
    return start.startswith(b"\x7fELF") and start[18:] == AARCH64


class Popen(subprocess.Popen):
    def __init__(self, args, *more, **options):
        if isinstance(args, list | tuple) and is_emulated(args[0]):
            args = [FOLDER / "emulate", *args]
        super().__init__(args, *more, **options)


def pytest_load_initial_conftests():
    subprocess.Popen = Popen
    sys.executable = str((SYSROOT / "usr/bin/python3").resolve())
    which = shutil.which
    shutil.which = lambda name: which(name, path=SYSROOT / "usr/bin" if name in PROGRAMS else None)
    os.environ.update(ENVIRONMENT)


def pytest_collection_modifyitems(items):
    for item in items:
        for start, reason in CANNOT.items():
            if item.nodeid.startswith(f"tests/{start}"):
                item.add_marker(pytest.mark.skip(reason=reason))
