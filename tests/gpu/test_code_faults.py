"""A store to loaded code takes effect natively, and is of class C under `attest` with no options."""

import re

import pytest

from support.harness.gpu import VIOLATION, expect, expect_output, expect_pass, run_command
from support.harness.gpu_attestation import OPERAND, each_level

CLEAN, CHANGED = (f"{operand + 1:x}\n" for operand in (OPERAND, OPERAND ^ 1))
CASES = {"operand": ("add_operand", "the function"), "check": ("dispatch", "WarpGuard's stubs")}

READS_CLOCK = re.compile(rb"\x05\x78(.)\0{6}\x50\x01\0.{4}", re.S)  # CS2R Rn, SR_CLOCKLO
READS_PC = b"\x4e\x79\\1" + bytes(9) + b"\0\xde\x0f\0"  # LEPC Rn

linked = pytest.mark.parametrize(("program", "build"), [("code_faults", "rdc")])


@linked
def test_the_store_takes_effect_natively(binary):
    expect_output(run_command([binary, "fault", "operand"]), CHANGED)


@linked
@each_level
@pytest.mark.parametrize("case", CASES)
def test_the_store_is_reported_and_its_twin_passes(attestation, binary, level, case):
    model = attestation.learn([binary, "clean", case])
    clean = attestation.attest(model, level, [binary, "clean", case])
    expect_pass(clean, CLEAN)
    read = clean.report["loaded_code"]
    expect(
        (read["misses"], read["kernels"] > 0, read["functions"] > 3) == (0, True, True), f"read {read}", clean
    )

    outcome = attestation.attest(model, level, [binary, "fault", case])
    found = [
        (v["class"], v["kernel"].partition("(")[0], v["observed"].partition(" of ")[2])
        for v in outcome.report["violations"]
    ]
    expect((outcome.status, found) == (VIOLATION, [("C", *CASES[case])]), f"expected {CASES[case]}", outcome)


@linked
@pytest.mark.parametrize("loading", ["LAZY", "EAGER"])
def test_code_that_is_first_used_after_a_reading_passes(attestation, binary, loading):
    command = ["env", f"CUDA_MODULE_LOADING={loading}", binary, "clean", "late"]
    outcome = attestation.attest(attestation.learn(command), "check", command)
    expect_pass(outcome, CLEAN)
    expect(outcome.report["loaded_code"]["readings"] > 1, "expected readings at intervals", outcome)


@pytest.mark.parametrize(("program", "build"), [("plain_code_fault", "whole")])
def test_a_store_to_a_kernel_with_no_check_is_reported(gpu, attestation, binary, tmp_path):
    if gpu != 90:
        pytest.skip("kernels with no check are read only on sm_90")
    program = tmp_path / "program"
    changed, count = READS_CLOCK.subn(READS_PC, binary.read_bytes())
    assert count == 1
    program.write_bytes(changed)
    program.chmod(0o755)
    expect_output(run_command([program, "fault"]), CHANGED)
    model = attestation.learn([program, "clean"])
    expect_pass(attestation.attest(model, "check", [program, "clean"]), CLEAN)
    outcome = attestation.attest(model, "check", [program, "fault"])
    found = [(each["class"], each["kernel"]) for each in outcome.report["violations"]]
    expect((outcome.status, found) == (VIOLATION, [("C", "subject_kernel")]), "expected class C", outcome)
