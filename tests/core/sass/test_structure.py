"""What must hold of any rewritten cubin, whether or not the interpreter can run it."""

import re
import subprocess

import pytest

from support.harness.hand_edits import BRA, displacement, opcode, with_rare_shapes
from support.harness.sass import ALL_SMS, BUILDS, FIXTURES, INTERPRETED_SMS, VARIANTS
from support.harness.trace import LEVELS, kernels_of
from support.interpreter.cubin import JUMP_TARGETS, MIN_STACK, REGCOUNT, WORD, Cubin, field, words_of
from support.interpreter.image import run_cached
from support.paths import TESTS

GPU_FIXTURES = TESTS / "gpu" / "fixtures"
GPU_PROGRAMS = {
    "calls": ["--jump-table-density=50"],
    "crowded_kernel": [],
    "device_runtime": [],
    "forward_faults": [],
    "full_blocks": ["-maxrregcount=64"],
    "return_faults": [],
}
# These are slow to compile, so each generation takes one build of each, in turn.
GPU_CASES = [
    (name, sm, list(BUILDS)[(i + j) % len(BUILDS)])
    for i, name in enumerate(GPU_PROGRAMS)
    for j, sm in enumerate(ALL_SMS)
    if (i + j) % 4 == 0
]
LOW_BITS = 105  # all but the schedule
STACK_UNKNOWN = 0xFFFFFFFF


def warps_that_fit(registers):
    """In a quarter of an SM, which never holds more than 16."""
    return min(16, 512 // (-(-registers // 8) * 8))


def may_change(cubin, sm, section, sites):
    """The offsets of the sites, the entries of device functions, and the branches to those entries."""
    entries = {s.value for s in cubin.functions if s.section == section.index and s.name not in cubin.kernels}
    loops = {
        i * WORD
        for i, word in enumerate(words_of(section.data))
        if opcode(word) == BRA and (i + 1 + displacement(word, sm)) * WORD in entries
    }
    movable = [site for site in sites if site.outcome == "protected" or site.kind == "direct_call"]
    return entries | loops | {site.offset for site in movable if site.section == section.name}


def expect_code_in_place(cubin, sm, rewritten):
    for section in cubin.code:
        old, new = words_of(section.data), words_of(rewritten.cubin.named[section.name].data)
        changed = {i * WORD for i, word in enumerate(old) if word != new[i]}
        checked = {
            s.offset for s in rewritten.sites if s.section == section.name and s.outcome == "protected"
        }
        assert checked <= changed
        assert all(opcode(new[at // WORD]) == BRA for at in checked)
        # Only a kernel's load of its stack pointer may get another schedule.
        for at in changed - may_change(cubin, sm, section, rewritten.sites):
            assert field(old[at // WORD] ^ new[at // WORD], 0, LOW_BITS) == 0, f"{section.name}+{at:#x}"
            assert field(old[at // WORD], 16, 8) == 1, f"{section.name}+{at:#x}"
        assert bool(changed) or len(new) == len(old)


def expect_data_and_symbols_kept(cubin, rewritten):
    for old, new in zip(cubin.sections, rewritten.sections, strict=False):
        assert old.name == new.name
        if old.name.startswith((".nv.constant", ".nv.global", ".nv.callgraph")):
            assert old.data == new.data, old.name
    assert [s._replace(size=0) for s in cubin.symbols] == [s._replace(size=0) for s in rewritten.symbols]


def expect_resources_kept(cubin, rewritten):
    for kernel in cubin.kernels:
        old, new = cubin.resource(kernel, REGCOUNT), rewritten.resource(kernel, REGCOUNT)
        assert old <= new <= 255, kernel
        assert warps_that_fit(new) == warps_that_fit(old), kernel
        old, new = cubin.resource(kernel, MIN_STACK), rewritten.resource(kernel, MIN_STACK)
        assert new >= old or (old == STACK_UNKNOWN and new > 1024), kernel


def expect_jump_lists_name_jumps(cubin, listing):
    """nvdisasm prints a jump's targets only if the attribute holds the jump's offset."""
    infos = [s.name for s in cubin.sections if s.name.startswith(".nv.info.")]
    has_lists = any(a.id == JUMP_TARGETS for name in infos for a in cubin.attributes(name))
    jumps = re.findall(r" BRXU? .*", listing)
    assert bool(jumps) == has_lists
    assert all("BRANCH_TARGETS" in jump for jump in jumps)


def expect_sound(tools, cubin, sm, disassembled):
    for variant in VARIANTS:
        rewritten = tools.rewrite(cubin, variant)
        assert {site.outcome for site in rewritten.sites} <= {"protected", "proven", "fixed-edge"}
        assert variant[0] == "default" or all(site.outcome != "proven" for site in rewritten.sites)
        expect_code_in_place(cubin, sm, rewritten)
        expect_data_and_symbols_kept(cubin, rewritten.cubin)
        expect_resources_kept(cubin, rewritten.cubin)
        if variant == disassembled:
            listing = run_cached(tools.nvdisasm, tools.cache_dir, rewritten.cubin.data)
            expect_jump_lists_name_jumps(rewritten.cubin, listing)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("sm", ALL_SMS)
def test_the_core_fixtures(tools, sm, build):
    cubin = tools.compile_programs(sm, build)
    variant = VARIANTS[(ALL_SMS.index(sm) + list(BUILDS).index(build)) % len(VARIANTS)]
    expect_sound(tools, cubin if build == "debug" else with_rare_shapes(cubin, sm), sm, variant)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("sm", INTERPRETED_SMS)
def test_the_core_fixtures_take_probes_and_are_hardened(tools, warpguard, sm, build):
    cubin = tools.compile_programs(sm, build)
    cubin = cubin if build == "debug" else with_rare_shapes(cubin, sm)
    for level in LEVELS:
        assert kernels_of(tools, cubin, level).keys() == cubin.kernels.keys()
    subprocess.run([warpguard, "harden", "--profile", "full", tools.input, "-o", tools.output], check=True)


def test_a_probe_waits_for_what_its_exit_waited_for(tools):
    """The probe reads the exit's condition, and lanes that go on never run the exit."""
    cubin = tools.compile(FIXTURES / "early_exit.cu", 86, "whole")
    kernels_of(tools, cubin, "block")
    kernel = cubin.kernels["early_exit"]
    pairs = zip(cubin.words(kernel), Cubin(tools.output.read_bytes()).words(kernel), strict=True)
    waits = [(field(old, 116, 6), field(new, 116, 6)) for old, new in pairs if opcode(old) != opcode(new)]
    assert any(old for old, _ in waits)
    assert all(old == new for old, new in waits)


@pytest.mark.parametrize(("name", "sm", "build"), GPU_CASES)
def test_the_programs_that_run_on_a_gpu(tools, name, sm, build):
    cubin = tools.compile(GPU_FIXTURES / f"{name}.cu", sm, build, "-std=c++17", *GPU_PROGRAMS[name])
    expect_sound(tools, cubin, sm, ("full", "enforce"))


def test_a_section_with_no_relocations_gets_a_table(tools):
    cubin = with_rare_shapes(tools.compile_programs(90, "linked"), 90)
    (visit,) = cubin.functions_named("_ZNK4Link5visitEPV2Ioj")
    rewritten = tools.rewrite(cubin).cubin
    assert not any(entry.section == visit.section for entry in cubin.relocations())
    assert any(entry.section == visit.section for entry in rewritten.relocations())


@pytest.mark.parametrize("build", ["whole", "linked"])
def test_an_image_with_only_proven_sites_is_changed_only_under_full(tools, build):
    cubin = tools.compile(FIXTURES / "sites.cu", 90, build, "-DONLY_PROVEN")
    rewritten = tools.rewrite(cubin)
    assert {site.outcome for site in rewritten.sites} == {"proven", "fixed-edge"}
    assert rewritten.cubin.data == cubin.data
    assert tools.rewrite(cubin, ("full", "enforce")).cubin.data != cubin.data


@pytest.mark.parametrize("variant", [VARIANTS[0], VARIANTS[-1]], ids="-".join)
@pytest.mark.parametrize("build", BUILDS)
def test_an_excluded_kernel_keeps_the_code_that_only_it_reaches(tools, build, variant):
    cubin = tools.compile_programs(90, build)
    rewritten = tools.rewrite(cubin, variant, "--exclude", "mutual")
    own = [cubin.kernels["mutual"], *cubin.functions_named("ping"), *cubin.functions_named("pong")]
    for section in {function.section for function in own}:
        assert rewritten.cubin.sections[section].data == cubin.sections[section].data
    for kind in (REGCOUNT, MIN_STACK):
        assert rewritten.cubin.resource("mutual", kind) == cubin.resource("mutual", kind)
    assert {s.function for s in rewritten.sites if s.outcome == "profile-excluded"} == {"ping", "pong"}
    outcomes = tools.kernel_outcomes(cubin, "--exclude", "mutual")
    assert [kernel for kernel in outcomes if outcomes[kernel] == "profile-excluded"] == ["mutual"]
