"""Many provers at one verifier, and two verifiers behind HAProxy."""

import os
import shutil
import signal
import socket
import subprocess
from types import SimpleNamespace

import pytest

from support.harness.serve import METRICS, PACKAGING, STOPS, WAITS, endpoint_of

PROVERS, AWAKE = 200, 20


def test_two_hundred_provers_at_once(site):
    """All have a session at once. Few are awake at once, as 200 polling agents would starve one machine."""
    server = site.serve(*METRICS, "--timeout", "3600000")
    site.attest(server, site.steps("once")).expect("pass", 0)
    idle = server.peak_kib()
    held, release = os.pipe()
    provers = []
    for number in range(PROVERS):
        step = "deep" if number % 3 else "once"
        command = ["sh", "-c", 'echo; read line; exec "$@"', "sh", *site.steps(step)]
        options = ["--ring-size", "16", "--flush-interval", "100"]
        provers.append(site.start(server, command, *options, stdin=held).started())
        provers[-1].process.send_signal(signal.SIGSTOP)
    assert f"warpguard_sessions_open {PROVERS}\n" in server.get("/metrics")[1]
    os.close(held)
    os.close(release)
    outcomes = []
    for first in range(0, PROVERS, AWAKE):
        for prover in provers[first : first + AWAKE]:
            prover.process.send_signal(signal.SIGCONT)
        outcomes += [prover.finish() for prover in provers[first : first + AWAKE]]
    for number, outcome in enumerate(outcomes):
        outcome.expect(*(("violation", 86) if number % 3 else ("pass", 0)))
    told = [(outcome.report["nonce"], outcome.report["verdict"]) for outcome in outcomes]
    assert [(each["nonce"], each["verdict"]) for each in site.results()[1:]] == told
    assert len(set(told)) == PROVERS
    print("peak KiB:", idle, server.peak_kib())
    assert server.peak_kib() - idle < PROVERS * 2048


@pytest.fixture
def balance(site, required_tool):
    """balance(replicas) starts HAProxy with the file that we ship, on loopback. A slow replica stays up."""
    haproxy = shutil.which("haproxy", path="/usr/sbin") or required_tool("haproxy")

    def start(replicas):
        listener = site.closing.enter_context(socket.create_server(("127.0.0.1", 0)))
        text = (PACKAGING / "haproxy" / "haproxy.cfg").read_text()
        text = text.replace("bind :7433", f"bind fd@{listener.fileno()}")
        text = text.replace("    option httpchk", "    timeout check 2m\n    option httpchk")
        for number, replica in enumerate(replicas, 1):
            ours = f"{replica.address} check port {endpoint_of(replica.metrics_address)[1]}"
            text = text.replace(f"192.0.2.{number}:7433 check port 9433", ours)
        places = [line for line in text.splitlines() if line.split()[:1] in (["bind"], ["server"])]
        assert all(" fd@" in line or " 127.0.0.1:" in line for line in places)
        (site.folder / "haproxy.cfg").write_text(text)
        command = [haproxy, "-db", "-n", "100", "-f", site.folder / "haproxy.cfg"]
        site.processes.append(subprocess.Popen(command, pass_fds=[listener.fileno()]))
        return SimpleNamespace(address=f"127.0.0.1:{listener.getsockname()[1]}")

    return start


def test_two_replicas_behind_haproxy_outlive_the_death_of_one(site, balance):
    stores = ["first.db", "second.db"]
    replicas = [site.serve(*METRICS, store=store) for store in stores]
    balancer = balance(replicas)
    provers, homes = [], []
    for _ in range(4):
        provers.append(site.start(balancer, site.script(WAITS), *STOPS).started())
        homes.append(stores[len(site.results(store=stores[0])) == homes.count(stores[0])])
    assert sorted(homes) == sorted(2 * stores)

    replicas[0].process.kill()
    replicas[0].process.wait()
    for _ in range(3):
        site.attest(balancer, site.steps("once")).expect("pass", 0)
    site.attest(balancer, site.steps("deep")).expect("violation", 86)
    for prover, home in zip(provers, homes, strict=True):
        if home == stores[0]:
            assert "lost the verifier" in prover.wait().expect("incomplete", 125).stderr
        else:
            prover.finish().expect("pass", 0)
    verdicts = [[each["verdict"] for each in site.results(store=store)] for store in stores]
    assert verdicts == [["incomplete"] * 2, ["pass"] * 5 + ["violation"]]
