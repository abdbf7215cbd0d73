"""What a monitor hears of a faulty step, and of an agent or a verifier that fails."""

import os
import signal

import pytest

from support.harness.library import CLEAN, GONE, REFUSED, REVOKED, SYNCHRONIZATION, TIMEOUT
from support.harness.serve import SILENCE, SILENCE_MS, STOPS, eventually, stall

VERIFIERS = pytest.mark.parametrize("remote", [False, True], ids=["embedded", "remote"])


@VERIFIERS
@pytest.mark.parametrize(
    ("fault", "reason", "status"),
    [
        ("launch(function(owner, 'dispatch'), divert)", "a violation of class B", 86),
        (
            "launch(function(owner, 'dispatch'), lambda ring: (divert(ring), ring.wipe()))",
            "a violation of class B",
            86,
        ),
        ("gpu.launch(function(owner, 'dispatch'), 'dispatch')", "a violation of class B", 86),
        ("launch(changed_kernel())", "a violation of class C", 86),
        ("launch(plain, blocks=2)", "a violation of class E", 86),
        ("launch(unseen())", "not covered", 125),
    ],
    ids=["B", "wiped", "replayed", "C", "E", "gap"],
)
def test_a_faulty_step_is_denied_and_so_is_all_else(watch, remote, fault, reason, status):
    run = watch("--level", "function" if fault.startswith("gpu.") else "check", remote=remote)
    run.do("launch(plain); mark(1)")
    assert run.wait(1) == CLEAN
    run.do(f"{fault}; mark(2); launch(plain); mark(3)")
    assert [run.wait(number) for number in (2, 3, 1)] == [REVOKED] * 3
    rulings = run.end(status)
    assert (rulings[1], reason in rulings[2], rulings[3]) == (None, True, rulings[2])


@VERIFIERS
def test_no_checkpoint_overtakes_a_failed_check(watch, remote):
    """The kernel does not wait for the agent here, so its checkpoint comes long before the next poll."""
    run = watch(remote=remote)
    run.do("checked = function(owner, 'dispatch'); launch(checked); call('cuCtxSynchronize')")
    assert run.wait(1, kind=SYNCHRONIZATION) == CLEAN
    run.do("launch(checked, divert); call('cuCtxSynchronize')")
    assert run.wait(2, kind=SYNCHRONIZATION) == REVOKED
    run.end(86)
    assert [each["allowed"] for each in run.rulings] == [True, False]


@VERIFIERS
def test_a_known_kernel_at_another_site_is_denied(site, watch, remote):
    run = watch(command=site.steps("once", "mark", "read_line", "deep", "mark", "read_line"), remote=remote)
    assert run.wait(1) == CLEAN
    run.send()
    assert run.wait(2) == REVOKED
    assert run.end(86) == {1: None, 2: "a violation of class D"}


@pytest.mark.parametrize(
    ("step", "remote"),
    [("forged", False), ("forged_in_thread", False), ("forged_in_thread", True)],
)
def test_a_diverted_host_thread_is_denied(site, watch, step, remote):
    command = site.steps("mark", "read_line", step, "mark", "read_line")
    site.learn(site.steps(step), host=())
    assert watch(command=command, host=()).end(0) == {1: None, 2: None}
    site.environment["LAUNCHER_FORGES"] = "1"
    run = watch(command=command, remote=remote, host=())
    assert run.wait(1) == CLEAN
    run.send()
    assert run.wait(2) == REVOKED
    assert run.end(86) == {1: None, 2: "a violation of class A"}


def test_a_diversion_behind_another_kernels_unfilled_slot_is_waited_for(watch):
    run = watch("--level", "block")
    run.do("slow, fast = new_stream(), new_stream(); hold(slow); gpu.launch(plain, stream=slow)")
    run.do("gpu.attach(); holes = [gpu.claim(0), gpu.claim(0)]; joined = new_stream()")
    run.do("gpu.launch(function(owner, 'dispatch'), 'dispatch', stream=fast); mark(1, joined)")
    assert run.wait(1, 0.2) == TIMEOUT
    run.do(
        "claim = gpu.claim; gpu.claim = lambda ring: holes.pop(0) if holes else claim(ring); release(slow)"
    )
    assert run.wait(1) == REVOKED
    assert run.end(86) == {1: "a violation of class B"}


def test_a_mark_after_a_crash_is_never_allowed(watch):
    run = watch()
    run.do("hold(None); launch(plain, lambda _: call('fake_set_outcome', CRASHED)); mark(1); release(None)")
    assert run.wait(1, 0.1) == TIMEOUT
    assert run.do("result = mark(2), cuda.cuCtxSynchronize()") == "(-5, 700)"
    assert run.wait(1) == REVOKED
    assert "crashed" in run.end(125)[1]
    assert len(run.rulings) == 1


@VERIFIERS
@pytest.mark.parametrize(("stop", "reason"), [(signal.SIGSTOP, TIMEOUT), (signal.SIGKILL, GONE)])
def test_an_agent_that_fails_allows_nothing(watch, remote, stop, reason):
    run = watch(remote=remote)
    run.do("launch(plain); mark(1)")
    assert run.wait(1) == CLEAN
    run.process.send_signal(stop)
    os.waitid(os.P_PID, run.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    if stop == signal.SIGSTOP:
        assert run.do("launch(plain); result = mark(2)") == "0"
    assert run.wait(2, 0.1 if stop == signal.SIGSTOP else 60) == reason
    if stop == signal.SIGSTOP:
        run.process.send_signal(signal.SIGCONT)
        assert run.wait(2) == CLEAN
        assert run.end(0) == {1: None, 2: None}


def test_a_stalled_verifier_times_out_and_is_then_given_up(site, watch):
    clock = site.new_clock()
    run = watch("--verifier-timeout", SILENCE_MS, *STOPS, remote=True, clock=clock)
    run.do("launch(plain); mark(1)")
    assert run.wait(1) == CLEAN
    eventually(lambda: '"checkpoint"' in run.events.read_text())  # a ruling is sent ahead of its event
    stall(run.server.process)
    run.do("launch(plain); mark(2)")
    assert run.wait(2, 0.1) == TIMEOUT
    clock.leap_until(SILENCE, lambda: run.wait(2, 0.1) != TIMEOUT)
    assert run.wait(2) == REVOKED
    assert run.end(125) == {1: None}


def test_monitors_are_refused_until_a_verifier_has_caught_up(site, watch):
    run = watch("--token-interval", "3600", remote=True)
    token = run.events.with_suffix(".jwt")
    eventually(token.exists)
    run.do("launch(plain); mark(1)")
    assert run.wait(1) == CLEAN
    run.server.process.kill()
    run.server.process.wait()
    run.do("launch(plain); mark(2)")
    assert (run.wait(2), run.wait(1)) == (REFUSED, REFUSED)
    earlier = token.read_text()
    site.serve(listen=run.server.address)
    eventually(lambda: token.read_text() != earlier)
    run.do("launch(plain); mark(3)")
    assert [run.wait(number) for number in (3, 2, 1)] == [CLEAN, REFUSED, CLEAN]
    run.do("launch(plain, blocks=2); mark(4)")
    assert run.wait(4) == REVOKED
    run.end(86)
