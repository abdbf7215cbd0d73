"""PyTorch, JAX and CuPy are learned, and pass at levels check and block, with bit-identical results."""

import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from test_frameworks import WORKLOADS, command_of, settings

from support.harness.gpu import VIOLATION, expect, expect_output, expect_pass, read_report, run_command

LEARNED_SIZES = "1 8 64"
OTHER_SIZES = " ".join(map(str, range(2, 64)))
LIBRARIES = re.compile(
    r"/\S*/lib(?:torch_cuda|cublas|cublasLt|cudnn_(?:cnn|ops|engines_\w+))\.so[.\d]*$", re.M
)


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.replace(" ", "-"))
def test_framework_passes(attestation, workload, native_output, tmp_path):
    """The runs after `learn` share its caches, so an autotuner keeps to what it chose, and `exact` holds."""
    command, environment = command_of(workload), settings(tmp_path / "caches")
    with ThreadPoolExecutor() as pool:
        native = pool.submit(native_output, command, settings(tmp_path / "native"))
        model = attestation.learn(command, "--generalize", "exact", environment=environment)
        runs = [
            pool.submit(attestation.attest, model, level, command, environment=environment)
            for level in ("check", "block")
        ]
    assert model.stdout == native.result(), "the output differs under learn"
    for run in runs:
        expect_pass(run.result(), native.result())


@pytest.fixture
def between_sizes(attestation, once):
    """between_sizes(rule) gives the Outcome of attesting sizes not learned, and their native output."""
    command = command_of("torch batches")

    def environment(folder, sizes):
        return {**settings(folder / "caches"), "BATCH_SIZES": sizes, "MAPS_COPY": str(folder / "maps")}

    def native():
        return once("batches", lambda folder: run_command(command, environment(folder, OTHER_SIZES)))

    def learn_and_attest(rule, folder):
        options = ["--generalize", rule]
        if rule == "module":
            for library in sorted(set(LIBRARIES.findall(Path(native()[0], "maps").read_text()))):
                options += ["--add", library]
        model = attestation.learn(command, *options, environment=environment(folder, LEARNED_SIZES))
        return attestation.attest(model, "check", command, environment=environment(folder, OTHER_SIZES))

    def outcome_of(rule):
        with ThreadPoolExecutor() as pool:
            unwatched = pool.submit(native)
            _, outcome = once(("batches", rule), lambda folder: learn_and_attest(rule, folder))
        expect(unwatched.result()[1].status == 0, "it fails natively", unwatched.result()[1])
        return outcome, unwatched.result()[1].stdout

    return outcome_of


def test_batch_sizes_between_those_learned_pass_under_module(between_sizes):
    expect_pass(*between_sizes("module"))


def test_batch_sizes_between_those_learned_are_other_launches_under_ranges(between_sizes):
    """The libraries pick other kernels for other sizes, and reach them by other calls."""
    outcome, native = between_sizes("ranges")
    expect_output(outcome, native, VIOLATION)
    classes = {violation["class"] for violation in outcome.report["violations"]}
    expect(classes and classes <= {"C", "D", "E"}, "expected the classes C, D and E alone", outcome)


def test_sigterm_to_a_busy_service_passes(attestation, tmp_path):
    service = """
import sys, torch
a = torch.ones(4096, 4096, device="cuda")
for step in range(int(sys.argv[1])):
    (a @ a).relu()
    if step == 20:
        print("busy", flush=True)
"""
    model = attestation.learn([sys.executable, "-c", service, "30"], host=())
    options = [*attestation.options(model, "check"), "--report", tmp_path / "report.json"]
    command = [attestation.warpguard, "attest", *options, "--", sys.executable, "-c", service, "20000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
        assert agent.stdout.readline() == b"busy\n"
        agent.terminate()
    assert (agent.returncode, read_report(tmp_path / "report.json")["verdict"]) == (-signal.SIGTERM, "pass")
