"""Faults to inject into a running warp, and where they first take it astray."""

from collections import namedtuple

from support.harness.sass import ALL_LANES, CHOICE
from support.interpreter.memory import STACK_TOP
from support.interpreter.operands import MASK

PAST_THE_TABLE = 0x4000

Diversion = namedtuple("Diversion", "site lanes observed expected")


def first_diversion(program, kernel, warp):
    """Runs the original until a transfer differs from that of the clean run."""
    clean = program.native(kernel).transfers
    assert warp.run(until=lambda warp: warp.transfers != clean[: len(warp.transfers)]), (
        "the fault is harmless"
    )
    taken, due = warp.transfers[-1], clean[len(warp.transfers) - 1]
    lanes = [lane for lane in sorted(taken.targets) if taken.targets[lane] != due.targets[lane]]
    return Diversion(taken.site, lanes, taken.targets[lanes[0]], due.targets[lanes[0]])


def as_stored(program, address):
    """The low word of a code address, as the program holds it."""
    return program.image.locate(address)[1] if program.build == "whole" else address & MASK


def overwrite_return(program, warp, lanes, old, new):
    for lane in lanes:
        for at in range(warp.registers["R1"][lane], STACK_TOP, 4):
            if warp.memory.words.get((lane, at)) == as_stored(program, old):
                warp.memory.words[lane, at] = as_stored(program, new)
                if program.build != "whole" and old >> 32 != new >> 32:
                    assert warp.memory.words[lane, at + 4] == old >> 32
                    warp.memory.words[lane, at + 4] = new >> 32


def returns_into_kernel(program, kernel, lane):
    own = program.cubin.kernels[kernel]
    targets = [
        t.targets[lane] for t in program.native(kernel).transfers if t.name == "RET" and lane in t.targets
    ]
    return [at for at in targets if program.cubin.function_at(*program.image.locate(at)) == own]


def change_entry(symbol, offset):
    def inject(program, warp):
        """A whole program's pointer is an offset into a constant table, past whose end lies 0."""
        table = next(s for s in program.cubin.symbols if s.name == symbol)
        stray = PAST_THE_TABLE if program.build == "whole" else program.entry("relayed", "relay")
        warp.memory.store("global", 0, program.image.address_of(table) + offset, 2, stray)

    return inject


def change_index(lanes):
    def inject(program, warp):
        for lane in lanes:
            warp.memory.store("global", 0, CHOICE + 4 * lane, 1, 4)

    return inject


def change_parameter(program, warp):
    warp.constants = warp.constants[:-4] + (4).to_bytes(4, "little")


FORWARD_FAULTS = {
    "table": ("table", change_entry("handlers", 8)),
    "crowded-table": ("crowded_table", change_entry("handlers", 16)),
    "vtable": ("virtuals", change_entry("_ZTV4Link", 16)),
    "nested-vtable": ("virtuals", change_entry("_ZTV3Tip", 16)),
    "index": ("jump", change_index(ALL_LANES)),
    "index-one-lane": ("jump", change_index([19])),
    "crowded-index": ("crowded_jump", change_index([3, 30])),
    "uniform-index": ("uniform_jump", change_parameter),
}
