"""A program that reads a method's pointer from its virtual table may call it, by whatever way it goes."""

import re

import pytest

from support.harness.call_sets import (
    address_in,
    call_sets,
    calls_made,
    copy_pointer,
    inherit_variables,
)
from support.harness.sass import FIXTURES, VARIANTS, Program, finish, output, violations
from support.interpreter.warp import Warp

SOURCE = FIXTURES / "by_hand.cu"
_, *FORMS = re.findall(r"\w+", re.search(r"enum Form {(.*?)}", SOURCE.read_text(), re.DOTALL)[1])
BUILDS = ["whole", "linked"]
CASES = [(form, build, 90) for form in FORMS for build in BUILDS]
# Each generation has its own instructions for a pointer that the compiler knows.
CASES += [(form, "whole", sm) for form in FORMS if "KNOWN" in form for sm in (75, 100, 120)]
ENFORCE = VARIANTS[0]


def program_for(tools, form, build, sm=90):
    return Program(tools, tools.compile(SOURCE, sm, build, f"-DFORM={form}"), sm, build)


def before_call(program, form, variant):
    """Runs the first three kernels, and does the host's part."""
    image = program.variants[variant].image if variant else program.image
    take = program.launch("take", variant)
    inherit_variables(take, finish(program.launch("build", variant)))
    finish(take)
    pointer = take.memory.read(address_in(image, "mailbox"), 8)
    put = Warp(image, program.image, "put", pointer)
    inherit_variables(put, take)
    call = program.launch("call", variant)
    inherit_variables(call, finish(put))
    if form == "VIA_HOST":
        call.memory.map(address_in(image, "table"), 8, pointer)
    if form == "CONSTANT_VIA_HOST":
        image.bank(3, call.kernel.section)[:8] = pointer
    return call


def called(program, warp):
    return {program.place(target) for _, target in calls_made(warp)}


@pytest.mark.parametrize(("form", "build", "sm"), CASES)
def test_the_call_passes(tools, form, build, sm):
    program = program_for(tools, form, build, sm)
    native = finish(before_call(program, form, None))
    (method,) = called(program, native)
    assert "erase" in method or "enrol" in method

    checked = before_call(program, form, ENFORCE)
    checked.run()
    assert not checked.trapped
    assert not violations(checked)
    assert output(checked) == output(native)


@pytest.mark.parametrize("build", BUILDS)
def test_where_no_code_can_take_one_out_a_method_in_a_table_is_stopped(tools, build):
    program = program_for(tools, "NOTHING", build)

    def run(variant, fault):
        warp = before_call(program, "NOTHING", variant)
        if fault:
            copy_pointer(
                warp, address_in(program.image, "_ZTV7Account") + 24, address_in(program.image, "table")
            )
        warp.run()
        return warp

    assert [found.source for found in call_sets(tools, program.cubin).values()] == ["non-virtual"]
    assert called(program, run(None, fault=True)) == {"_ZN7Account5eraseEP6Holderj+0"}
    assert run(ENFORCE, fault=True).trapped
    twin = run(ENFORCE, fault=False)
    assert not twin.trapped
    assert output(twin) == output(run(None, fault=False))
