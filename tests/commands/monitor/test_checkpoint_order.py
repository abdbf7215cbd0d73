"""An answer covers the marks that were made before its question, however far they are from the verifier."""

import signal

import pytest

from support.harness.library import CLEAN, REFUSED, REVOKED, SYNCHRONIZATION, TIMEOUT
from support.harness.serve import stall

VERIFIERS = pytest.mark.parametrize("remote", [False, True], ids=["embedded", "remote"])
MOMENT = 0.1  # seconds
AGAIN = {
    "same stream": "launch(plain); mark(1)",
    "unfinished stream": "other = new_stream(); hold(other); launch(plain, stream=other); mark(1, other)",
    "thread": "in_thread(lambda: mark(1))",
}


@pytest.mark.parametrize("again", AGAIN)
def test_a_number_that_is_marked_again_is_not_allowed_while_the_verifier_lags(watch, again):
    run = watch(remote=True)
    run.do("launch(plain); mark(1)")
    assert run.wait(1) == CLEAN
    stall(run.server.process)
    run.do(AGAIN[again])
    assert run.wait(1, MOMENT) == TIMEOUT
    run.server.process.send_signal(signal.SIGCONT)
    assert run.wait(1) == REFUSED


@VERIFIERS
def test_a_question_that_follows_the_second_mark_at_once_is_refused(watch, remote):
    """The workload is its own monitor, so the second mark is still in its ring when it asks."""
    run = watch(remote=remote)
    run.do("monitor = open_monitor(); step = lambda number: mark(number) or monitor.wait(number)")
    answers = run.do("result = {(step(number), step(number)) for number in range(200)}")
    assert answers == str({(CLEAN, REFUSED)})


@VERIFIERS
@pytest.mark.parametrize("number", [1, 2])
def test_a_fault_before_a_later_mark_revokes_before_the_answer(watch, remote, number):
    run = watch(remote=remote)
    run.do("monitor = open_monitor(); launch(plain); mark(1)")
    assert run.wait(1) == CLEAN
    assert run.do(f"launch(plain, blocks=2); mark({number}); result = monitor.wait(1)") == str(REVOKED)


def test_an_allow_waits_for_later_marks_only_once_their_work_has_finished(watch):
    run = watch(remote=True)
    run.do("launch(plain); mark(1); call('cuCtxSynchronize')")
    assert (run.wait(1), run.wait(1, kind=SYNCHRONIZATION)) == (CLEAN, CLEAN)
    stall(run.server.process)
    run.do("hold(None); launch(plain); mark(2)")
    assert (run.wait(1), run.wait(1, kind=SYNCHRONIZATION)) == (CLEAN, CLEAN)
    run.do("release(None)")
    assert (run.wait(1, MOMENT), run.wait(1, MOMENT, SYNCHRONIZATION)) == (TIMEOUT, TIMEOUT)
    run.server.process.send_signal(signal.SIGCONT)
    assert run.wait(1) == CLEAN
