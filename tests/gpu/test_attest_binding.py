"""A traced grid is bound to its own launch, however small the ring, and saved evidence tells the same."""

import pytest
from test_faults import ALL_LANES, clean_output

from support.harness.gpu import VIOLATION, builds_of, expect, expect_output, expect_pass, run_command
from support.harness.gpu_attestation import NONCE, each_level, each_tracing_level, expect_reported, shape

CASES = ["streams", "replays", "repeats"]
# Each faulty launch diverts a lane of its own.
FIRST_ALONE, SECOND_ALONE, OVERTAKEN, OVERTAKING = STREAM_LANES = [0x1, 0x2, 0x4, 0x8]
THIRD_REPLAY, ALONE_AT_ITS_SITE, ALONE_ELSEWHERE = REPLAY_LANES = [0x10, 0x20, 0x40]
STREAM_SITES = [(FIRST_ALONE, OVERTAKEN), (SECOND_ALONE, OVERTAKING)]
REPLAY_SITES = [(THIRD_REPLAY, ALONE_AT_ITS_SITE), (ALONE_ELSEWHERE,)]
FAULTY_OUTPUT = "".join(
    f"{case}: normal {ALL_LANES:08x} diverted {sum(lanes):08x} other 00000000\n"
    for case, lanes in zip(CASES, [STREAM_LANES, REPLAY_LANES, []], strict=True)
)

pytestmark = [
    pytest.mark.parametrize("program", ["binding"]),
    pytest.mark.parametrize("build", builds_of("binding")),
]


@pytest.fixture
def model(attestation, binary):
    return attestation.learn([binary, "clean", *CASES])


@pytest.fixture
def saved(warpguard, attestation, once, model, binary, level):
    """saved(mode) attests all the cases, once. Gives the Outcome, and a function that verifies it."""

    def attest_once(mode):
        def run(folder):
            made = run_command([warpguard, "keygen", "-o", folder / "signer"])
            expect(made.status == 0, "keygen failed", made)
            options = ["--save", folder / "evidence", "--key", folder / "signer.key", "--nonce", NONCE]
            return attestation.attest(model, level, [binary, mode, *CASES], *options)

        folder, outcome = once(("saved", binary, level, mode), run)
        options = ["--trust", folder / "signer.pub", "--nonce", NONCE]
        return outcome, lambda: attestation.verify(model, folder / "evidence", *options)

    return attest_once


def expect_faults(outcome, status=VIOLATION):
    __tracebackhide__ = True
    faults = [("stream_kernel", lanes) for lanes in STREAM_LANES] + [("node_kernel", x) for x in REPLAY_LANES]
    launched = None if outcome.report.get("level") == "check" else shape(shared=0)
    wanted = [("B", "indirect_jump", *fault, [2, 0, 0], 1, launched) for fault in faults]
    expect_reported(outcome, ["class", "kind", "kernel", "lanes", "block", "warp", "shape"], wanted, status)


def expect_blame(outcome, alike, numbered):
    """Each group of `alike` has a site of its own, and the launches of `numbered` count up."""
    __tracebackhide__ = True
    by_lanes = {violation.get("lanes"): violation for violation in outcome.report.get("violations", [])}
    expect(by_lanes.keys() >= set(numbered), f"expected faults in the lanes {numbered}", outcome)
    sites = [{str(by_lanes[lanes]["launch_site"]) for lanes in group} for group in alike]
    numbers = [by_lanes[lanes]["launch"] for lanes in numbered]
    wrong = [group for group, seen in zip(alike, sites, strict=True) if len(seen) != 1]
    expect(
        not wrong, f"lanes {wrong} should share a site; lanes {numbered} blame launches {numbers}", outcome
    )
    expect(sites[0] != sites[1], "two sites are reported as one", outcome)
    expect(None not in numbers and numbers == sorted(set(numbers)), f"it blames launches {numbers}", outcome)


def test_native_faults_divert(binary):
    expect_output(run_command([binary, "fault", *CASES]), FAULTY_OUTPUT)


@each_level
def test_clean_twins_pass(saved):
    expect_pass(saved("clean")[0], clean_output(CASES))


@each_level
def test_each_fault_is_reported_once_with_its_warp(saved):
    outcome, _ = saved("fault")
    expect_output(outcome, FAULTY_OUTPUT, VIOLATION)
    expect_faults(outcome)


@each_tracing_level
def test_a_launch_that_overtakes_another_keeps_its_site(saved):
    expect_blame(saved("fault")[0], STREAM_SITES, STREAM_LANES)


@each_tracing_level
def test_a_fault_in_the_third_replay_names_that_replay(saved):
    expect_blame(saved("fault")[0], REPLAY_SITES, REPLAY_LANES)


@each_level
@pytest.mark.parametrize(("mode", "status"), [("clean", 0), ("fault", 1)])
def test_verify_agrees_with_attest(saved, mode, status):
    attested, verify = saved(mode)
    verified = verify()
    expect(verified.status == status, f"expected exit {status}", verified)
    for key in ("verdict", "launches", "gpu_records", "workload_exit", "gaps"):
        expect(
            verified.report[key] == attested.report[key], f"attest had {key} {attested.report[key]}", verified
        )
    live, later = (
        sorted(each.report["violations"], key=lambda v: v["lanes"]) for each in (attested, verified)
    )
    assert later == live


@each_tracing_level
def test_a_tiny_ring_loses_no_record(attestation, model, binary, level):
    """Which short paths are sent twice depends on timing, and this case has none."""
    command = [binary, "clean", "repeats"]
    usual = attestation.attest(model, level, command).report.get("gpu_records", 0)
    outcome = attestation.attest(model, level, command, "--ring-size", 16)
    expect_pass(outcome, clean_output(["repeats"]))
    expect(usual > 32 * 16, f"{usual} records are too few to fill the rings", outcome)
    expect(outcome.report["gpu_records"] == usual, f"the default ring gave {usual} records", outcome)
