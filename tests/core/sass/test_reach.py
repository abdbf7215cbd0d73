"""A call that nothing stops may leave its set, and must then compute what it does natively."""

import pytest

from support.harness.sass import VARIANTS, finish, output, program_of, violations
from support.harness.trace import LEVELS, Traced
from support.interpreter.cubin import MIN_STACK, REGCOUNT

CASTERS = ["holds_registers", "has_no_slot", "has_a_slot"]
ENFORCE, DETECT = ("default", "enforce"), ("default", "detect")
DEFAULT_STACK = 1024

each_caster = pytest.mark.parametrize("kernel", CASTERS)


@pytest.fixture(scope="module", params=[75, 90, 120], ids="sm_{}".format)
def casts(request, tools):
    return program_of(tools, "casts.cu", request.param, "linked")


@each_caster
def test_enforce_stops_it(casts, kernel):
    warp = casts.launch(kernel, ENFORCE)
    warp.run()
    assert (warp.trapped, violations(warp)) == (True, 1)


@pytest.mark.parametrize("profile", ["default", "full"])
@pytest.mark.parametrize("kernel", ["honest", *CASTERS])
def test_detect_reports_the_call_alone_and_keeps_the_result(casts, kernel, profile):
    warp = finish(casts.launch(kernel, (profile, "detect")))
    assert (output(warp), violations(warp)) == (output(casts.native(kernel)), kernel != "honest")


def test_detect_gives_the_outcomes_and_sets_of_enforce(casts):
    enforced, detected = (
        [(s.outcome, s.targets) for s in casts.variants[v].sites] for v in (ENFORCE, DETECT)
    )
    assert enforced == detected


@pytest.mark.parametrize("kernel", ["holds_registers", "has_no_slot"])
def test_an_excluded_kernel_keeps_its_result(tools, casts, kernel):
    program = program_of(tools, "casts.cu", casts.sm, "linked", "--exclude", kernel)
    for variant in VARIANTS:
        for name in (kernel, "honest"):
            warp = finish(program.launch(name, variant))
            assert (output(warp), violations(warp)) == (output(casts.native(name)), 0)
    outcomes = tools.kernel_outcomes(casts.cubin, "--exclude", kernel)
    assert (outcomes.pop(kernel), set(outcomes.values())) == ("profile-excluded", {"protected"})


def test_only_a_kernel_that_may_reach_a_slot_gets_stack_for_it(tools, casts):
    def stack(variant, *options):
        return tools.rewrite(casts.cubin, variant, *options).cubin.resource("has_no_slot", MIN_STACK)

    assert stack(ENFORCE) == casts.cubin.resource("has_no_slot", MIN_STACK) < DEFAULT_STACK
    assert stack(DETECT) > DEFAULT_STACK
    assert stack(ENFORCE, "--exclude", "has_no_slot") > DEFAULT_STACK


@pytest.mark.parametrize("level", LEVELS)
def test_a_trace_shows_the_call_alone_and_keeps_the_result(tools, casts, level):
    traced = Traced(tools, casts, level)
    for kernel in ["honest", *CASTERS]:
        run = traced.launch(kernel)
        found = [row[:2] for row in traced.replay(run.finish())]
        assert output(run.warp) == output(casts.native(kernel)), kernel
        assert found == [["diversion", "indirect_call"]] * (kernel != "honest")
        assert run.counted() == 32, kernel


def test_a_call_whose_check_does_not_fit_counts_on_no_set(tools, casts):
    """Nothing is known of this kernel's registers, so no stub fits in it, nor in what it may enter."""
    index = casts.cubin.kernels["has_no_slot"].index.to_bytes(4, "little")
    count = next(a for a in casts.cubin.attributes(".nv.info") if (a.id, a.payload[:4]) == (REGCOUNT, index))
    sites = tools.rewrite(casts.cubin.with_bytes(count.at + 1, b"\x01")).sites
    outcomes = {(site.function, site.kind): site.outcome for site in sites}
    assert outcomes["has_no_slot", "indirect_call"] == outcomes["crowded", "return"] == "fallback"
    assert outcomes["honest", "indirect_call"] == "protected"
