"""Needs no GPU: every CUDA program compiles, and each build holds the kind of code that it is named for."""

import subprocess

import pytest
from gpu_harness import PROGRAMS, builds_of


@pytest.mark.parametrize(("program", "build"), [(p, b) for p in PROGRAMS for b in builds_of(p)])
def test_compiles(binaries, cuobjdump, program, build):
    listing = [cuobjdump, "--list-ptx" if build == "ptx" else "--list-elf", binaries[program, build].result()]
    listed = subprocess.run(listing, check=True, capture_output=True, text=True).stdout
    assert (".ptx" if build == "ptx" else ".cubin") in listed
