"""A pytest plugin, for a cross-build: AArch64 programs start under qemu, and workloads use an AArch64 Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(os.environ["WARPGUARD_BUILD"]).resolve() / "tests" / "arm64"
AARCH64 = b"\xb7\x00"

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


def pytest_configure():
    subprocess.Popen = Popen
    sys.executable = str((FOLDER / "root/usr/bin/python3").resolve())


def pytest_collection_modifyitems(items):
    for item in items:
        for start, reason in CANNOT.items():
            if item.nodeid.startswith(f"tests/{start}"):
                item.add_marker(pytest.mark.skip(reason=reason))
