"""Traced kernels compute the same, record each lane's exact path, and their replay finds each diversion."""

import struct
from collections import Counter
from functools import cache
from itertools import product

import pytest

from support.harness.faults import FORWARD_FAULTS, first_diversion, overwrite_return, returns_into_kernel
from support.harness.hand_edits import CALL_REL, opcode, with_displacement
from support.harness.sass import IO, Program, finish, mask_of, output
from support.harness.trace import (
    BEAT,
    BLOCK_SIZES,
    ENTER,
    LEVELS,
    OWN_RING,
    RING_SIZE,
    STRIDE,
    TRACE,
    Run,
    Traced,
    kernels_of,
)
from support.interpreter.cubin import WORD
from support.interpreter.image import Image
from support.interpreter.warp import BLOCK_SIZE, GRID_ID, GRID_SIZE

GRID = GRID_ID & 0x7FFF_FFFF
SOME_KERNELS = ["mutual", "crowded_table", "uniform_jump"]
DEPTHS = [lane * 3 // 4 for lane in range(32)]
WAIT_STEPS = 5000  # more than a waiting warp takes between two questions to the host


@pytest.fixture(scope="module")
def on_sm_90(tools):
    return cache(lambda build: Program(tools, tools.compile_programs(90, build), 90, build))


@pytest.fixture(scope="module", params=list(product(["whole", "linked"], LEVELS)), ids="-".join)
def traced(request, tools, on_sm_90):
    return Traced(tools, on_sm_90(request.param[0]), request.param[1])


@pytest.fixture(scope="module")
def whole(tools, on_sm_90):
    return Traced(tools, on_sm_90("whole"), "block")


def test_the_benchmarks_empty_probes_change_no_result_and_record_nothing(tools, on_sm_90):
    program = on_sm_90("whole")
    empty = Traced(tools, program, "empty")
    for kernel in SOME_KERNELS:
        # With no rings mapped, a write to one would fault.
        warp = finish(program.launch_image(empty.image, kernel))
        assert output(warp) == output(program.native(kernel))
        assert warp.steps > program.native(kernel).steps


def expect_clean(traced, kernel):
    program, run = traced.program, traced.launch(kernel)
    records, native = run.finish(), program.native(kernel)
    replaced = {at for at, old in program.image.code.items() if old.text != traced.image.code[at].text}
    assert output(run.warp) == output(native), kernel
    steps = [Counter(step for step in warp.trace if step[0] not in replaced) for warp in (run.warp, native)]
    assert steps[0] == steps[1], kernel
    if traced.kernels[kernel].reason != "traced":
        assert (traced.options[0], traced.kernels[kernel].outcome, records) == ("function", "proven", [])
        return
    assert (traced.replay(records), run.counted()) == ([], 32), kernel
    assert traced.replay(records[:-1]) == [["open"]], kernel
    assert traced.paths(records) == traced.true_paths(native), kernel


def test_clean_runs(tools, program):
    """The interpreter is slow, so only sm_90 meets both levels and all the kernels."""
    for level in LEVELS if program.sm == 90 else ["block"]:
        traced = Traced(tools, program, level)
        for kernel in program.cubin.kernels if program.sm == 90 else SOME_KERNELS:
            expect_clean(traced, kernel)


def test_the_first_warp_announces_its_grid(tools, program):
    traced = Traced(tools, program, "block")
    run = traced.launch("leaves")
    run.warp.block, run.warp.warp_in_block = (0, 0, 0), 0
    run.finish()
    hint = 0
    for word in struct.unpack("<3I", struct.pack("<QI", IO, 2)):
        hint = (hint * 0x9E3779B1 + word) % 2**32
    assert traced.replay(run.records[0]) == [["grid", "leaves", GRID, hint, *GRID_SIZE, *BLOCK_SIZE]]


def test_a_stray_call_to_the_entry_begins_no_second_grid(whole):
    run = whole.launch("virtuals")
    run.warp.block, run.warp.warp_in_block = (0, 0, 0), 0
    FORWARD_FAULTS["vtable"][1](whole.program, run.warp)
    assert run.run(until=lambda _: sum(record[0] >> 28 == BLOCK_SIZES for record in run.records[0]) == 2)
    assert [row[0] for row in whole.replay(run.records[0])] == ["grid", "diversion"]


def expect_diversion(traced, run, kind, diversion):
    program = traced.program
    clean = program.native(run.warp.kernel.name).transfers
    assert run.run(until=lambda warp: warp.transfers != clean[: len(warp.transfers)])
    section, offset = Image.locate(diversion.site)
    (found,) = (row for row in traced.replay(run.records[OWN_RING]) if row != ["open"])
    assert found[:5] == [
        "diversion",
        kind,
        mask_of(diversion.lanes),
        program.cubin.sections[section].name,
        offset,
    ]
    return found[5:]


@pytest.mark.parametrize("kernel", ["relayed", "crowded", "recursion"])
def test_a_return_to_another_call(traced, kernel):
    program = traced.program
    for who in (slice(None), slice(-1, None)):
        native, run = program.at_probe(kernel), traced.launch(kernel)
        lanes = native.active[who]
        first, second = returns_into_kernel(program, kernel, lanes[0])
        for warp in (native, run.run_to_probe()):
            overwrite_return(program, warp, lanes, first, second)
        places = expect_diversion(traced, run, "return", first_diversion(program, kernel, native))
        assert places == [program.place(first), program.place(second)]
        # What the lanes do once astray is no second violation, and the warp still ends.
        assert [row[0] for row in traced.replay(run.finish())] == ["diversion"]
        assert run.counted() == 32


@pytest.mark.parametrize("fault", FORWARD_FAULTS)
def test_a_forward_edge(traced, fault):
    kernel, inject = FORWARD_FAULTS[fault]
    program, run = traced.program, traced.launch(kernel)
    at_start = "vtable" in fault or "uniform" in fault
    native = program.launch(kernel) if at_start else program.at_probe(kernel)
    for warp in (native, run.warp if at_start else run.run_to_probe()):
        inject(program, warp)
    kind = "indirect_jump" if "index" in fault else "indirect_call"
    expect_diversion(traced, run, kind, first_diversion(program, kernel, native))


def test_no_change_to_a_record_s_place_or_ticket_passes(traced):
    records = traced.launch("mutual").finish()
    assert traced.replay(records) == []
    for i, (tag, ticket, *rest) in enumerate(records):
        if tag >> 28 != ENTER:
            assert traced.replay([*records[:i], (tag + 1, ticket, *rest), *records[i + 1 :]])
            assert traced.replay([*records[:i], (tag, ticket + 99, *rest), *records[i + 1 :]])


def test_no_change_to_a_history_gives_the_same_path(traced):
    *before, (tag, ticket, lanes, history) = records = traced.launch("relayed").finish()
    clean = traced.replay(records, "--steps")
    for bit in range(32):
        assert traced.replay([*before, (tag, ticket, lanes, history ^ 1 << bit)], "--steps") != clean


def deep_launch(traced, first_slot=0):
    """Each lane recurses to a depth of its own."""
    return Run(traced.program.launch_image(traced.image, "recursion", DEPTHS), first_slot)


def test_a_full_ring_makes_the_warp_wait_and_loses_nothing(whole):
    """The ring's count also wraps meanwhile."""
    first_slot = 2**32 - 5
    run, unhindered = deep_launch(whole, first_slot), deep_launch(whole)
    run.drains = False
    assert run.run_for(4 * WAIT_STEPS)
    run.drain()
    assert len(run.records[OWN_RING]) == RING_SIZE
    run.drains = True
    records = run.finish()
    assert len(records) > RING_SIZE
    assert records == [
        (tag, ticket if tag >> 28 == ENTER else (ticket + first_slot) % 2**32, *rest)
        for tag, ticket, *rest in unhindered.finish()
    ]
    assert output(run.warp) == output(unhindered.warp)


@pytest.mark.limit
def test_a_waiting_warp_traps_only_when_the_heartbeat_stops(whole):
    run = deep_launch(whole)
    run.drains = False
    assert run.run_for(4 * WAIT_STEPS)
    for beats, ticks in ((1, 5), (0, 1), (1, 1), (0, 1)):
        run.words[TRACE + OWN_RING * STRIDE + 4] = (
            run.words.get(TRACE + OWN_RING * STRIDE + 4, 0) + beats * BEAT
        )
        run.warp.timer += ticks
        assert run.run_for(WAIT_STEPS)
    run.warp.timer += 1
    assert not run.run_for(WAIT_STEPS)
    assert run.warp.trapped


@pytest.mark.parametrize("level", LEVELS)
def test_a_kernel_that_calls_no_function_s_start_is_not_traced(tools, on_sm_90, level):
    cubin = on_sm_90("whole").cubin
    kernel = cubin.kernels["recursion"]
    at, call = next((i, word) for i, word in enumerate(cubin.words(kernel)) if opcode(word) == CALL_REL)
    edited = cubin.with_words(kernel.section, at * WORD, [with_displacement(call, 90, 1 << 20)])
    kernels = kernels_of(tools, edited, level)
    assert (kernels["recursion"].outcome, kernels["mutual"].reason) == ("unsupported", "traced")
