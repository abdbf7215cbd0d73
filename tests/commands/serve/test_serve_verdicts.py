"""`attest --verifier` and `serve` from end to end."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from support.harness.serve import PATIENCE, WAITS, eventually, policy_of, stall

SHARED_KEYS = (
    "verdict",
    "workload_exit",
    "launches",
    "gpu_records",
    "violations",
    "gaps",
    "kernels",
    "policy",
    "launch_sites",
    "graphs",
)
RUNS = {
    "pass": ("launch(plain); sys.exit(3)", "pass", 3, []),
    "B": ("launch(function(module(), 'dispatch'), divert)", "violation", 86, ["B"]),
    "replayed": ("Gpu().launch(function(module(), 'dispatch'), 'dispatch')", "violation", 86, ["B"]),
    "E": ("launch(plain, blocks=2)", "violation", 86, ["E"]),
    "gap": ("launch(unseen())", "incomplete", 125, []),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_verdict_is_that_of_the_evidence_saved_beside_it(site, server, name):
    source, verdict, status, classes = RUNS[name]
    outcome = site.attest(
        server,
        site.script(source),
        "--level",
        "function" if name == "replayed" else "check",
        "--save",
        "saved",
    ).expect(verdict, status)
    report = outcome.report
    assert [violation["class"] for violation in report["violations"]] == classes
    assert [event["class"] for event in outcome.events if event["event"] == "violation"] == classes
    assert outcome.stderr.splitlines()[-1].startswith(f"warpguard: {verdict}: ")
    assert (report["fresh"], len(report["nonce"]), outcome.token.count(".")) == (True, 128, 2)
    assert report["images"]["loaded"] >= 1
    assert f": {verdict}: prover {report['signer']} at 127.0.0.1:" in server.logged(f": {verdict}: ")

    demands = ["--trust", "prover.pub", "--nonce", report["nonce"]]
    site.tool("verify", "--model", "model", *demands, "--report", "verified.json", "saved")
    verified = json.loads((site.folder / "verified.json").read_text())
    assert [verified[key] for key in SHARED_KEYS] == [report[key] for key in SHARED_KEYS]


def test_the_page_draws_what_the_verifier_found(site, server, browser):
    prover = site.start(
        server, site.script(RUNS["replayed"][0]), "--level", "function", "--report", "page.html"
    )
    prover.process.communicate(timeout=PATIENCE)
    assert prover.process.returncode == 86
    assert browser.open(site.folder / "page.html").texts("#verdict, svg .title") == [
        "violation",
        "dispatch",
        "apply(int, int)",
    ]
    assert len(browser.texts("svg .edge.observed")) == 1


def test_the_host_is_verified_too(site):
    program = [Path(site.environment["LD_LIBRARY_PATH"]) / "host_program", "work=1000000"]
    site.learn(program, host=())
    outcome = site.attest(site.serve(), program, "--level", "function", host=()).expect("pass", 0)
    assert outcome.report["host_events"] >= 2000000


def test_a_violation_is_shown_while_the_command_runs_and_outlasts_the_verifier(site, server):
    prover = site.start(
        server, site.script("launch(plain, blocks=2)\n" + WAITS), "--verifier-wait", "0"
    ).started()
    eventually(lambda: "violation" in [event["event"] for event in prover.events()])
    eventually(lambda: "warpguard: violation (class E): wrong launch shape" in prover.stderr())
    server.process.kill()
    outcome = prover.finish().expect("violation", 86)
    assert [violation["class"] for violation in outcome.report["violations"]] == ["E"]


def test_a_command_that_is_not_found(site, server):
    site.attest(server, ["./absent"]).expect("incomplete", 127)
    assert "the prover gave up: cannot execute ./absent" in server.logged(": incomplete: ")


def test_the_log_is_escaped(site, server):
    site.attest(server, ["./absent\033[2J"])
    assert "absent\\x1b[2J" in server.logged(": incomplete: ")
    (site.folder / "models" / "half\nforged").mkdir(parents=True)
    (site.folder / "model").rename(site.folder / "old")
    (site.folder / "models").rename(site.folder / "model")
    assert "half\\x0aforged" in server.reload()


def test_a_failure_to_save_is_no_pass(site, server):
    outcome = site.attest(server, site.steps("once"), "--save", "/dev/full").expect("incomplete", 125)
    assert "the evidence cannot be saved" in outcome.report["failure"]


def test_over_ipv6(site):
    if "00000000000000000000000000000001" not in "".join(
        p.read_text() for p in Path("/proc/net").glob("if_inet6")
    ):
        pytest.skip("there is no ::1")
    server = site.serve(listen="[::1]:0")
    site.attest(server, site.steps("once")).expect("pass", 0)
    assert " at [::1]:" in server.logged(": prover ")


def refused(site, server, *options, **more):
    outcome = site.attest(server, ["touch", "ran"], *options, **more).expect("incomplete", 125)
    assert not (site.folder / "ran").exists()
    assert outcome.token == ""
    return outcome.stderr


def test_an_unknown_prover_is_refused_until_its_key_is_reloaded(site, server):
    assert "it does not trust our key" in refused(site, server, "--key", "stranger.key")
    server.logged("its key is unknown")
    shutil.copy(site.folder / "stranger.pub", site.folder / "prover.pub")
    server.process.send_signal(signal.SIGHUP)
    server.logged("reloaded the models")
    site.attest(server, site.steps("once"), "--key", "stranger.key").expect("pass", 0)
    assert "it does not trust our key" in refused(site, server)


def test_a_model_that_is_saved_another_way_is_the_same_model(site, server):
    path = site.folder / "model" / "policy.json"
    wanted, text = policy_of(site), path.read_text()
    for other in ("\ufeff" + text.replace("\n", "\r\n"), text.replace("{", '{"comment": "reviewed", ')):
        path.write_bytes(other.encode())
        assert site.attest(server, site.steps("once")).expect("pass", 0).report["policy"] == wanted


def test_an_unknown_verifier_is_refused(site, server):
    assert "its key is unknown" in refused(site, server, trust="stranger.pub")


def test_an_unknown_model_is_refused(site, server):
    site.learn(site.steps("twice"))
    assert "it has no model with the policy" in refused(site, server)


def test_a_verifier_that_is_stopped_or_gone_is_not_waited_for(site, server):
    stall(server.process)
    assert "it did not answer within 500 ms" in refused(site, server, "--verifier-timeout", "500")
    server.process.kill()
    server.process.wait()
    assert "cannot connect: Connection refused" in refused(site, server)


def test_a_full_verifier_refuses_and_then_has_room_again(site):
    server = site.serve("--max-sessions", "1")
    first = site.start(server, site.script(WAITS)).started()
    assert "it is full" in refused(site, server)
    first.finish().expect("pass", 0)
    site.attest(server, site.steps("once")).expect("pass", 0)


ATTEST = "attest --model model --host off"
SERVE = "serve --model model --key verifier.key --trust prover.pub stranger.pub"
MISTAKES = [
    (f"{ATTEST} --verifier 127.0.0.1:0 --trust verifier.pub true", "a port from 1"),
    (f"{ATTEST} --verifier ::1:7 --trust verifier.pub true", "takes HOST:PORT"),
    (f"{ATTEST} --nonce 00 true", "--nonce needs --save"),
    (f"{ATTEST} --verifier ADDRESS, --trust verifier.pub true", "takes HOST:PORT"),
    (f"{ATTEST} --verifier ADDRESS --trust verifier.pub --spool-limit 100 true", "at least 16K"),
    (f"{ATTEST} --on-verifier-loss stop true", "--on-verifier-loss needs --verifier"),
    (f"{ATTEST} --token t true", "--token needs --verifier"),
    (f"{ATTEST} --verifier ADDRESS --trust verifier.pub --nonce 00 true", "issues the nonce"),
    (f"{ATTEST} --verifier ADDRESS --trust verifier.pub --token verifier.pub true", "the same file"),
    (f"{SERVE} --store other.db", "--listen is needed"),
    (f"{SERVE} --listen 127.0.0.1:0", "--store is needed"),
    (f"{SERVE} --listen 127.0.0.1:0 --store verifier.key", "the same file"),
    (f"{SERVE} --listen 127.0.0.1:0 --store other.db stray", "belongs to no option"),
    (f"{SERVE} --listen ADDRESS --store other.db", "Address already in use"),
]


def test_mistakes_are_named(site, server):
    for line, cause in MISTAKES:
        done = site.tool(*line.replace("ADDRESS", server.address).split())
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
