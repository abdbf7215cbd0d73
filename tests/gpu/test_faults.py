"""Each fault takes effect natively, is stopped under `run`, and is reported under `--mode detect`.

The driver makes only a few contexts a second, so cases share a process wherever the process survives.
"""

from dataclasses import dataclass

import pytest

from support.harness.gpu import BUILDS, PROFILES, VIOLATION, expect, expect_output, expect_pass, run_command

ALL_LANES = 0xFFFFFFFF
ONE_LANE = 1 << 19


@dataclass
class Fault:
    case: str
    kind: str
    kernel: str
    lanes: int = ALL_LANES


FAULTS = {
    "return_faults": [
        Fault("overflow", "return", "shallow_kernel"),
        Fault("other-site", "return", "shallow_kernel"),
        Fault("one-lane", "return", "shallow_kernel", ONE_LANE),
        Fault("recursion", "return", "recursive_kernel"),
        Fault("recursion-one-lane", "return", "recursive_kernel", ONE_LANE),
    ],
    "linear_return": [Fault("one-lane", "return", "linear_kernel", ONE_LANE)],
    "crowded_kernel": [
        Fault("other-site", "return", "crowded_kernel"),
        Fault("one-lane", "return", "crowded_kernel", ONE_LANE),
    ],
    "crowded_victim": [
        Fault("other-site", "return", "crowded_kernel"),
        Fault("one-lane", "return", "crowded_kernel", ONE_LANE),
    ],
    "forward_faults": [
        Fault("table", "indirect_call", "table_kernel"),
        Fault("table-one-lane", "indirect_call", "table_kernel", ONE_LANE),
        Fault("vtable", "indirect_call", "virtual_kernel"),
        Fault("vtable-pointer", "indirect_call", "virtual_kernel", ONE_LANE),
        Fault("jump", "indirect_jump", "jump_kernel"),
        Fault("jump-one-lane", "indirect_jump", "jump_kernel", ONE_LANE),
    ],
    "slot_faults": [
        Fault("other-slot", "indirect_call", "reading_kernel"),
        Fault("shifted-table", "indirect_call", "reading_kernel", ONE_LANE),
    ],
}
SWAPS = ["table-swap", "vtable-swap"]

# The stack limit that stack_faults sets. WarpGuard's slots lie below it, so its sweep may go deeper.
STACK_LIMIT = 4096
GAP = 64
NATIVE_BOTTOM = STACK_LIMIT - 64
PROTECTED_BOTTOM = 8 * STACK_LIMIT
SWEEPS = {"recursion": "recursive_kernel", "crowded-victim": "crowded_victim_kernel"}

pytestmark = [pytest.mark.parametrize("build", BUILDS), pytest.mark.usefixtures("one_connection")]
each_profile = pytest.mark.parametrize("profile", PROFILES)
each_program = pytest.mark.parametrize("program", FAULTS)
each_fault = pytest.mark.parametrize(
    ("program", "fault"), [pytest.param(p, f, id=f"{p}-{f.case}") for p in FAULTS for f in FAULTS[p]]
)
in_forward_faults = pytest.mark.parametrize("program", ["forward_faults"])
in_stack_faults = pytest.mark.parametrize("program", ["stack_faults"])


def paths_line(case, diverted=0, other=0):
    return f"{case}: normal {ALL_LANES & ~diverted & ~other:08x} diverted {diverted:08x} other {other:08x}\n"


def cases_of(program):
    return [fault.case for fault in FAULTS[program]]


def clean_output(cases):
    return "".join(map(paths_line, cases))


def diverted_output(program):
    return "".join(paths_line(fault.case, diverted=fault.lanes) for fault in FAULTS[program])


SWAPPED_OUTPUT = "".join(paths_line(case, other=ALL_LANES) for case in SWAPS)


def expect_violations(outcome, faults):
    """One class B violation for each fault, in order, and no other."""
    __tracebackhide__ = True
    expect(outcome.status == VIOLATION, f"expected exit {VIOLATION}", outcome)
    expect(outcome.report.get("verdict") == "violation", "expected the verdict violation", outcome)
    found = [
        (v["class"], v["kind"], v["kernel"], int(str(v["lanes"]), 0)) for v in outcome.report["violations"]
    ]
    wanted = [("B", fault.kind, fault.kernel, fault.lanes) for fault in faults]
    expect(found == wanted, f"expected {wanted}\nreported {found[:8]}", outcome)


@each_program
def test_native_faults_divert(binary, program, diverted_lanes):
    expect_output(run_command([binary, "fault", *cases_of(program)]), diverted_output(program))
    assert diverted_lanes() == FAULTS[program][-1].lanes


@each_fault
@each_profile
def test_enforce_stops_fault(binary, fault, profile, protected, diverted_lanes):
    outcome = protected([binary, "fault", fault.case], profile)
    expect_violations(outcome, [fault])
    expect(diverted_lanes() == 0, "the diverted path ran", outcome)
    expect(outcome.stdout == "", "the program went on", outcome)


@each_program
@each_profile
def test_detect_reports_faults_and_goes_on(binary, program, profile, protected):
    outcome = protected([binary, "fault", *cases_of(program)], profile, mode="detect")
    expect_violations(outcome, FAULTS[program])
    expect_output(outcome, diverted_output(program), VIOLATION)
    expect(outcome.report["workload_exit"] == 0, "expected the program to end normally", outcome)


@each_program
def test_native_clean_twins(binary, program):
    expect_output(run_command([binary, "clean", *cases_of(program)]), clean_output(cases_of(program)))


@each_program
@each_profile
def test_clean_twins_pass(binary, program, profile, protected):
    expect_pass(protected([binary, "clean", *cases_of(program)], profile), clean_output(cases_of(program)))


@in_forward_faults
def test_native_swap_takes_effect(binary):
    expect_output(run_command([binary, "fault", *SWAPS]), SWAPPED_OUTPUT)


@in_forward_faults
@each_profile
def test_swap_within_a_set_passes(binary, profile, protected):
    expect_pass(protected([binary, "fault", *SWAPS], profile), SWAPPED_OUTPUT)


@in_stack_faults
def test_native_unused_stack_is_unused(binary):
    expect_output(run_command([binary, GAP, NATIVE_BOTTOM, "fault", *SWEEPS]), clean_output(SWEEPS))


@in_stack_faults
@pytest.mark.parametrize("case", SWEEPS)
@each_profile
def test_changed_shadow_is_a_violation(binary, case, profile, protected):
    outcome = protected([binary, GAP, PROTECTED_BOTTOM, "fault", case], profile)
    expect_violations(outcome, [Fault(case, "return", SWEEPS[case])])


@in_stack_faults
@each_profile
def test_unchanged_shadow_passes(binary, profile, protected):
    expect_pass(protected([binary, GAP, NATIVE_BOTTOM, "clean", *SWEEPS], profile), clean_output(SWEEPS))
