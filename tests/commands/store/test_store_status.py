"""`warpguard results status`, the readiness probe."""

import json
import time

from support.harness.store import LIFETIME


def test_a_session_is_ready_from_its_first_epoch_until_its_token_expires(store, replica):
    replica.run("other", name=b"other")
    assert store.status() == "unknown: no session has the name 'web'"
    replica.begin("a")
    assert store.status() == "starting: session a on one: nothing of it has been judged"
    replica.judge("commit", "a", ago=100)
    assert store.status().startswith("pass: session a on one: it was judged up to 1")
    assert store.status("--max-age", "99").startswith("stale: session a on one: it is older than --max-age")
    replica.call("leave", "a", cause="gone")
    assert store.status().startswith("pass: session a on one, whose link is lost:")
    store.let_pass(LIFETIME - 100)
    assert store.status().startswith("stale: session a on one, whose link is lost: its token has expired")


def test_only_a_pass_with_a_token_for_recent_time_is_fresh(store, replica):
    replica.run("a", ago=LIFETIME)
    assert store.status().startswith("stale:")
    replica.judge("commit", "a", number=1, token=None)
    assert store.status().startswith("stale:")
    replica.judge("commit", "a", number=2)
    replica.judge("commit", "a", number=3, token=None, expires=0)
    assert store.status().startswith("pass:")
    replica.judge("commit", "a", "incomplete", number=4, cause="an epoch is lost")
    assert store.status() == "incomplete: session a on one: an epoch is lost"


def test_an_incomplete_session_is_given_its_cause(store, replica):
    replica.begin("a")
    reports = {
        "it ran uname": {"gaps": [{"reason": "it ran uname"}, {"reason": "later"}]},
        "no room": {"gaps": [], "failure": "no room"},
        "not all of it could be judged": {},
    }
    for number, (cause, report) in enumerate(reports.items()):
        replica.judge("commit", "a", "incomplete", number=number, report=json.dumps(report))
        assert store.status() == f"incomplete: session a on one: {cause}"


def test_a_probe_can_ask_that_the_session_runs(store, replica):
    replica.run("a")
    assert store.status("--running").startswith("pass:")
    replica.judge("finish", "a")
    assert store.status("--running").startswith("ended: session a on one, which has ended")
    replica.run("b")
    replica.run("c")
    replica.judge("finish", "c")
    assert store.status("--running").startswith("pass: session b")


def test_no_wrong_clock_makes_a_result_fresh(store, replica):
    replica.run("a")
    store.sql("UPDATE sessions SET judged_until = judged_until + 3600000, expires = expires + 3600000")
    assert "a clock is wrong" in store.status()
    store.sql("UPDATE sessions SET skew = skew - 3600000")  # The verifier's clock is an hour ahead.
    assert store.status().startswith("pass:")
    store.let_pass(LIFETIME)
    assert store.status().startswith("stale:")
    store.let_pass(-2 * LIFETIME)
    assert "a clock is wrong" in store.status()


def test_every_running_session_of_a_name_counts(store, replica):
    replica.run("a")
    replica.run("b", host="two")
    assert store.status().endswith("(one of 2 sessions)")
    replica.call("violation", "a", classes=1, summary="class A\033")
    assert store.status() == "violation: session a on one: class A\\x1b (one of 2 sessions)"
    assert store.status("--host", "two").startswith("pass:")
    replica.judge("finish", "a", "violation")
    assert store.status().startswith("violation: session a on one, which has ended")
    store.let_pass(LIFETIME)
    replica.judge("commit", "b", number=1)
    assert store.status().startswith("pass: session b")


def test_a_violation_stands_until_the_service_is_started_again(store, replica):
    replica.run("a")
    replica.run("b")
    replica.judge("finish", "b", "violation")
    store.let_pass(LIFETIME)
    replica.judge("commit", "a", number=1)
    assert store.status().startswith("violation: session b")
    replica.run("c", "violation")
    replica.call("leave", "c", cause="it was killed")
    replica.run("d", host="two")
    assert store.status().startswith("violation: session c")
    replica.run("e")
    assert store.status().endswith("(one of 3 sessions)")
    assert store.status().startswith("pass:")


def test_a_run_that_ended_well_is_fresh_for_a_while_and_hides_nothing(store, replica):
    replica.run("a")
    replica.judge("finish", "a")
    assert store.status().startswith("pass: session a on one, which has ended")
    store.let_pass(LIFETIME)
    assert store.status().startswith("stale:")
    replica.run("b")
    replica.run("c")
    replica.judge("finish", "c", ago=LIFETIME)
    assert store.status().startswith("pass: session b")


def test_the_newest_replica_does_not_fail_the_name_for_ever_by_dying(store, replica):
    replica.run("a")
    replica.run("b", host="two")
    replica.call("leave", "b", cause="it was killed")
    store.let_pass(LIFETIME)
    replica.judge("commit", "a", number=1)
    assert store.status().startswith("pass: session a")
    assert store.status("--host", "two").startswith("stale: session b")


def test_a_session_with_rare_tokens_counts_between_them(store, replica):
    replica.begin("a")
    replica.judge("commit", "a", "violation", expires=int(time.time() + 3 * LIFETIME) * 1000)
    store.let_pass(LIFETIME)
    replica.run("b", host="two")
    assert store.status().startswith("violation: session a")
