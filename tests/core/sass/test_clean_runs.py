"""With no fault, a rewritten kernel does just what the original does. Every run also checks the timing."""

from collections import Counter

import pytest

from support.harness.sass import (
    ALL_LANES,
    CHOICES,
    PROBE,
    RECORDS,
    RING,
    RING_END,
    Program,
    checks_made,
    finish,
    output,
    violations,
)
from support.interpreter import Fault
from support.interpreter.operands import MASK
from support.interpreter.operations import operation_of

DEFAULT, FULL = ("default", "enforce"), ("full", "enforce")


def own_steps(warp, replaced):
    return Counter(step for step in warp.trace if step[0] not in replaced)


def expect_the_same(program, variant):
    rewritten = program.variants[variant]
    checked = rewritten.checked()
    replaced = {at for at, old in program.image.code.items() if old.text != rewritten.image.code[at].text}
    assert {site.outcome for site in rewritten.sites} <= {"protected", "proven", "fixed-edge"}
    for kernel in program.cubin.kernels:
        native, warp = program.native(kernel), finish(program.at_probe(kernel, variant))
        assert len(set(output(native))) > 16, kernel
        assert output(warp) == output(native), kernel
        assert own_steps(warp, replaced) == own_steps(native, replaced), kernel
        assert Counter(map(repr, warp.transfers)) == Counter(map(repr, native.transfers)), kernel
        assert violations(warp) == 0
        if variant[0] == "full":
            assert all(transfer.site in checked for transfer in native.transfers), kernel
            assert checks_made(warp) == len(native.transfers) > 0, kernel
        else:
            assert not any(RING <= at < RING_END for at in warp.memory.stores if at != "fence"), kernel
        assert not any(warp.memory.read(RECORDS, 128))


def test_every_instruction_computes_the_same(program):
    for variant in program.tried:
        expect_the_same(program, variant)


def test_the_recursion_computes_what_its_source_says(program):
    """Anchors the interpreter, which the other tests only compare with itself."""

    def descend(x, depth):
        return (descend(x * 3 + 1 & MASK, depth - 1) * 7 ^ x) & MASK if depth else x

    expected = [descend(descend((i + 1) * 0x9E3779B1 & MASK, CHOICES[i] + 2), 1) for i in ALL_LANES]
    assert list(output(program.native("recursion"))) == expected


def test_recursion_may_still_fill_the_stack(program):
    """As deep as the original can go, the slots must neither leave the stack nor meet a frame."""

    def launch(depth, variant=None):
        return program.launch("recursion", variant, choices=[depth - 2] * 32)

    def room_left(depth):
        warp = launch(depth)
        warp.run(until=lambda warp: warp.memory.words[PROBE])
        return warp.registers["R1"][0] - warp.memory.stack_bottom

    room, frame = room_left(2), room_left(2) - room_left(3)
    deepest = 2 + room // frame
    assert output(finish(launch(deepest, DEFAULT))) == output(finish(launch(deepest)))


def appended_code_run(program, kernel, variant):
    image = program.variants[variant].image
    visited = finish(program.at_probe(kernel, variant)).visited
    return [operation_of(image.code[pc].text) for pc in visited - program.image.code.keys()]


def test_recursion_from_one_place_is_checked_without_memory(program):
    stubs = appended_code_run(program, "linear", DEFAULT)
    assert {"CALL", "RET"} <= {op.name for op in stubs}
    assert not {"STL", "LDL"} & {op.name for op in stubs}


def test_the_fixtures_reach_every_scheme(program):
    """Or the other tests would prove less than they seem to."""
    sites = program.variants[DEFAULT].sites
    reasons = {site.function.split("$")[0]: site.reason for site in sites if site.kind == "return"}
    assert all("shadow register" in reasons[name] for name in ("relay", "dive"))
    assert all("chained" in reasons[name] for name in ("descend", "busy_descend", "ping", "pong"))
    assert all("replayable" in reasons[name] for name in ("crowded_middle", "crowded_descend"))
    assert max(site.targets for site in sites) > 16
    if program.build == "debug":
        return
    stub = appended_code_run(program, "crowded_jump", FULL)
    assert {"P2R", "R2P", "STL", "LDL"} <= {op.name for op in stub}
    jump = program.image.code[program.native("uniform_jump").transfers[0].site]
    assert jump.text.startswith("BRXU") or program.sm < 100
    assert operation_of(program.image.code[program.entry("table", "identity")].text).name == "RET"
    assert any(program.image.code[t.site].text[0] == "@" for t in program.native("table").transfers)


@pytest.mark.parametrize(("kernel", "function"), [("recursion", "descend"), ("borrowed", "busy_descend")])
def test_a_chain_takes_a_dead_head_or_borrows_a_live_one(program, kernel, function):
    """Changes, in the original, what the first capture changed, and sees whether the result minds."""
    native, warp = program.launch(kernel), program.launch(kernel, DEFAULT)
    for each in (native, warp):
        assert each.run(until=lambda warp: warp.next[0] == program.entry(kernel, function))
    assert native.registers != warp.registers
    native.registers = warp.registers
    try:
        minds = output(finish(native)) != output(program.native(kernel))
    except Fault:
        minds = True
    # -G may leave a register dead even in a crowded kernel.
    assert minds == (kernel == "borrowed") or (program.build, kernel) == ("debug", "borrowed")


@pytest.mark.parametrize("kernel", ["crowded", "table"])
def test_an_excluded_kernel_runs_through_checks_that_it_shares(tools, kernel):
    """Its callees stay checked for another kernel, so it must still give them what they need."""
    program = Program(tools, tools.compile_programs(90, "debug"), 90, "debug", "--exclude", kernel)
    warp = finish(program.launch(kernel, FULL))
    assert output(warp) == output(program.native(kernel))
    assert 0 < checks_made(warp) < len(warp.transfers)
