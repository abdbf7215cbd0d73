"""A service runs through the loss of its verifier, and its session goes on with that one or another."""

import signal
import socket
import time

import pytest

from support.harness.attest import HURRY
from support.harness.serve import (
    END,
    EVIDENCE,
    METRICS,
    PATIENCE,
    REFUSAL,
    SILENCE,
    SILENCE_MS,
    WELCOME,
    eventually,
    policy_of,
    stall,
)
from support.harness.service import CLEAN, DIVERTED, MISSHAPEN, Service, kill

PART_HEADER = 56  # bytes, before a saved part's first epoch
CHECK = 3  # the level, as a hello gives it


def classes(outcome):
    return [violation["class"] for violation in outcome.report["violations"]]


@pytest.mark.parametrize("successor", ["the same", "a replica"])
def test_clean_and_faulty_services_run_through_the_death_of_their_verifier(site, request, successor):
    store = request.getfixturevalue("postgres").new_store() if successor == "a replica" else "results.db"
    server, options = site.serve(store=store), []
    if successor == "a replica":
        replica = site.serve(store=store)
        kill(replica)
        options = ["--verifier", replica.address]
    clean, diverted, misshapen = services = [Service(site, server, *options).do(CLEAN) for _ in range(3)]
    before = [each.judged() for each in services]
    assert {each["warpguard.verdict"] for each in before} == {"pass"}

    kill(server)
    died = time.time()
    for service, line in zip(services, (CLEAN, DIVERTED, MISSHAPEN), strict=True):
        service.says("lost the verifier")
        service.do(line).do(CLEAN)
    eventually(lambda: not diverted.claims() and not misshapen.claims())
    time.sleep(1.2)  # An epoch ends with no verifier.
    last = clean.claims()
    assert last["warpguard.judged_until"] <= died
    assert last["exp"] <= died + 3

    site.serve(listen=(replica if options else server).address, store=store)
    after = [each.judged() for each in services]
    assert [each["warpguard.verdict"] for each in after] == ["pass", "violation", "violation"]
    assert [each["jti"] for each in after] == [each["jti"] for each in before]
    report = clean.do(CLEAN).finish().expect("pass", 0).report
    assert (report["launches"], report["gaps"]) == (4, [])
    assert classes(diverted.finish().expect("violation", 86)) == ["B"]
    assert classes(misshapen.finish().expect("violation", 86)) == ["E"]
    assert [each["verdict"] for each in site.results(store=store)] == ["pass", "violation", "violation"]


def test_services_and_their_probes_get_over_the_loss_of_postgresql_and_a_replica(site, postgres):
    url = postgres.new_store()
    first, second = site.serve(store=url), site.serve(store=url)
    clean = Service(site, first, "--name", "clean", "--verifier", second.address).do(CLEAN)
    faulty = Service(site, second, "--name", "faulty").do(CLEAN)

    def status(name):
        done = site.tool("results", "status", "--store", url, "--host", socket.gethostname(), name)
        return done.returncode, done.stdout.partition(":")[0]

    eventually(lambda: status("clean") == status("faulty") == (0, "pass"))
    postgres.stop()
    try:
        kill(first)
        faulty.do(DIVERTED)
        second.logged("it cannot read the session")
        assert clean.claims()["exp"] < time.time()
    finally:
        postgres.start()
    eventually(lambda: (status("clean"), status("faulty")) == ((0, "pass"), (1, "violation")))
    assert clean.do(CLEAN).finish().expect("pass", 0).report["launches"] == 2
    faulty.finish().expect("violation", 86)
    Service(site, second, "--name", "faulty")
    eventually(lambda: status("faulty") == (0, "pass"))
    kill(second)
    eventually(lambda: status("faulty") == (1, "stale"))


def test_a_paused_verifier_holds_nothing_up_and_cannot_spoil_the_session(site, server):
    replica, clock = site.serve(), site.new_clock()
    options = ["--verifier", replica.address, "--verifier-timeout", SILENCE_MS]
    service = Service(site, server, *options, clock=clock).do(CLEAN)
    service.judged()
    stall(server.process)
    service.do("for _ in range(5000): launch(plain)")
    clock.leap_until(SILENCE, lambda: ": resumed: " in replica.log())
    server.process.send_signal(signal.SIGCONT)
    server.logged(": may be resumed: ")
    assert service.judged()["warpguard.coverage"]["launches"] == 5001
    assert service.finish().expect("pass", 0).report["launches"] == 5001


def test_sigterm_hands_a_session_over_at_once(site):
    server, replica = site.serve("--grace", str(PATIENCE)), site.serve()
    service = Service(site, server, "--verifier", replica.address).do(CLEAN)
    server.process.terminate()
    assert server.process.wait(PATIENCE / 2) == 0
    assert service.do(CLEAN).finish().expect("pass", 0).report["launches"] == 2


def test_a_violation_waits_for_no_epoch_and_is_told_once(site):
    server = site.serve(*METRICS)
    service = Service(site, server, "--token-interval", "3600")
    eventually(service.claims)
    service.do(MISSHAPEN)
    eventually(lambda: service.claims()["warpguard.verdict"] == "violation")
    eventually(lambda: site.results()[0]["verdict"] == "violation")
    assert 'warpguard_violations_total{class="E"} 1' in server.get("/metrics")[1]
    kill(server)
    site.serve(listen=server.address)
    outcome = service.finish().expect("violation", 86)
    assert (outcome.report["violation_count"], outcome.stderr.count("violation (class E)")) == (1, 1)


def test_a_command_that_ends_with_no_verifier_has_a_true_status(site, server):
    brief = [Service(site, server, "--verifier-wait", "0") for _ in range(2)]
    enforced = Service(site, server, "--verifier-wait", "0", "--mode", "enforce")
    patient = Service(site, server, "--verifier-wait", str(PATIENCE))
    kill(server)
    outcome = brief[0].do(CLEAN).finish().expect("incomplete", 125)
    assert (outcome.token, "lost the verifier" in outcome.report["failure"]) == ("", True)
    outcome = brief[1].do(MISSHAPEN).finish().expect("violation", 86)
    assert (outcome.token, classes(outcome), "violation (class E)" in outcome.stderr) == ("", ["E"], True)
    enforced.prover.process.stdin.write(MISSHAPEN + "\n")
    enforced.prover.process.stdin.flush()
    assert enforced.prover.wait().expect("violation", 86).stdout == ""
    patient.do(CLEAN).prover.process.stdin.write("sys.exit(3)\n")
    patient.prover.process.stdin.flush()
    site.serve(listen=server.address)
    assert patient.finish().expect("pass", 3).token


def test_a_violation_that_no_verifier_heard_of_is_delivered_by_the_next_run(site, server):
    def unsent():
        return list(site.folder.glob("cache/unsent/[!.]*"))

    ended, killed, clean, running = services = [
        Service(site, server, "--verifier-wait", "0") for _ in range(4)
    ]
    sessions = [each.do(CLEAN).judged()["jti"] for each in services]
    kill(server)
    assert "its evidence waits in cache/unsent/" in ended.do(DIVERTED).finish().expect("violation", 86).stderr
    clean.finish().expect("incomplete", 125)
    killed.do(MISSHAPEN)
    running.do(MISSHAPEN)
    eventually(lambda: len(unsent()) == 3)
    killed.prover.process.kill()
    killed.prover.process.wait()
    stall(running.prover.process)
    assert {path.stat().st_mode & 0o777 for path in unsent()} == {0o600}

    stranger = site.serve(store="other.db")
    assert site.attest(stranger, ["true"]).expect("pass", 0).stderr.count("still waits in") == 2
    server = site.serve(listen=server.address)
    assert site.attest(server, ["true"]).expect("pass", 0).stderr.count("now has the violation") == 2
    stored = [site.result(each) for each in sessions]
    assert [each["verdict"] for each in stored] == ["violation", "violation", "incomplete", "incomplete"]
    assert [each["report"]["violations"][0]["class"] for each in stored[:2]] == ["B", "E"]
    assert (stored[0]["cause"], stored[0]["report"]["launches"], len(unsent())) == (None, 2, 1)
    running.prover.process.send_signal(signal.SIGCONT)
    eventually(lambda: not unsent())
    assert running.finish().expect("violation", 86).token


def test_a_full_spool_never_passes_and_hides_no_violation(site, server):
    clean, faulty = services = [Service(site, server, "--spool-limit", "16K") for _ in range(2)]
    kill(server)
    faulty.do(DIVERTED)
    while not all("the spool is full" in each.prover.stderr() for each in services):
        for each in services:
            each.do("for _ in range(10): call('cuModuleUnload', module()); launch(function(module()))")
    site.serve(listen=server.address)
    assert clean.judged()["warpguard.verdict"] == "incomplete"
    assert clean.finish().expect("incomplete", 125).report["gaps"]
    assert classes(faulty.finish().expect("violation", 86)) == ["B"]


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM])
def test_at_a_tracing_level_the_session_ends_and_the_workload_does_not(site, death):
    clock = site.new_clock()
    server = site.serve("--grace", "0", clock=clock)
    service = Service(site, server, "--level", "function", "--ring-size", "16")
    assert service.do("gpu = Gpu(16); gpu.launch(plain)").judged()["warpguard.verdict"] == "pass"
    clock.hold()  # A session has only a moment for its farewell.
    server.process.send_signal(death)
    service.says("no longer attested")
    outcome = service.do("gpu.launch(plain, blocks=500)").finish().expect("incomplete", 125)
    assert outcome.report["workload_exit"] == 0
    assert service.claims().get("warpguard.verdict") == ("incomplete" if death == signal.SIGTERM else None)


def test_a_replica_that_lacks_the_model_the_key_or_the_session_is_passed_over(site, server):
    site.learn(site.steps("twice"), model="other")
    (site.folder / "keys.pub").write_text((site.folder / "stranger.pub").read_text())
    files = "--model model --key verifier.key --trust keys.pub --store results.db"
    replicas = [
        site.serve(model="other"),
        site.serve_as(["serve", "--listen", "127.0.0.1:0", *files.split()]),
        site.serve(store="other.db"),
        site.serve(),
    ]
    service = Service(site, server, "--verifier", ",".join(each.address for each in replicas))
    kill(server)
    stderr = service.do(CLEAN).finish().expect("pass", 0).stderr
    for cause in ("it has no model", "does not trust our key", "its store has no session"):
        assert cause in stderr


def test_a_session_is_its_provers_alone_and_takes_no_other_runs_evidence(site):
    server = site.serve("--trust", "stranger.pub")
    site.attest(server, site.steps("once"), "--save", "saved").expect("pass", 0)
    service = Service(site, server)
    session = service.judged()["jti"]
    service.prover.process.kill()
    service.prover.process.wait()
    assert site.client(server, "stranger").hello(policy_of(site), 2, CHECK, session)[0] == REFUSAL
    client = site.client(server)
    assert client.hello(policy_of(site), 2, CHECK, session)[0] == WELCOME
    client.send(EVIDENCE, (site.folder / "saved").read_bytes())
    client.send(END)
    report = client.report()
    assert (report["verdict"], bool(report["rejection"])) == ("incomplete", True)


def test_a_prover_that_missed_its_result_gets_it_again(site, server):
    site.attest(server, site.steps("once")).expect("pass", 0)
    client = site.client(server)
    assert client.hello(policy_of(site), 2, CHECK, site.results()[0]["id"])[0] == WELCOME
    assert client.report()["verdict"] == "pass"


@pytest.mark.parametrize(
    ("order", "verdict"),
    [((0, 1), "pass"), ((0,), "incomplete"), ((0, 1, 1), "incomplete"), ((0, None), "incomplete")],
    ids=["whole", "dropped", "repeated", "foreign"],
)
def test_only_the_sessions_own_epochs_in_their_order_pass(site, server, order, verdict):
    def epochs(name):
        signing = ["--save", name, "--save-limit", "1K", "--key", "prover.key", "--nonce", nonce]
        source = f"while not os.path.exists('{name}.2'): launch(function(module())); {HURRY}"
        site.must("attest", "--model", "model", "--host", "off", *signing, "--", *site.script(source))
        parts = sorted(site.folder.glob(f"{name}.*"), key=lambda path: int(path.suffix[1:]))
        return [(site.folder / name).read_bytes(), *(path.read_bytes()[PART_HEADER:] for path in parts)]

    site.environment = site.environment | site.new_clock().variables(site.environment)
    client = site.client(server)
    assert client.hello(policy_of(site), 2, CHECK)[0] == WELCOME
    nonce = site.results()[0]["nonce"]
    own = epochs("own")
    start = [epochs("other")[1] if number is None else own[number] for number in order]
    client.send(EVIDENCE, b"".join(start + own[2:]))
    client.send(END)
    assert client.report()["verdict"] == site.results()[0]["verdict"] == verdict
