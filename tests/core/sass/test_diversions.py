"""Each fault diverts the original. The rewritten kernel records it, and traps or goes on."""

import itertools

import pytest

from support.harness.faults import (
    FORWARD_FAULTS,
    as_stored,
    change_index,
    first_diversion,
    overwrite_return,
    returns_into_kernel,
)
from support.harness.sass import (
    IMAGE_NUMBER,
    RECORD_COUNT,
    RECORD_SIZE,
    RECORDS,
    RING,
    RING_END,
    finish,
    mask_of,
    output,
    program_of,
    record_of,
    violations,
)
from support.interpreter.cubin import WORD
from support.interpreter.memory import STACK_TOP
from support.interpreter.operands import MASK
from support.interpreter.operations import operation_of
from support.interpreter.warp import BLOCK, BLOCK_SIZE, WARP_IN_BLOCK

ENFORCE, DETECT = ("default", "enforce"), ("default", "detect")
WHO = {"all-lanes": slice(None), "one-lane": slice(-1, None)}


def was_released(warp, diversion, since):
    return any(
        transfer.site == diversion.site and transfer.targets.get(lane) == diversion.observed
        for transfer in warp.transfers[since:]
        for lane in diversion.lanes
    )


def expect_caught(program, variant, warp, diversion):
    """Runs the warp up to its trap or its diverted transfer, and gives its record."""
    since = len(warp.transfers)
    released = warp.run(until=lambda warp: violations(warp) and was_released(warp, diversion, since))
    assert (warp.trapped, released) == ((True, False) if variant[1] == "enforce" else (False, True))
    assert was_released(warp, diversion, since) == released
    assert violations(warp) == 1
    record = record_of(warp)
    assert record.site == program.variants[variant].checked()[diversion.site]
    assert (record.image, record.lanes) == (IMAGE_NUMBER, mask_of(diversion.lanes))
    assert (record.block, record.block_size) == (BLOCK, BLOCK_SIZE[:2])
    assert record.thread == (diversion.lanes[0], *divmod(WARP_IN_BLOCK, BLOCK_SIZE[1])[::-1])
    # The agent takes `site` as the sign that the rest has arrived.
    stores = [at for at in warp.memory.stores if at == "fence" or RECORDS <= at < RECORDS + RECORD_SIZE]
    assert stores[-3:] == ["fence", RECORDS, "fence"]
    assert RECORDS not in stores[:-3]
    return record


def expect_explained(tools, program, variant, record, diversion, must_know=()):
    """A linked image's places are not always known, but they are never wrong."""
    (facts,) = tools.explain(program.cubin, variant, [record.raw])
    is_return = program.variants[variant].sites[record.site].kind == "return"
    base = program.image.base(program.image.locate(diversion.site)[0])
    absolute = ".ABS" in program.image.code[diversion.site].text
    assert (facts.site, facts.warp) == (record.site, WARP_IN_BLOCK)
    assert facts.observed_address == diversion.observed - (0 if absolute else base)
    for name in ("observed", "expected") if is_return else ("observed",):
        if name in must_know or not absolute or getattr(facts, name) != "?+0":
            assert getattr(facts, name) == program.place(getattr(diversion, name)), name


@pytest.mark.parametrize("who", WHO)
@pytest.mark.parametrize("kernel", ["relayed", "crowded", "recursion", "linear"])
def test_a_return_to_another_call_of_the_same_function(tools, program, kernel, who):
    """The kernel calls the function twice, and the first call returns to the second."""
    native = program.at_probe(kernel)
    lanes = native.active[WHO[who]]
    first, second = returns_into_kernel(program, kernel, lanes[0])
    overwrite_return(program, native, lanes, first, second)
    diversion = first_diversion(program, kernel, native)
    assert diversion[1:] == (list(lanes), second, first)
    assert output(finish(native)) != output(program.native(kernel))
    for variant in program.tried:
        warp = program.at_probe(kernel, variant)
        overwrite_return(program, warp, lanes, first, second)
        record = expect_caught(program, variant, warp, diversion)
        expect_explained(tools, program, variant, record, diversion)
        if variant[1] == "detect":
            assert output(finish(warp)) == output(native)
            assert violations(warp) == 1


@pytest.mark.parametrize(
    "kernel", ["linear", "recursion", "mutual", "crowded_recursion", "borrowed", "virtuals"]
)
def test_a_return_deep_in_recursion(tools, program, kernel):
    for variant, who in zip(program.tried, [*WHO, *reversed(WHO)], strict=False):
        native, warp = program.at_probe(kernel), program.at_probe(kernel, variant)
        lanes = native.active[WHO[who]]
        old = native.pending[lanes[0]][-2]
        for each in (native, warp):
            overwrite_return(program, each, lanes, old, old + WORD)
        diversion = first_diversion(program, kernel, native)
        record = expect_caught(program, variant, warp, diversion)
        expect_explained(tools, program, variant, record, diversion)


@pytest.mark.parametrize("leaves_early", [True, False])
def test_a_return_to_the_pending_call_of_another_depth(tools, program, leaves_early):
    """Both addresses are pending, and only the count of the depth tells which one is due."""
    for variant, who in zip(program.tried, [*WHO, *reversed(WHO)], strict=False):
        native, warp = program.at_probe("linear"), program.at_probe("linear", variant)
        lanes = native.active[WHO[who]]
        outer, inner, *_ = native.pending[lanes[0]]
        old, new = (inner, outer) if leaves_early else (outer, inner)
        for each in (native, warp):
            overwrite_return(program, each, lanes, old, new)
        # The inner returns before the diverted one go to the same place.
        assert leaves_early or warp.run(until=lambda warp: max(map(len, warp.pending)) == 1)
        diversion = first_diversion(program, "linear", native)
        assert {diversion.observed, diversion.expected} == {inner, outer}
        record = expect_caught(program, variant, warp, diversion)
        expect_explained(tools, program, variant, record, diversion)


@pytest.mark.parametrize("fault", FORWARD_FAULTS)
def test_a_forward_edge(tools, program, fault):
    kernel, inject = FORWARD_FAULTS[fault]

    def launch(variant):
        warp = program.launch(kernel, variant) if "vtable" in fault or "uniform" in fault else None
        warp = warp or program.at_probe(kernel, variant)
        inject(program, warp)
        return warp

    native = launch(None)
    diversion = first_diversion(program, kernel, native)
    for variant in program.tried:
        warp = launch(variant)
        record = expect_caught(program, variant, warp, diversion)
        expect_explained(tools, program, variant, record, diversion)
        if variant[1] == "detect" and "index" in fault:
            assert output(finish(warp)) == output(finish(native))
            assert violations(warp) == 1


def test_a_swap_within_the_set_passes(program):
    table = program.image.address_of(next(s for s in program.cubin.symbols if s.name == "handlers"))
    native, warp = program.at_probe("table"), program.at_probe("table", ENFORCE)
    for each in (native, warp):
        each.memory.store("global", 0, table, 2, each.memory.load("global", 0, table + 18 * 8, 2))
    assert output(finish(warp)) == output(finish(native)) != output(program.native("table"))


def change_target(program, warp, half, change):
    """At a site, changes half of the target of the last lane that takes it. None if no lane does."""
    site, lanes = warp.next
    op = operation_of(program.image.code[site].text)
    lanes = [lane for lane in lanes if not op.guard or op.guard(warp)[lane]]
    if not lanes:
        return None
    kind, number = op.target.rstrip("0123456789"), int(op.target.lstrip("UR"))
    lanes = lanes if kind == "UR" else lanes[-1:]
    name = f"{kind}{number + half}"
    warp.registers[name] = [change(x) if i in lanes else x for i, x in enumerate(warp.registers[name])]
    return lanes


@pytest.mark.parametrize("kernel", ["leaves", "table", "crowded", "virtuals", "crowded_jump", "uniform_jump"])
def test_both_halves_of_every_target_are_checked(program, kernel):
    """Covers the proven sites too, whose targets no write to memory reaches."""
    variant = ("full", "enforce")
    native, warp = program.launch(kernel), program.launch(kernel, variant)
    waiting = {transfer.site for transfer in program.native(kernel).transfers}
    # A return that is also its function's entry has no time between capture and check.
    waiting -= set(map(program.image.address_of, program.cubin.functions))
    while waiting:
        for each in (native, warp):
            assert each.run(until=lambda warp: warp.next[0] in waiting)
        site = warp.next[0]
        for half in (0, 1):
            diverted, stopped = native.fork(), warp.fork()
            if change_target(program, diverted, half, lambda x: x ^ 8):
                change_target(program, stopped, half, lambda x: x ^ 8)
                expect_caught(program, variant, stopped, first_diversion(program, kernel, diverted))
                waiting.discard(site)
        native.step()
        warp.step()


def test_a_reported_call_keeps_every_register(program):
    """The stray target is a bare return, so that both kernels run to their end."""
    kernel = "crowded_table"
    call = program.native(kernel).transfers[0]
    code = program.image.code
    stray = next(at for at in itertools.count(call.targets[31], WORD) if code[at].text.startswith("RET"))
    warps = program.at_probe(kernel), program.at_probe(kernel, DETECT)
    for warp in warps:
        assert warp.run(until=lambda warp: warp.next[0] == call.site)
        change_target(program, warp, 0, lambda _: as_stored(program, stray))
    assert output(finish(warps[1])) == output(finish(warps[0])) != output(program.native(kernel))
    assert violations(warps[1]) == 1


def slots_of(warp, lane):
    """What the stubs keep for a lane at the far end of its stack."""
    middle = (warp.memory.stack_bottom + STACK_TOP) // 2
    slots = [
        (lane, at) for at in range(warp.memory.stack_bottom, middle, 4) if (lane, at) in warp.memory.words
    ]
    assert slots
    return slots


def expect_forgery_caught(tools, program, warp, lane):
    warp.run()
    record = record_of(warp)
    assert (warp.trapped, violations(warp), record.lanes) == (True, 1, 1 << lane)
    assert program.variants[ENFORCE].sites[record.site].kind == "return"
    assert tools.explain(program.cubin, ENFORCE, [record.raw])[0].expected == "?+0"


@pytest.mark.parametrize("kernel", ["recursion", "mutual", "borrowed", "crowded", "crowded_recursion"])
def test_a_changed_slot(tools, program, kernel):
    for which, change in ((0, lambda x: x ^ 1), (-1, lambda x: x ^ 1 << 31), (-1, lambda x: 0)):
        warp = program.at_probe(kernel, ENFORCE)
        lane = warp.active[-1]
        slot = slots_of(warp, lane)[which]
        warp.memory.words[slot] = change(warp.memory.words[slot])
        expect_forgery_caught(tools, program, warp, lane)


@pytest.mark.parametrize("kernel", ["recursion", "borrowed"])
def test_a_slot_and_an_address_that_are_changed_alike(tools, kernel):
    """The top bit of a word is the one that a product loses most easily."""
    program = program_of(tools, "programs.cu", 90, "linked")
    warp = program.at_probe(kernel, ENFORCE)
    lane = warp.active[-1]
    high = warp.pending[lane][-1] >> 32
    saved = next(
        (lane, at)
        for at in range(warp.registers["R1"][lane], STACK_TOP, 4)
        if warp.memory.words.get((lane, at)) == high
    )
    for word in (saved, slots_of(warp, lane)[-1]):
        warp.memory.words[word] ^= 1 << 31
    expect_forgery_caught(tools, program, warp, lane)


def test_a_changed_token_is_reported_once_and_changes_nothing_else(program):
    warp = program.at_probe("crowded_recursion", DETECT)
    warp.memory.words[slots_of(warp, warp.active[0])[-1]] ^= 1
    assert output(finish(warp)) == output(program.native("crowded_recursion"))
    assert violations(warp) == 1


@pytest.mark.parametrize("kernel", ["recursion", "crowded_recursion"])
def test_a_token_from_another_depth(tools, program, kernel):
    """The two deepest activations have one return address, so only the depth tells their tokens apart."""
    warp = program.at_probe(kernel, ENFORCE)
    lane = warp.active[-1]
    *_, outer, inner = slots_of(warp, lane)
    warp.memory.words[inner] = warp.memory.words[outer]
    expect_forgery_caught(tools, program, warp, lane)


@pytest.mark.parametrize("kernel", ["crowded", "crowded_recursion"])
def test_a_token_from_another_thread(tools, program, kernel):
    warp = program.at_probe(kernel, ENFORCE)
    donor, *_, lane = warp.active
    assert warp.pending[donor] == warp.pending[lane]
    for _, at in slots_of(warp, lane):
        warp.memory.words[lane, at] = warp.memory.words[donor, at]
    expect_forgery_caught(tools, program, warp, lane)


@pytest.mark.parametrize("build", ["whole", "linked"])
def test_a_token_from_another_function(tools, build):
    """The second twin is sent to where the first returned, with the token that the first had."""
    program = program_of(tools, "twins.cu", 90, build)
    native, warp = program.at_probe("both"), program.at_probe("both", ENFORCE)
    lane = warp.active[-1]
    (slot,) = slots_of(warp, lane)
    token, (first, second) = warp.memory.words[slot], returns_into_kernel(program, "both", lane)
    assert output(finish(warp.fork())) == output(program.native("both"))
    for each in (native, warp):
        assert each.run(until=lambda warp: len(warp.pending[lane]) == 2 and warp.pending[lane][0] == second)
        overwrite_return(program, each, [lane], second, first)
    warp.memory.words[slot] = token
    diversion = first_diversion(program, "both", native)
    assert diversion.observed == first
    expect_caught(program, ENFORCE, warp, diversion)


@pytest.mark.parametrize("count", [1, 1023, 1024, 2**31, 2**32 - 1, 2**32 + 5, 2**64 - 1])
def test_any_count_in_the_ring_leaves_the_record_inside_it(program, count):
    """The interpreter maps the ring alone, so a write outside it is a fault."""
    warp = program.at_probe("jump", ENFORCE)
    change_index([19])(program, warp)
    warp.memory.store("global", 0, RING, 2, count)
    warp.memory.stores.clear()
    warp.run()
    assert (warp.trapped, violations(warp)) == (True, (count + 1) % 2**64)
    written = [at for at in warp.memory.stores if at != "fence" and RECORDS <= at < RING_END]
    (index,) = {(at - RECORDS) // RECORD_SIZE for at in written}
    assert index == min(count, RECORD_COUNT - 1) or (count >= 2**32 and 0 <= index < RECORD_COUNT)
    assert record_of(warp, index).lanes == 1 << 19


def test_a_record_that_names_no_checked_site_is_not_explained(tools, program):
    sites = program.variants[ENFORCE].sites
    unchecked = next(i for i, site in enumerate(sites) if site.outcome != "protected")
    numbers = [0, unchecked + 1, len(sites) + 1, MASK]
    records = [number.to_bytes(4, "little").ljust(RECORD_SIZE, b"\0") for number in numbers]
    assert tools.explain(program.cubin, ENFORCE, records) == [None] * len(numbers)


@pytest.mark.parametrize("kernel", ["crowded", "crowded_recursion"])
def test_a_replayable_token_is_erased_on_return(program, kernel):
    warp = program.at_probe(kernel, ENFORCE)
    lane = warp.active[-1]
    assert not any(finish(warp).memory.words[slot] for slot in slots_of(warp, lane))


def test_a_loop_back_to_the_entry_does_not_capture_again(program):
    """The address changes in the loop, where a second capture would accept it."""
    variant, entry = ("full", "enforce"), program.entry("table", "spin")
    native, warp = program.at_probe("table"), program.at_probe("table", variant)
    for each in (native, warp):
        assert each.run(until=lambda warp: warp.next[0] == entry + WORD)
        each.registers["R20"] = [x ^ 8 * (i in each.next[1]) for i, x in enumerate(each.registers["R20"])]
    expect_caught(program, variant, warp, first_diversion(program, "table", native))
