"""Runs traced kernels in the interpreter, with a stand-in for the agent that drains their rings."""

import struct
from collections import namedtuple

from support.harness.hand_edits import BRA, displacement, opcode
from support.harness.sass import ALL_LANES, PROBE
from support.interpreter.cubin import WORD, Cubin, field
from support.interpreter.image import Image, load
from support.interpreter.warp import BLOCK, GRID_ID, GRID_SIZE

LEVELS = ["function", "block"]

# The binding of tools/binding.h, and the layout of src/wire/trace.h.
TRACE, COUNTERS, RINGS, STRIDE, BEAT = 0x7F21_FFFF_F000, 0x3_0200_0000, 32, 128, 256
TABLE_SIZE, TALLIES = 2048, COUNTERS + RINGS * STRIDE
PATHS = TALLIES + RINGS * TABLE_SIZE * 8
COUNTERS_END = PATHS + RINGS * TABLE_SIZE * 16
RING_SIZE = 16
TRACE_END = TRACE + RINGS * (STRIDE + 16 * RING_SIZE)
BLOCK_NUMBER = (BLOCK[2] * GRID_SIZE[1] + BLOCK[1]) * GRID_SIZE[0] + BLOCK[0]
OWN_RING = BLOCK_NUMBER % RINGS
ENTER, POINT, EXIT, CALLEE, BLOCK_SIZES, STRETCH = 0, 1, 2, 4, 6, 7

Kernel = namedtuple("Kernel", "identity outcome reason")


class Traced:
    """A program's cubin, rewritten at one level."""

    def __init__(self, tools, program, level):
        self.tools, self.program, self.options = tools, program, (level, str(RING_SIZE))
        self.kernels = kernels_of(tools, program.cubin, level)
        self.cubin = Cubin(tools.output.read_bytes())
        (self.image,) = load([self.cubin], program.sm, tools.nvdisasm, tools.cache_dir)

    def launch(self, kernel, first_slot=0):
        return Run(self.program.launch_image(self.image, kernel), first_slot)

    def replay(self, records, *options):
        path = self.tools.input.with_name("records")
        path.write_bytes(b"".join(struct.pack("<4I", *record) for record in records))
        return self.tools.call(self.program.cubin, self.options, path, *options, tool="trace_cubin")

    def paths(self, records):
        """The places of the points that each lane took, as the verifier rebuilds them."""
        rows = self.replay(records, "--steps")
        assert {row[0] for row in rows} <= {"step", "tally", "grid"}, rows[-3:]
        return [[row[1] for row in rows if row[0] == "step" and row[2] >> lane & 1] for lane in ALL_LANES]

    def true_paths(self, native):
        """The same of a warp that ran the original."""
        program, level = self.program, self.options[0]
        taken = [(place_of(program, at), lanes) for at, lanes in native.taken if is_point(program, at, level)]
        return [[place for place, lanes in taken if lane in lanes] for lane in ALL_LANES]


def is_point(program, address, level):
    """At block level, all but a branch that always goes forward."""
    word = program.image.code[address].word
    if opcode(word) != BRA and "BRA" not in program.image.code[address].text:
        return True
    plain = opcode(word) == BRA and field(word, 12, 4) == field(word, 87, 4) == 7
    is_forward = plain and not field(word, 32, 2) | field(word, 91, 1) and displacement(word, program.sm) >= 0
    return level == "block" and not is_forward


def place_of(program, address):
    section, offset = Image.locate(address)
    return (program.cubin.sections[section].offset + offset) // WORD


def kinds_of(records):
    return [record[0] >> 28 for record in records]


def kernels_of(tools, cubin, level="block", *options):
    rows = tools.call(cubin, (level, str(RING_SIZE)), *options, tool="trace_cubin")
    return {name: Kernel(*rest) for name, *rest in rows}


def is_tracing_memory(key):
    return isinstance(key, int) and (COUNTERS <= key < COUNTERS_END or TRACE <= key < TRACE_END)


class DeviceWords(dict):
    """A warp's own words, and those of tracing that another warp holds."""

    def __init__(self, own, shared):
        super().__init__(own)
        self.shared = shared

    def get(self, key, default=None):
        return self.shared.get(key, default) if is_tracing_memory(key) else super().get(key, default)

    def __setitem__(self, key, word):
        if is_tracing_memory(key):
            self.shared[key] = word
        else:
            super().__setitem__(key, word)


class Run:
    def __init__(self, warp, first_slot):
        self.warp, self.words, self.first_slot = warp, warp.memory.words, first_slot
        self.records = {0: [], OWN_RING: []}
        self.drains, self.stores_seen = True, 0
        warp.memory.map(TRACE, TRACE_END - TRACE)
        warp.memory.map(COUNTERS, COUNTERS_END - COUNTERS)
        for ring in self.records:
            self.words[COUNTERS + ring * STRIDE] = self.words[COUNTERS + ring * STRIDE + 4] = first_slot
            for slot in range(first_slot - RING_SIZE, first_slot):
                self.words[self.address(ring, slot)] = self.lap(slot) << 31
        self.drain()

    @staticmethod
    def address(ring, slot):
        return TRACE + RINGS * STRIDE + 16 * (ring * RING_SIZE + slot % RING_SIZE)

    @staticmethod
    def lap(slot):
        return 1 - slot // RING_SIZE % 2

    def drain(self):
        for ring, records in self.records.items():
            while True:
                slot = self.first_slot + len(records)
                tag, *rest = struct.unpack("<4I", self.warp.memory.read(self.address(ring, slot), 16))
                if tag >> 31 != self.lap(slot):
                    break
                records.append((tag & 0x7FFF_FFFF, *rest))
            self.words[TRACE + ring * STRIDE] = (slot + RING_SIZE) % 2**32

    def run(self, until=lambda warp: False):
        def watch(warp):
            if self.drains and len(warp.memory.stores) != self.stores_seen:
                self.stores_seen = len(warp.memory.stores)
                self.drain()
            return until(warp)

        stopped = self.warp.run(until=watch)
        watch(self.warp)
        return stopped

    def share_device(self, other):
        """Takes over the other's rings and counters, and keeps its own stack and data."""
        own = {key: word for key, word in self.words.items() if not is_tracing_memory(key)}
        self.words = self.warp.memory.words = DeviceWords(own, other.words)
        self.records = other.records

    def tally_address(self, grid_id=GRID_ID):
        return TALLIES + 8 * (OWN_RING * TABLE_SIZE + grid_id % TABLE_SIZE)

    def counted(self):
        """The threads that the device has counted, and not yet sent."""
        return self.words.get(self.tally_address(), 0)

    def run_to_probe(self):
        assert self.run(until=lambda warp: warp.memory.words[PROBE])
        return self.warp

    def run_for(self, steps):
        end = self.warp.steps + steps
        return self.run(until=lambda warp: warp.steps >= end)

    def finish(self):
        self.run()
        assert not self.warp.trapped
        return self.records[OWN_RING]
