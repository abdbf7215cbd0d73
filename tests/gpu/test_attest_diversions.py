"""Class B: `attest` reports, or stops, each diversion that test_faults.py shows to take effect natively."""

import pytest
from test_faults import (
    FAULTS,
    GAP,
    NATIVE_BOTTOM,
    PROTECTED_BOTTOM,
    SWAPPED_OUTPUT,
    SWAPS,
    SWEEPS,
    Fault,
    cases_of,
    clean_output,
    diverted_output,
    each_fault,
    expect_violations,
)

from support.harness.gpu import BUILDS, VIOLATION, expect, expect_output, expect_pass
from support.harness.gpu_attestation import (
    ONE_WARP,
    each_level,
    each_tracing_level,
    expect_reported,
    expect_watched,
)

pytestmark = pytest.mark.usefixtures("one_connection")
each_build = pytest.mark.parametrize("build", BUILDS)
# test_faults.py stops each fault in the other builds too, with the same stubs.
whole_and_linked = pytest.mark.parametrize("build", ["whole", "rdc"])
each_program = pytest.mark.parametrize("program", FAULTS)
LANES_BY_TARGET = {"other-slot": [0x5555_5555, 0xAAAA_AAAA]}  # the lanes' objects are of two classes


def expect_diversions(outcome, program, status=VIOLATION):
    """Each fault is reported once for each of its targets, and is blamed on a launch of its own."""
    __tracebackhide__ = True
    wanted = [
        ("B", fault.kind, fault.kernel, lanes, ONE_WARP)
        for fault in FAULTS[program]
        for lanes in LANES_BY_TARGET.get(fault.case, [fault.lanes])
    ]
    # In a whole program a stray call enters its kernel again, and then its warps no longer add up.
    reenters = program == "forward_faults"
    expect_reported(outcome, ["class", "kind", "kernel", "lanes", "shape"], wanted, status, reenters)
    blamed = {}
    for violation in outcome.report["violations"]:
        key = violation["launch"] or 0, violation["kernel"]
        blamed[key] = blamed.get(key, 0) | violation["lanes"]
    found = [(kernel, lanes) for (_, kernel), lanes in sorted(blamed.items())]
    in_order = found == [(fault.kernel, fault.lanes) for fault in FAULTS[program]]
    expect(in_order and len({launch for launch, _ in blamed}) == len(blamed), f"blamed {blamed}", outcome)


@pytest.fixture
def model(attestation, binary, program):
    return attestation.learn([binary, "clean", *cases_of(program)])


def expect_stopped(outcome, fault):
    __tracebackhide__ = True
    expect_violations(outcome, [fault])
    expect(
        outcome.report["violations"][0]["stopped"], "expected the report to say that it was stopped", outcome
    )
    expect(not outcome.report["gaps"], "expected no gap", outcome)


@each_build
@each_program
def test_failed_checks_are_reported(attestation, model, binary, program):
    outcome = attestation.attest(model, "check", [binary, "fault", *cases_of(program)])
    expect_output(outcome, diverted_output(program), VIOLATION)
    expect_violations(outcome, FAULTS[program])


@whole_and_linked
@each_fault
def test_enforce_stops_the_fault(attestation, model, binary, fault, diverted_lanes):
    outcome = attestation.stop(model, [binary, "fault", fault.case])
    expect_stopped(outcome, fault)
    expect((diverted_lanes(), outcome.stdout) == (0, ""), "the program went on", outcome)


@whole_and_linked
@each_program
def test_clean_twins_pass_under_enforce(attestation, model, binary, program):
    expect_pass(
        attestation.stop(model, [binary, "clean", *cases_of(program)]), clean_output(cases_of(program))
    )


@whole_and_linked
@pytest.mark.parametrize("program", ["stack_faults"])
def test_enforce_stops_a_changed_shadow(attestation, binary):
    clean = [binary, GAP, NATIVE_BOTTOM, "clean", *SWEEPS]
    model = attestation.learn(clean)
    expect_pass(attestation.stop(model, clean), clean_output(SWEEPS))
    for case, kernel in SWEEPS.items():
        outcome = attestation.stop(model, [binary, GAP, PROTECTED_BOTTOM, "fault", case])
        expect_stopped(outcome, Fault(case, "return", kernel))


@each_build
@each_program
@each_tracing_level
def test_diversions_are_reported(attestation, model, binary, program, level):
    outcome = attestation.attest(model, level, [binary, "fault", *cases_of(program)])
    expect_output(outcome, diverted_output(program), VIOLATION)
    expect_diversions(outcome, program)


@each_build
@each_program
@each_level
def test_clean_twins_pass(attestation, model, binary, program, level):
    outcome = attestation.attest(model, level, [binary, "clean", *cases_of(program)])
    expect_pass(outcome, clean_output(cases_of(program)))
    expect_watched(outcome)


@whole_and_linked
@each_level
@pytest.mark.parametrize("program", ["forward_faults"])
def test_swap_within_a_set_passes(attestation, model, binary, level):
    expect_pass(attestation.attest(model, level, [binary, "fault", *SWAPS]), SWAPPED_OUTPUT)
