"""A forward check lets its set's members through, and nothing else, however near."""

import struct

import pytest
from interpreter.cubin import JUMP_TARGETS, WORD
from interpreter.operands import LANES, MASK
from interpreter.operations import operation_of
from sass_harness import mask_of, record_of

VARIANT = ("default", "enforce")


def members_of(program, kernel, site):
    """As the program would hold them: offsets, or in a linked image a function's address."""
    cubin = program.cubin
    if "jump" in kernel:
        (attribute,) = (a for a in cubin.attributes(f".nv.info.{kernel}") if a.id == JUMP_TARGETS)
        numbers = [number for (number,) in struct.iter_unpack("<I", attribute.payload)]
        while numbers[0] != program.image.locate(site)[1]:
            numbers = numbers[3 + numbers[2] :]
        return set(numbers[3 : 3 + numbers[2]])
    if program.build == "whole":
        table = cubin.named[f".nv.constant2.{kernel}"].data
        entries = {s.value for s in cubin.functions if s.name.startswith(f"${kernel}$")}
        return {entry for (entry,) in struct.iter_unpack("<Q", table)} & entries
    table = next(symbol for symbol in cubin.symbols if symbol.name == "handlers")
    entries = program.image.contents[table.section][table.value :][: table.size]
    return {entry for (entry,) in struct.iter_unpack("<Q", entries)}


def strangers_to(program, members):
    first, last = min(members), max(members)
    near = {member + step for member in members for step in (-WORD, 4, WORD)}
    flipped = {first ^ 1 << bit for bit in range(64)}
    if first > MASK:
        crossed = {first >> 32 << 32 | member & MASK for member in members}
        return near | flipped | crossed | set(map(program.image.address_of, program.cubin.functions))
    return near | flipped | set(range(0, last + 34 * WORD, WORD))


@pytest.mark.parametrize("kernel", ["jump", "crowded_jump", "table"])
def test_each_lane_passes_only_with_a_member(program, kernel):
    site = program.native(kernel).transfers[0].site
    number = int(operation_of(program.image.code[site].text).target[1:])
    members = members_of(program, kernel, site)
    assert len(members) == program.variants[VARIANT].sites[program.variants[VARIANT].checked()[site]].targets
    at_site = program.at_probe(kernel, VARIANT)
    assert at_site.run(until=lambda warp: warp.next[0] == site)

    # The first batch holds members alone.
    targets = (sorted(members) * LANES)[:LANES] + sorted(members | strangers_to(program, members))
    for first in range(0, len(targets), LANES):
        batch, warp = (targets[first : first + LANES] * LANES)[:LANES], at_site.fork()
        warp.registers[f"R{number}"] = [target & MASK for target in batch]
        warp.registers[f"R{number + 1}"] = [target >> 32 for target in batch]
        failing = [lane for lane, target in enumerate(batch) if target not in members]
        warp.step()
        warp.run(until=lambda warp: warp.next[0] in program.image.code)
        assert (warp.trapped, record_of(warp).lanes) == (bool(failing), mask_of(failing))
        assert not any(lane in transfer.targets for transfer in warp.transfers for lane in failing)
