"""Either side dies or stalls, the link is slow, or a client sends what it should not."""

import contextlib
import signal
import ssl
import struct

import pytest

from support.harness.serve import (
    END,
    EVIDENCE,
    REFUSAL,
    SILENCE,
    SILENCE_MS,
    STOPS,
    WAITS,
    WELCOME,
    eventually,
    policy_of,
    stall,
)

# Goes on until a warp has waited for one slot through many heartbeats.
FLOOD = """
    class Watchful(Gpu):
        told, seen = False, set()
        def on_full_ring(self):
            self.seen.add((sum(self.claimed), self.heartbeat()))
            if not self.told and sum(slot == sum(self.claimed) for slot, _ in self.seen) > 8:
                self.told = True
                print(flush=True)
            time.sleep(0.001)
    gpu = Watchful(16)
    print(flush=True)
    while not gpu.told:
        gpu.launch(plain, blocks=500)
"""
TRACED = ("--level", "block", "--ring-size", "16")


@pytest.mark.limit
@pytest.mark.parametrize(
    ("number", "cause"),
    [(signal.SIGKILL, "the connection was"), (signal.SIGSTOP, f"silent for {SILENCE_MS} ms")],
)
def test_a_dead_or_stalled_verifier_ends_the_workload_if_asked(site, server, number, cause):
    command = site.script("gpu = Gpu(16); print(flush=True)\nwhile True: gpu.launch(plain, blocks=500)")
    clock, options = site.new_clock(), [*TRACED, *STOPS, "--verifier-timeout", SILENCE_MS]
    prover = site.start(site.proxy(server), command, *options, clock=clock).started()
    if number == signal.SIGSTOP:
        stall(server.process)
        clock.leap_until(SILENCE, lambda: "failure" in [event["event"] for event in prover.events()])
    else:
        server.process.kill()
    outcome = prover.wait().expect("incomplete", 125)
    assert "lost the verifier" in outcome.report["failure"]
    assert cause in outcome.report["failure"]
    assert outcome.token == ""


def test_a_killed_agent_leaves_its_session_incomplete(site, server):
    site.start(server, site.script(WAITS), *STOPS).started().process.kill()
    assert "the session broke off: the connection was" in server.logged(": incomplete: ")
    site.start(server, site.script(WAITS)).started().process.kill()
    assert "the connection was" in server.logged(": may be resumed: ")
    assert [each["verdict"] for each in site.results()] == ["incomplete"] * 2


def test_a_stalled_agent_leaves_its_session_incomplete_and_learns_so(site):
    clock, cause = site.new_clock(), f"silent for {SILENCE_MS} ms"
    server = site.serve("--timeout", SILENCE_MS, clock=clock)
    prover = site.start(server, site.script(WAITS), *STOPS).started()
    stall(prover.process)
    clock.leap_until(SILENCE, lambda: ": incomplete: " in server.log())
    assert cause in server.logged(": incomplete: ")
    prover.process.send_signal(signal.SIGCONT)
    assert cause in prover.wait().expect("incomplete", 125).stderr


def test_heartbeats_carry_an_idle_run_past_both_timeouts(site):
    clock = site.new_clock()
    proxy = site.proxy(site.serve("--timeout", SILENCE_MS, clock=clock))
    options = [*STOPS, "--verifier-timeout", SILENCE_MS, "--token-interval", "3600"]
    prover = site.start(proxy, ["cat"], *options, clock=clock)
    eventually(prover.token)
    for _ in range(2):
        clock.leap(0.6 * SILENCE)
        proxy.await_traffic()
    prover.finish().expect("pass", 0)


@pytest.mark.limit
def test_a_slow_link_makes_warps_wait_and_loses_nothing(site, server):
    proxy = site.proxy(server, piece=1000, pause=0.002)
    prover = site.start(proxy, site.script(FLOOD), *TRACED).started()
    proxy.flowing.clear()
    prover.started()
    proxy.flowing.set()
    report = prover.finish().expect("pass", 0).report
    assert report["gpu_records"] == report["launches"] * (2 + 2 * 500) > 0


def test_sigterm_lets_a_session_finish_within_the_grace(site):
    server = site.serve("--grace", "120")
    prover = site.start(server, site.script(WAITS), *STOPS).started()
    server.process.terminate()
    server.logged("stopped listening")
    with pytest.raises(ConnectionRefusedError):
        site.connect(server)
    prover.finish().expect("pass", 0)
    assert server.process.wait(120) == 0


def test_sigterm_ends_a_session_after_the_grace(site):
    clock = site.new_clock()
    server = site.serve("--grace", "0", clock=clock)
    prover = site.start(server, site.script(WAITS), *STOPS).started()
    clock.hold()  # A session has only a moment for its farewell.
    server.process.terminate()
    assert "the verifier is shutting down" in prover.wait().expect("incomplete", 125).report["failure"]
    assert server.process.wait(120) == 0


def test_a_recorded_connection_cannot_be_replayed(site, server):
    proxy = site.proxy(server)
    site.attest(proxy, site.steps("once")).expect("pass", 0)
    with contextlib.suppress(ConnectionError):
        site.connect(server).sendall(proxy.recording)
    server.logged("no session with")
    assert server.log().count("warpguard: session ") == 1


def submit(site, client):
    client.send(EVIDENCE, (site.folder / "saved").read_bytes())
    client.send(END)
    report = client.report()
    assert (report["verdict"], report["launches"]) == ("incomplete", 0)
    return report["rejection"]["cause"]


@pytest.mark.parametrize(("key", "cause"), [("prover", "wrong nonce"), ("stranger", "key of the connection")])
def test_the_evidence_of_an_earlier_session_is_rejected(site, key, cause):
    server = site.serve("--trust", "stranger.pub")
    site.attest(server, site.steps("once"), "--save", "saved").expect("pass", 0)
    client = site.client(server, key)
    assert client.hello(policy_of(site))[0] == WELCOME
    assert cause in submit(site, client)


def test_evidence_for_the_right_challenge_but_not_this_connection_is_rejected(site, server):
    client = site.client(server)
    challenge = client.hello(policy_of(site))[1][4:36]
    signing = ["--save", "saved", "--key", "prover.key", "--nonce", (challenge + bytes(32)).hex()]
    site.must("attest", "--model", "model", "--host", "off", *signing, "--", *site.steps("once"))
    assert "wrong nonce" in submit(site, client)


def test_only_tls_1_3_is_spoken_and_nothing_can_be_resumed(site, server):
    old = site.tls()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        old.wrap_socket(site.connect(server))
    client = site.client(server)
    assert client.hello(policy_of(site))[0] == WELCOME
    assert (client.connection.version(), client.connection.session.has_ticket) == ("TLSv1.3", False)


def test_bad_clients_do_not_keep_out_a_good_one(site):
    server = site.serve("--max-sessions", "2")
    for _ in range(600):
        site.connect(server)
    site.connect(server).sendall(b"GET / HTTP/1.0\r\n\r\n")
    site.connect(server).sendall(b"\x16\x03\x01\x40")
    site.client(server).connection.sendall(b"\x02\x00")
    assert site.client(server).hello(policy_of(site), version=3) == (
        REFUSAL,
        b"it speaks version 2 of the protocol, and the prover version 3",
    )
    for junk, cause in [
        (struct.pack("<II", EVIDENCE, 1 << 30), "the limit is 65536"),
        (struct.pack("<II", 99, 0), "kind 99"),
        (struct.pack("<II", EVIDENCE, 200) + bytes(200), "not evidence"),
        (struct.pack("<II", END, 0), "it is empty"),
    ]:
        client = site.client(server)
        assert client.hello(policy_of(site))[0] == WELCOME
        client.connection.sendall(junk)
        report = client.report()
        assert (report["verdict"], cause in report["failure"]) == ("incomplete", True), report["failure"]
        client.connection.close()
    assert site.client(server).hello(policy_of(site))[0] == WELCOME
    site.attest(server, site.steps("once")).expect("pass", 0)


def test_a_slow_prover_delays_no_other(site, server):
    """Its session stands still in the middle of a message, while the others begin and end."""
    slow = site.client(server)
    assert slow.hello(policy_of(site))[0] == WELCOME
    slow.connection.sendall(struct.pack("<II", EVIDENCE, 1000))
    for _ in range(3):
        slow.connection.sendall(b"W")
        site.attest(server, site.steps("once")).expect("pass", 0)
    assert [each["ended"] is None for each in site.results()] == [True, False, False, False]


def test_a_silent_connection_is_closed(site):
    assert site.connect(site.serve("--timeout", "500")).recv(1) == b""
