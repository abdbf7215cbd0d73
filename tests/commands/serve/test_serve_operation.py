"""Health, metrics, and rolling out a model."""

import shutil
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.harness.serve import METRICS, PATIENCE, STOPS, WAITS, endpoint_of, eventually, policy_of


@pytest.fixture
def server(site):
    return site.serve(*METRICS, "--grace", str(PATIENCE))


def metrics_of(server):
    """By name, less the prefix, and by the label's value."""
    status, text = server.get("/metrics")
    assert status == 200
    found = {}
    for family in text_string_to_metric_families(text):
        assert family.documentation
        for sample in family.samples:
            assert family.type == ("counter" if sample.name.endswith("_total") else "gauge")
            found[" ".join([sample.name.removeprefix("warpguard_"), *sample.labels.values()])] = sample.value
    return found


def test_metrics_count_what_happened(site, server):
    assert {name for name, value in metrics_of(server).items() if value} == {"models", "ready"}
    site.attest(server, site.script("launch(plain); call('cuCtxSynchronize')"), "--monitor", "gate")
    site.attest(server, site.script("launch(plain, blocks=2); call('cuCtxSynchronize')"), "--monitor", "gate")
    site.attest(server, ["./absent"])
    site.attest(server, ["true"], "--key", "stranger.key")
    server.reload()
    site.start(server, site.script(WAITS)).started()
    site.learn(site.steps("twice"))
    site.attest(server, ["true"])

    found = metrics_of(server)
    assert found.pop("evidence_bytes_total") > 0
    assert 0 <= found.pop("held_bytes") < 1 << 22
    found.pop("epochs_total")
    assert {name: value for name, value in found.items() if value} == {
        "connections_total": 6,
        "handshakes_failed_total": 1,
        "sessions_refused_total": 1,
        "sessions_total pass": 1,
        "sessions_total violation": 1,
        "sessions_total incomplete": 1,
        "checkpoints_total allow": 1,
        "checkpoints_total deny": 1,
        "violations_total E": 1,
        "reloads_total": 1,
        "sessions_open": 1,
        "models": 1,
        "ready": 1,
    }


def test_a_server_that_drains_is_healthy_but_not_ready(site, server):
    assert server.get("/healthz") == server.get("/readyz?from=test") == (200, "ok\n")
    prover = site.start(server, site.script(WAITS), *STOPS).started()
    server.process.terminate()
    server.logged("stopped listening")
    assert (server.get("/healthz")[0], server.get("/readyz")[0], metrics_of(server)["ready"]) == (200, 503, 0)
    prover.finish().expect("pass", 0)
    assert server.process.wait(PATIENCE) == 0


def test_bad_visitors_do_not_keep_out_a_probe(site, server):
    for request in [b""] * 100 + [b"GET /heal", b"\0\xff\r\n\r\n", b"G" * 5000]:
        site.closing.enter_context(socket.create_connection(endpoint_of(server.metrics_address))).sendall(
            request
        )
    assert [server.get(path)[0] for path in ("/healthz", "/", "/healthzz", "/metrics/x")] == [
        200,
        404,
        404,
        404,
    ]


@pytest.fixture
def models(site):
    """The server's folder, which holds the old model. Provers have `old`, and `new`, which adds a site."""
    for copy in ("old", "new", "models/old"):
        shutil.copytree(site.folder / "model", site.folder / copy)
    site.learn(site.steps("twice"), model="new")
    return site.folder / "models"


def status_under(site, server, model, step):
    return site.attest(server, site.steps(step), "--model", model).status


def test_a_roll_out(site, models):
    server = site.serve(*METRICS, model="models")
    assert status_under(site, server, "new", "twice") == 125
    lasting = site.start(
        server, site.script(WAITS + "; launch(plain)"), "--model", "old", "--monitor", "gate"
    )
    # Once it has ruled on the first launch, the verifier has read the graph and needs the folder no more.
    eventually(lambda: metrics_of(server)["checkpoints_total allow"])

    shutil.copytree(site.folder / "new", models / "new")
    (models / ".half-copied").mkdir()
    (models / "NOTES").touch()
    assert "reloaded the models" in server.reload()
    assert metrics_of(server)["models"] == 2
    runs = [("old", "once"), ("new", "twice"), ("old", "twice")]
    assert [status_under(site, server, *run) for run in runs] == [0, 0, 86]
    assert [each["policy"] for each in site.results()[1:]] == [policy_of(site, model) for model, _ in runs]

    shutil.rmtree(models / "old")
    assert "reloaded the models" in server.reload()
    assert (status_under(site, server, "old", "once"), status_under(site, server, "new", "once")) == (125, 0)
    lasting.finish().expect("pass", 0)
    eventually(lambda: metrics_of(server)["sessions_open"] == 0)
    assert (metrics_of(server)["models"], metrics_of(server)["held_bytes"]) == (1, 0)


def test_several_models_may_be_named(site, models):
    server = site.serve("--model", "new", model="old")
    assert (status_under(site, server, "old", "once"), status_under(site, server, "new", "twice")) == (0, 0)


def break_policy(model):
    (model / "policy.json").write_text("{")


def break_graph(model):
    next(path for path in model.rglob("*") if path.suffix in (".graph", ".pack")).write_bytes(b"junk")


def lose_policy(model):
    (model / "policy.json").unlink()


@pytest.mark.parametrize("damage", [break_policy, break_graph, lose_policy])
def test_a_failed_reload_changes_no_model(site, models, damage):
    server = site.serve(*METRICS, model="models")
    for name in ("new", "spoilt"):
        shutil.copytree(site.folder / "new", models / name)
    damage(models / "spoilt")
    line = server.reload()
    assert ("but not the models" in line, "spoilt" in line) == (True, True), line
    assert (status_under(site, server, "old", "once"), status_under(site, server, "new", "once")) == (0, 125)
    assert (metrics_of(server)["models"], metrics_of(server)["reloads_failed_total"]) == (1, 1)


def test_it_does_not_start_with_no_model(site):
    (site.folder / "empty").mkdir()
    for folder in ("empty", "absent"):
        files = f"--model {folder} --key verifier.key --trust prover.pub --store results.db"
        done = site.tool("serve", "--listen", "127.0.0.1:0", *files.split())
        assert (done.returncode, done.stdout, folder in done.stderr) == (2, "", True), done.stderr
    assert not (site.folder / "results.db").exists()
