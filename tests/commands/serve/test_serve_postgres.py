"""`serve` with a store in PostgreSQL."""

import subprocess
from urllib.parse import quote

import pytest

from support.harness.postgres import PASSWORD
from support.harness.serve import METRICS, WAITS, eventually

SERVE = ["serve", "--listen", "127.0.0.1:0", "--model", "model", "--key", "verifier.key"]
SERVE += ["--trust", "prover.pub", "--store"]
CONNECTIONS = "FROM pg_stat_activity WHERE application_name = 'warpguard'"


def test_replicas_share_the_results_and_get_over_a_crash_of_the_database(site, postgres):
    url, clock = postgres.new_store(), site.new_clock()
    first, second = site.serve(store=url), site.serve(store=url, clock=clock)
    waiting = site.start(first, site.script(WAITS)).started()
    outcomes = [site.attest(second, site.steps("deep")).expect("violation", 86)]
    postgres.stop()
    with clock.held():  # A new session waits only a few seconds for the database.
        try:
            late = site.start(second, site.steps("once"))
            assert site.tool("results", "status", "--store", url, "web").returncode == 2
        finally:
            postgres.start()
    outcomes += [late.finish().expect("pass", 0)]
    postgres.sql(f"SELECT pg_terminate_backend(pid) {CONNECTIONS}")
    outcomes.insert(0, waiting.finish().expect("pass", 0))
    stored = [site.result(each["id"], url) for each in site.results(store=url)]
    assert [(each["verdict"], each["token"]) for each in stored] == [
        (each.report["verdict"], each.token) for each in outcomes
    ]
    assert "s3cret" not in first.log() + second.log() + "".join(each.stderr for each in outcomes)


def test_a_session_that_waits_for_the_database_holds_up_no_other(site, postgres):
    url = postgres.new_store()
    server = site.serve(store=url)
    waiting = site.start(server, site.script(WAITS)).started()
    psql = [postgres.bin / "psql", "-XqAt", "-d", url]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        print("BEGIN; SELECT 1 FROM sessions FOR UPDATE;", file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "1\n"
        waiting.process.stdin.close()
        waiting.process.stdin = None
        eventually(lambda: postgres.sql(f"SELECT 1 {CONNECTIONS} AND wait_event_type = 'Lock'"))
        site.attest(server, ["true"]).expect("pass", 0)
        assert 2 <= int(postgres.sql(f"SELECT count(*) {CONNECTIONS}")) <= 8
    waiting.finish().expect("pass", 0)


@pytest.mark.parametrize("in_postgres", [False, True], ids=["sqlite", "postgres"])
def test_a_server_prunes_by_itself(site, request, in_postgres):
    store = request.getfixturevalue("postgres").new_store() if in_postgres else "results.db"
    server = site.serve("--retain", "1s", *METRICS, store=store)
    prover = site.start(server, site.script(WAITS)).started()
    site.attest(server, ["true"]).expect("pass", 0)
    eventually(lambda: "warpguard_sessions_pruned_total 1\n" in server.get("/metrics")[1])
    assert [each["ended"] for each in site.results(store=store)] == [None]
    prover.process.kill()
    eventually(lambda: not site.results(store=store))


def test_a_foreign_or_newer_database_is_refused(site, postgres):
    empty, foreign, newer = (postgres.new_store() for _ in range(3))
    postgres.sql("CREATE TABLE sessions (note TEXT)", foreign)
    site.serve(store=newer)
    postgres.sql("UPDATE warpguard_store SET version = 3", newer)
    for command, cause in [
        (["results", "list", "--store", empty], "it is not a store"),
        ([*SERVE, foreign], "it is not a store"),
        ([*SERVE, newer], "the store is of version 3"),
    ]:
        done = site.tool(*command)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_role_that_may_only_select_can_read_and_cannot_prune(site, postgres):
    url = postgres.new_store()
    site.attest(site.serve(store=url), ["true"]).expect("pass", 0)
    postgres.sql(f"CREATE ROLE probe LOGIN PASSWORD '{PASSWORD}'")
    schema = postgres.sql("SELECT current_schema()", url)
    postgres.sql(f"GRANT USAGE ON SCHEMA {schema} TO probe", url)
    postgres.sql("GRANT SELECT ON sessions, warpguard_store TO probe", url)
    url = url.replace("//verifier:", "//probe:")
    assert [each["verdict"] for each in site.results(store=url)] == ["pass"]
    assert site.tool("results", "status", "--store", url, "web").stdout.startswith("unknown:")
    assert "permission denied" in site.tool("results", "prune", "--store", url, "--older-than", "1s").stderr


def test_no_message_holds_the_password(site, postgres):
    host = quote(str(postgres.folder), safe="")
    for url, cause in [
        (f"postgresql://verifier:s3cret@{host}:5432/postgres", "password authentication failed"),
        (f"postgresql://verifier@{host}:5432/postgres?password=s3cret", "password authentication failed"),
        (f"postgres://verifier:s3cret@{host}:1/postgres", "No such file or directory"),
        (f"postgresql://verifier:{PASSWORD}@{host}/postgres", "is ambiguous"),
        (f"postgresql://verifier:x@s3cret@{host}/postgres", "is ambiguous"),
        (f"postgresql://{host}?password=x@s3cret", "is ambiguous"),
        (f"postgresql://verifier:s3cret%zz@{host}/postgres", "cannot read the URL"),
        (f"postgresql://{host}/postgres?password=x&s3cret", "cannot read the URL"),
        (f"postgresql://{host}/postgres&password=s3cret", "lacks a ?"),
        (f"postgresql://{host}:s3cret/postgres", "not a number"),
        (f"postgresq://verifier:s3cret@{host}/postgres", "starts with postgresql://"),
        (f"host={postgres.folder} password=s3cret", "starts with postgresql://"),
        ("host = localhost password = s3cret", "starts with postgresql://"),
        ("dbname=results", "starts with postgresql://"),
        ("verifier:s3cret@localhost", "starts with postgresql://"),
    ]:
        for command in (SERVE, ["results", "list", "--store"]):
            done = site.tool(*command, url)
            assert (done.returncode, cause in done.stderr, "s3cret" in done.stderr) == (2, True, False), url


def test_libpq_is_loaded_only_for_postgresql(site, server):
    with open(f"/proc/{server.process.pid}/maps") as maps:
        assert "libpq" not in maps.read()
