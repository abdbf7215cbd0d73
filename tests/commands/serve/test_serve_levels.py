"""Levels and modes, from the prover's hello to the token and the store; a launch's cost on the link."""

import functools
import struct
from pathlib import Path

import jwt
import pytest

from support.harness.serve import REFUSAL, STOPS, WELCOME, eventually, policy_of

LEVELS = ["check", "function", "block"]
NEVER_ENDS = "\ntime.sleep(600)"
# 60 kernels, a quarter of which grow with each token, and two waits a token. Signatures come by the time, so
# the agent's clock moves only by the pauses.
GENERATES_TEXT = """
from fake_clock import Clock
clock = Clock("{clock}")
kernels = [function(owner, name) for owner in [module() for _ in range(30)] for name in ("plain", "dispatch")]
for token in {tokens}:
    for at, each in enumerate(kernels):
        launch(each, blocks=1 if at % 4 else 100 + token)
        if at % 30 == 0:
            call("cuCtxSynchronize"); time.sleep({pause}); clock.leap({step})
"""


def claims_of(outcome):
    claims = jwt.decode(outcome.token, options={"verify_signature": False})
    return [claims[f"warpguard.{name}"] for name in ("level", "mode", "violations")]


def launching(site, level):
    return site.script("Gpu().launch(plain)" if level == "block" else "launch(plain)")


@pytest.mark.parametrize("least", LEVELS)
def test_a_lower_level_is_refused_before_the_command_starts(site, least):
    server, admitted = site.serve("--require-level", least), LEVELS[LEVELS.index(least) :]
    for level in LEVELS:
        if level in admitted:
            outcome = site.attest(server, launching(site, level), "--level", level).expect("pass", 0)
            assert claims_of(outcome) == [level, "detect", None]
            continue
        outcome = site.attest(server, ["echo", "ran"], "--level", level).expect("incomplete", 125)
        assert f"it requires level {least}, and the run is at level {level}" in outcome.stderr
        assert (outcome.stdout, outcome.token) == ("", "")
    assert [session["level"] for session in site.results()] == admitted
    assert [
        line.split()[5] for line in site.must("results", "list", "--store", "results.db").splitlines()
    ] == admitted


def test_a_prover_of_the_first_protocol_is_welcomed_in_that(site, server):
    kind, body = site.client(server).hello(policy_of(site), version=1)
    assert (kind, struct.unpack_from("<I", body)) == (WELCOME, (1,))
    assert [session["level"] for session in site.results()] == [None]


@pytest.mark.parametrize("level", [None, 0, 4])
def test_a_hello_with_no_level_is_refused(site, server, level):
    assert site.client(server).hello(policy_of(site), version=2, level=level)[0] == REFUSAL


@pytest.mark.parametrize("mode", ["detect", "enforce"])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [("launch(function(module(), 'dispatch'), divert)", "B"), ("launch(plain, blocks=2)", "E")],
    ids=["B", "E"],
)
def test_the_verifier_and_its_token_say_whether_a_violation_was_stopped(site, server, fault, kind, mode):
    stops = mode == "enforce"
    source = fault + NEVER_ENDS * stops
    outcome = site.attest(server, site.script(source), "--mode", mode).expect("violation", 86)
    assert claims_of(outcome) == ["check", mode, {"classes": [kind], "stopped": stops}]
    for report in (outcome.report, site.result(site.results()[0]["id"])["report"]):
        assert [(each["class"], each["stopped"]) for each in report["violations"]] == [(kind, stops)]
        assert report["gaps"] == []


def test_enforce_stops_a_fault_while_the_verifier_hears_nothing(site, server):
    proxy = site.proxy(server)
    source = "print(flush=True); input(); launch(function(module(), 'dispatch'), divert)"
    command = site.script(f"print(os.getpid()); {source}{NEVER_ENDS}")
    prover = site.start(proxy, command, "--mode", "enforce", *STOPS)
    pid = int(prover.process.stdout.readline())
    proxy.flowing.clear()
    print(file=prover.started().process.stdin, flush=True)
    eventually(lambda: not Path(f"/proc/{pid}").exists())
    server.process.kill()
    proxy.flowing.set()
    assert prover.wait().expect("violation", 86).token == ""


@pytest.mark.parametrize(("tokens", "pause"), [(500, 0), (60, 0.01)], ids=["fast", "slow"])
def test_a_launch_takes_at_most_8_bytes_on_the_disk_and_on_the_wire(site, tokens, pause):
    clock = site.new_clock()
    clock.hold()
    source = functools.partial(GENERATES_TEXT.format, clock=clock.path, step=max(pause, 0.001))
    learned = site.script(source(tokens=[0, tokens], pause=0))
    site.must(
        "learn",
        "-o",
        "model",
        "--host",
        "off",
        "--generalize",
        "ranges",
        "--cache-dir",
        "cache",
        "--",
        *learned,
    )
    proxy = site.proxy(site.serve())
    command = site.script(source(tokens=range(tokens), pause=pause))
    outcome = site.attest(proxy, command, "--save", "evidence", clock=clock)
    launches = outcome.expect("pass", 0).report["launches"]
    sizes = len(proxy.recording) / launches, (site.folder / "evidence").stat().st_size / launches
    print(sizes)
    assert (launches, max(sizes) <= 8) == (60 * tokens, True)
