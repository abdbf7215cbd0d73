"""What a trace only counts, or keeps in a history for a while, is not lost."""

import pytest

from support.harness.gpu import VIOLATION, builds_of, expect, expect_output, expect_pass, run_command
from support.harness.gpu_attestation import each_tracing_level, expect_reported

CRASHED = "cudaErrorIllegalAddress\ncrash: normal 00000000 diverted ffffffff other 00000000\n"
SURVIVED = "cudaSuccess\ncrash: normal ffffffff diverted 00000000 other 00000000\n"


@each_tracing_level
@pytest.mark.parametrize("step", ["ragged", "lingering", "twins"])
@pytest.mark.parametrize(("program", "build"), [("tallies", build) for build in builds_of("tallies")])
def test_every_thread_is_counted(attestation, binary, native_output, step, level):
    command = [binary, step]
    outcome = attestation.attest(attestation.learn(command), level, command)
    expect_pass(outcome, native_output(command))
    expect(outcome.report["gpu_records"], "nothing was traced", outcome)


@each_tracing_level
@pytest.mark.parametrize(("program", "build"), [("last_words", "whole")])
def test_a_diversion_is_reported_though_its_kernel_crashes(attestation, binary, level):
    clean, fault = ([binary, mode, "crash"] for mode in ("clean", "fault"))
    expect_output(run_command(fault), CRASHED)
    model = attestation.learn(clean)
    outcome = attestation.attest(model, level, fault)
    expect_output(outcome, CRASHED, VIOLATION)
    expect_reported(outcome, ["class", "kind"], [("B", "indirect_jump")], may_have_gaps=True)
    expect_pass(attestation.attest(model, level, clean), SURVIVED)
