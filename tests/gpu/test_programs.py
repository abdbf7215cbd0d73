"""Correct CUDA programs give the native output, and the verdict `pass`."""

import os
import select
import signal
import subprocess
import warnings

import pytest
from gpu_harness import PROFILES, builds_of, expect_output, expect_pass, run_command

RUNS = [
    ("calls", ""),
    ("device_runtime", ""),
    ("launches", "captured-graph built-graph cooperative cluster"),
    ("full_blocks", ""),
    ("no_room", ""),
    ("child_kernels", ""),
    ("processes", "fork threads reset"),
    ("processes", "contexts"),
    ("deep_stack", "before-launch"),
    ("deep_stack", "after-launch"),  # fills the default stack first
]

each_run = pytest.mark.parametrize(
    ("program", "steps", "build"),
    [
        pytest.param(program, steps.split(), build, id="-".join([program, *steps.split(), build]))
        for program, steps in RUNS
        for build in builds_of(program)
    ],
)


@pytest.fixture
def command(gpu, binary, steps):
    if "cluster" in steps and gpu < 90:
        warnings.warn("the cluster launch was skipped: it needs sm_90", stacklevel=1)
        return [binary, *(step for step in steps if step != "cluster")]
    return [binary, *steps]


@each_run
def test_native_output_repeats(command, native_output):
    expect_output(run_command(command), native_output(command))


@each_run
@pytest.mark.parametrize("profile", PROFILES)
def test_program_passes(command, profile, protected, native_output):
    expect_pass(protected(command, profile), native_output(command))


@pytest.mark.parametrize(("program", "build"), [("processes", "whole")])
def test_killing_the_agent_ends_a_busy_workload(binary, warpguard, tmp_path):
    command = [warpguard, "run", "--cache-dir", tmp_path, "--", binary, "busy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as agent:
        try:
            line = agent.stdout.readline()
            assert line.startswith("busy "), "the workload did not start"
            workload = os.pidfd_open(int(line.split()[1]))
        finally:
            agent.kill()
        # Left alone, its kernel would run for about a minute.
        ended = select.select([workload], [], [], 20)[0]
        if not ended:
            signal.pidfd_send_signal(workload, signal.SIGKILL)
        os.close(workload)
        assert ended, "the workload outlived the agent"
        assert agent.stdout.read() == ""
