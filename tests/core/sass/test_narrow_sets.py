"""A virtual call is allowed the methods of its slot, and a call through a table of plain functions none."""

from functools import cache
from statistics import mean

import pytest

from support.harness.call_sets import address_in, call_sets, copy_pointer, inherit_variables, show_constants
from support.harness.sass import (
    ALL_LANES,
    CHOICES,
    FIXTURES,
    VARIANTS,
    finish,
    mask_of,
    output,
    program_of,
    record_of,
    violations,
)
from support.harness.trace import Traced
from support.interpreter.cubin import Cubin, plain_name
from support.interpreter.image import Image

ENFORCE, DETECT = VARIANTS[0], VARIANTS[-1]
HEADER, POINTER = 16, 8  # of a virtual table
ACCOUNT_TABLES = ["_ZTV5PlainILj2EE", "_ZTV5PlainILj3EE"]
PLAIN = {"open_device", "close_device"}
CALLERS = ["reads", "forgets", "by_member", "by_operations", "by_initialised", "by_constants"]

each_build = pytest.mark.parametrize("build", ["whole", "linked"])


@pytest.fixture(scope="module")
def built(tools):
    return cache(lambda sm, build: tools.compile(FIXTURES / "methods.cu", sm, build))


@pytest.fixture(
    scope="module",
    params=[(75, "whole"), (86, "debug"), (90, "whole"), (120, "linked")],
    ids=lambda param: f"sm_{param[0]}-{param[1]}",
)
def methods(request, tools):
    return program_of(tools, "methods.cu", *request.param)


def sets_by_kernel(tools, cubin):
    """The source and the names of the set of each kernel's one call."""

    def name(address):
        return plain_name(cubin.function_at(*Image.locate(address)).name)

    return {
        name(site): (found.source, set(map(name, found.targets)))
        for site, found in call_sets(tools, cubin).items()
    }


def after_build(program, kernel, variant, change=lambda program, warp: None):
    warp = program.launch(kernel, variant)
    inherit_variables(warp, finish(program.launch("build")))
    show_constants(warp)
    change(program, warp)
    warp.run()
    return warp


def overwrite_slot(program, warp):
    table = address_in(program.image, ACCOUNT_TABLES[1]) + HEADER
    copy_pointer(warp, table + POINTER, table)


def shift_table(program, warp):
    first = address_in(program.image, "storage")
    warp.memory.store("global", 0, first, 2, warp.memory.load("global", 0, first, 2) + POINTER)


@pytest.mark.parametrize(("fault", "choices"), [(overwrite_slot, {1, 3}), (shift_table, {0})])
def test_a_method_from_another_slot_is_stopped(methods, fault, choices):
    lanes = [lane for lane in ALL_LANES if CHOICES[lane] in choices]
    clean, diverted = after_build(methods, "reads", None), after_build(methods, "reads", None, fault)
    erased = [
        lane
        for lane, target in next(t for t in diverted.transfers if t.name == "CALL").targets.items()
        if "erase" in methods.place(target)
    ]
    assert erased == lanes
    assert output(diverted) != output(clean)

    stopped = after_build(methods, "reads", ENFORCE, fault)
    assert stopped.trapped
    assert record_of(stopped).lanes == mask_of(lanes)
    assert methods.variants[ENFORCE].sites[record_of(stopped).site].source == "slot"
    assert not any(output(stopped))

    reported = after_build(methods, "reads", DETECT, fault)
    assert violations(reported) == 1
    assert output(reported) == output(diverted)

    twin = after_build(methods, "reads", ENFORCE)
    assert not twin.trapped
    assert output(twin) == output(clean)


@pytest.mark.parametrize("level", ["function", "block"])
def test_a_replay_reports_each_method_from_another_slot(tools, methods, level):
    traced = Traced(tools, methods, level)

    def replayed(tables):
        run = traced.launch("reads")
        inherit_variables(run.warp, finish(methods.launch("build")))
        show_constants(run.warp)
        for table in (address_in(traced.image, name) + HEADER for name in tables):
            copy_pointer(run.warp, table + POINTER, table)
        return traced.replay(run.finish()), run.counted()

    (clean, counted), (faulty, counted_too) = replayed([]), replayed(ACCOUNT_TABLES)
    found = sorted(row[1:3] for row in faulty if row[0] == "diversion")
    lanes = [mask_of(lane for lane in ALL_LANES if CHOICES[lane] in own) for own in ({0}, {1, 3})]
    assert found == sorted(["indirect_call", each] for each in lanes)
    assert ([row for row in faulty if row[0] != "diversion"], counted_too) == (clean, counted)


def expect_as_native(program, kernel, *change):
    native, checked = (after_build(program, kernel, variant, *change) for variant in (None, ENFORCE))
    assert not checked.trapped
    assert not violations(checked)
    assert output(checked) == output(native)
    assert any(output(native))


@pytest.mark.parametrize("kernel", CALLERS)
def test_legal_calls_pass(methods, kernel):
    expect_as_native(methods, kernel)


@pytest.mark.parametrize("table", ["filled", "initialised"])
def test_a_table_that_the_host_fills_may_hold_methods(methods, table):
    def fill(program, warp):
        for slot in range(2):
            method = address_in(program.image, ACCOUNT_TABLES[0]) + HEADER + POINTER * slot
            copy_pointer(warp, method, address_in(program.image, table) + POINTER * (1 - slot))

    expect_as_native(methods, f"by_{table}", fill)


def test_so_may_operations_that_are_not_the_objects_own(methods):
    def rewrite(program, warp):
        method = address_in(program.image, ACCOUNT_TABLES[0]) + HEADER
        copy_pointer(warp, method, address_in(program.image, "initialised") + POINTER)

    expect_as_native(methods, "by_operations_of_another", rewrite)


@pytest.mark.parametrize("kernel", ["by_initialised", "by_operations"])
def test_the_host_may_rewrite_a_table_with_another_plain_function(methods, kernel):
    def rewrite(program, warp):
        table = address_in(program.image, "initialised")
        copy_pointer(warp, table, table + POINTER)

    expect_as_native(methods, kernel, rewrite)


@pytest.mark.parametrize(("sm", "build"), [*((sm, "whole") for sm in (75, 80, 90, 100, 120)), (90, "linked")])
def test_each_way_of_calling_has_its_set(tools, built, sm, build):
    sets = sets_by_kernel(tools, built(sm, build))
    wide = sets["by_member"]
    first = {name for name in wide[1] if "read" in name or "count" in name}
    assert len(first) == 4
    assert len(wide[1]) >= 2 * len(first) + len(PLAIN)
    assert sets["reads"] == ("slot", first | PLAIN)
    assert sets["forgets"] == sets["by_operations"]
    assert not sets["forgets"][1] & first
    assert sets["by_filled"] == sets["by_operations_of_another"] == wide
    # Its kernels pass on what they load through a parameter, which might point to a virtual table.
    assert sets["by_initialised"] == sets["by_constants"] == wide


@each_build
def test_a_table_with_no_symbol_is_plain_data(tools, built, build):
    cubin = built(90, build)
    renamed = Cubin(cubin.data.replace(ACCOUNT_TABLES[0].encode(), b"x" * len(ACCOUNT_TABLES[0])))
    gained = sets_by_kernel(tools, renamed)["reads"][1] - sets_by_kernel(tools, cubin)["reads"][1]
    assert gained == {"_ZN5PlainILj2EE5eraseEj"}

    stripped = sets_by_kernel(tools, Cubin(cubin.data.replace(b"_ZTV", b"xxxx")))
    assert all(found == stripped["by_member"] for found in stripped.values())


@each_build
@pytest.mark.parametrize(("tables", "functions", "most"), [(1, 32, 16), (0, 22, 8.5)])
def test_the_mean_set(tools, build, tables, functions, most):
    cubin = tools.compile(FIXTURES / "families.cu", 90, build, f"-DTABLES={tables}")
    sets = [found.targets for site, found in call_sets(tools, cubin).items() if in_control(cubin, site)]
    assert len(sets) == 7 + 3 * tables
    assert len(set.union(*sets)) == functions
    assert mean(map(len, sets)) <= most


def in_control(cubin, site):
    return Image.locate(site)[0] == cubin.kernels["control"].section
