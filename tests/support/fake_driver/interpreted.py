"""A workload whose kernels really run: the interpreter gets the cubin that the fake driver was given, and
writes to the agent's own rings. Each launch is one warp, and prints the values that its lanes gave.

With $CUT_SHORT, a warp stops for good after its first transfer through a register.

usage: interpreted.py CUBIN LISTINGS KERNEL:CHOICE[,CHOICE...][:UNIFORM]...
"""

import ctypes
import os
import shutil
import struct
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from fake_cuda import call, context, cuda, function, module

from support.harness.sass import IO, output
from support.interpreter import warp as warps
from support.interpreter.cubin import Cubin
from support.interpreter.image import load
from support.interpreter.memory import Memory
from support.interpreter.operands import LANES, MASK

SM = 90
warps.GRID_SIZE, warps.BLOCK_SIZE = (1, 1, 1), (LANES, 1, 1)


class SharedMemory(Memory):
    """A global address that is not the kernel's own is one of this process.

    The agent waits only briefly for a record that has been begun, and the interpreter is slow. So stores are
    held back, in their order, until the warp reads a word that it has touched, as it does when it waits."""

    held: dict  # values by address
    touched: set

    def flush(self):
        for word, value in [(ctypes.c_uint32.from_address(at), value) for at, value in self.held.items()]:
            word.value = value
        self.held, self.touched = {}, set()

    def is_shared(self, space, address):
        return space == "global" and not any(address in region for region in self.regions)

    def load(self, space, lane, address, words):
        if self.is_shared(space, address):
            places = range(address, address + 4 * words, 4)
            if not self.touched.isdisjoint(places):
                self.flush()
            self.touched.update(places)
            return int.from_bytes(ctypes.string_at(address, 4 * words), "little")
        return super().load(space, lane, address, words)

    def store(self, space, lane, address, words, value):
        if not self.is_shared(space, address):
            return super().store(space, lane, address, words, value)
        for i in reversed(range(words)):  # a record's first word says that it is whole
            self.held.pop(address + 4 * i, None)
            self.held[address + 4 * i] = value >> 32 * i & MASK
            self.touched.add(address + 4 * i)
        return None


def run_warp(image, original, kernel, choices, uniform, grid_id):
    warp = warps.Warp(image, original, kernel, struct.pack("<QI", IO, uniform), grid_id)
    warp.block, warp.warp_in_block, warp.memory.__class__ = (0, 0, 0), 0, SharedMemory
    warp.memory.held, warp.memory.touched = {}, set()
    io = struct.pack("<129I", *[0] * LANES, *(choices * LANES)[:LANES], *[0] * (2 * LANES + 1))
    warp.memory.map(IO, len(io), io)
    warp.run(until=lambda warp: warp.transfers and "CUT_SHORT" in os.environ)
    warp.memory.flush()
    if warp.trapped:
        time.sleep(600)  # until the agent ends the process
    return sorted(set(output(warp)))


def main(path, listings, *steps):
    nvdisasm = shutil.which("nvdisasm")
    context()
    loaded = module(path)
    (given,) = Path(os.environ["FAKE_DUMP"]).glob(f"{os.getpid():010}-*")
    (image,) = (original,) = load([Cubin(Path(path).read_bytes())], SM, nvdisasm, Path(listings))
    if given.read_bytes() != original.cubin.data:
        with tempfile.TemporaryDirectory() as folder:
            (image,) = load([Cubin(given.read_bytes())], SM, nvdisasm, Path(folder))
    for grid_id, step in enumerate(steps, 1):
        kernel, choices, uniform = [*step.split(":"), 0][:3]
        assert cuda.cuLaunchKernel(function(loaded, kernel), 1, 1, 1, LANES, 1, 1, 0, None, None, None) == 0
        choices = [int(choice) for choice in choices.split(",")]
        print(kernel, *run_warp(image, original, kernel, choices, int(uniform), grid_id), flush=True)
        call("cuCtxSynchronize")


main(*sys.argv[1:])
