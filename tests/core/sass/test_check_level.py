"""Level check gives a kernel the stubs of `run`, and records the grids that were launched from the device."""

from collections import Counter
from functools import cache

import pytest

from support.harness.hand_edits import BRA, with_displacement
from support.harness.sass import ALL_SMS, BUILDS, FIXTURES, INTERPRETED_SMS, Program, finish, output
from support.harness.trace import TRACE, Run, Traced, kernels_of
from support.interpreter.cubin import REGCOUNT, WORD, Cubin, field, with_field, words_of
from support.interpreter.image import run_cached
from support.interpreter.warp import BLOCK_SIZE, GRID_SIZE
from support.paths import TESTS

DETECT = ("default", "detect")
CHILD_ID, NOP = -3, 0x918
ENTRY_STEPS = 5  # a branch there, a load, a comparison, a branch, and a branch back


def compile_children(tools, sm, *flags):
    build = list(BUILDS)[ALL_SMS.index(sm) % len(BUILDS)]
    return tools.compile(FIXTURES / "children.cu", sm, build, "-maxrregcount=32", *flags), sm, build


@pytest.fixture(scope="module")
def children_on(tools):
    return cache(lambda sm: Traced(tools, Program(tools, *compile_children(tools, sm)), "check"))


def launch_child(traced, kernel, block=(0, 0, 0), warp_in_block=0, first_slot=0):
    run = Run(traced.program.launch_image(traced.image, kernel, grid_id=CHILD_ID), first_slot)
    run.warp.block, run.warp.warp_in_block = block, warp_in_block
    return run


def opcodes_of(cubin, section):
    return Counter(
        field(word, 0, 12) for word in words_of(cubin.named[section].data) if field(word, 0, 12) != NOP
    )


def notice_of(kernel):
    return [["grid", kernel, CHILD_ID % 2**32, 0, *GRID_SIZE, *BLOCK_SIZE]]


def test_an_image_that_launches_nothing_gets_the_very_stubs_of_run(tools, program):
    """A kernel has one stub more, which tells its place."""
    kernels = kernels_of(tools, program.cubin, "check")
    ours, runs = Cubin(tools.output.read_bytes()), program.variants[DETECT].cubin
    kernel_sections = {kernel.section for kernel in runs.kernels.values()}
    for section in runs.code:
        if section.index not in kernel_sections:
            assert ours.named[section.name].data == section.data
            continue
        sites = [s for s in program.variants[DETECT].sites if s.section == section.name]
        changed = [
            i
            for i, (a, b) in enumerate(
                zip(*(words_of(c.named[section.name].data) for c in (ours, program.cubin)), strict=False)
            )
            if a != b
        ]
        assert {s.offset // WORD for s in sites if s.outcome == "protected"} <= {*changed}
        assert opcodes_of(ours, section.name) >= opcodes_of(runs, section.name)
    assert {name: kernel.outcome for name, kernel in kernels.items()} == tools.kernel_outcomes(program.cubin)


def test_a_cubin_with_nothing_to_check_keeps_its_code(tools):
    cubin, *_ = compile_children(tools, 90, "-DNOTHING_TO_CHECK")
    cubin = Cubin(cubin.data.replace(b"cudaLaunchDevice", b"launches_nothing"))
    assert kernels_of(tools, cubin, "check")["plain"].outcome == "no-surface"
    assert [each.data for each in Cubin(tools.output.read_bytes()).code] == [each.data for each in cubin.code]


@pytest.mark.parametrize("sm", INTERPRETED_SMS)
@pytest.mark.parametrize("kernel", ["plain", "calling"])
def test_only_the_first_warp_of_a_child_records(children_on, sm, kernel):
    traced = children_on(sm)
    native = output(finish(traced.program.launch(kernel)))
    first = launch_child(traced, kernel)
    first.finish()
    assert (traced.replay(first.records[0]), output(first.warp)) == (notice_of(kernel), native)
    for place in (((1, 0, 0), 0), ((0, 1, 0), 0), ((0, 0, 1), 0), ((0, 0, 0), 1), ((0, 0, 0), 2)):
        other = launch_child(traced, kernel, *place)
        other.finish()
        assert (any(other.records.values()), output(other.warp)) == (False, native)


@pytest.mark.parametrize("sm", INTERPRETED_SMS)
@pytest.mark.parametrize("kernel", ["plain", "calling"])
def test_a_grid_from_the_host_runs_the_checks_and_a_few_instructions_more(children_on, sm, kernel):
    """No trace ring is mapped, so a write to one would fault."""
    traced = children_on(sm)
    checked = finish(traced.program.launch(kernel, DETECT))
    warp = traced.program.launch_image(traced.image, kernel)
    warp.block, warp.warp_in_block = (0, 0, 0), 0
    assert (output(finish(warp)), warp.steps) == (output(checked), checked.steps + ENTRY_STEPS)


def test_a_kernel_with_no_check_records_too(tools):
    traced = Traced(tools, Program(tools, *compile_children(tools, 90, "-DNOTHING_TO_CHECK")), "check")
    run = launch_child(traced, "plain")
    run.finish()
    assert traced.replay(run.records[0]) == notice_of("plain")


def test_a_child_waits_for_room_before_it_runs(children_on):
    traced = children_on(90)
    run = launch_child(traced, "plain", first_slot=2**32 - 1)
    run.drains = False
    run.words[TRACE] = 0  # room for one of its two records
    assert run.run_for(5000)
    assert len(run.warp.trace) == 1  # the branch to the probe
    run.drain()
    run.drains = True
    run.finish()
    assert traced.replay(run.records[0]) == notice_of("plain")


def test_a_kernel_that_cannot_record_is_not_covered(tools):
    cubin, sm, _ = compile_children(tools, 90)
    assert kernels_of(tools, cubin, "check", "--exclude", "plain")["plain"].outcome == "profile-excluded"
    branch = with_displacement(with_field(0x7000 | BRA, 87, 3, 7), sm, 0)
    kernels = kernels_of(tools, cubin.with_words(cubin.kernels["plain"].section, 0, [branch]), "check")
    assert kernels["plain"][1:] == ("fallback", "the kernel's first instruction cannot be moved")
    assert kernels["calling"].outcome == "protected"


@pytest.mark.parametrize("sm", sorted({*ALL_SMS} - {*INTERPRETED_SMS}))
def test_nvdisasm_reads_the_probe(tools, sm):
    kernels_of(tools, compile_children(tools, sm)[0], "check")
    assert run_cached(tools.nvdisasm, tools.cache_dir, tools.output.read_bytes()).count("STG.E.128") == 4


def test_every_kernel_of_an_image_with_the_device_runtime_records(tools):
    source = TESTS / "gpu" / "fixtures" / "child_kernels.cu"
    cubin = tools.compile(source, 90, "linked", "-lcudadevrt")
    checked, outcomes = tools.rewrite(cubin, DETECT).cubin, tools.kernel_outcomes(cubin)
    assert {name: kernel.outcome for name, kernel in kernels_of(tools, cubin, "check").items()} == outcomes
    probed = Cubin(tools.output.read_bytes())
    for name, kernel in probed.kernels.items():
        assert probed.words(kernel)[0] != cubin.words(cubin.kernels[name])[0]
        assert probed.resource(name, REGCOUNT) == max(checked.resource(name, REGCOUNT), 14)
        assert probed.stack_size(name) == checked.stack_size(name)
