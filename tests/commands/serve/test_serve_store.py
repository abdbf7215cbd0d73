"""The store, and `warpguard results`."""

import contextlib
import resource
import sqlite3

import pytest

from support.harness.serve import STOPS, WAITS, eventually, policy_of

SERVE = "serve --listen 127.0.0.1:0 --model model --key verifier.key --trust prover.pub --store"
FOREIGN = "it is not a store of WarpGuard's results"
BARE_ROW = (
    "INSERT INTO sessions (id, began, prover, address, policy, nonce) VALUES ('{}', '', '', '', '', '')"
)


def sql(path, script):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return [database.execute(statement).fetchall() for statement in script.split(";")]


def stop(server):
    server.process.terminate()
    assert server.process.wait() == 0, server.log()


def test_results_lists_and_shows_what_each_prover_was_told(site, server):
    assert (site.results(), site.must("results", "list", "--store", "results.db")) == ([], "")
    commands = [site.steps("once"), site.steps("deep"), ["./absent\033[2J\n'\udcff" + "x" * 200]]
    outcomes = [site.attest(server, command) for command in commands]
    eventually(site.start(server, site.script(WAITS)).started().token)

    sessions = site.results()
    assert [each["verdict"] for each in sessions] == ["pass", "violation", "incomplete", "incomplete"]
    assert [each["ended"] is None for each in sessions] == [False, False, False, True]
    assert {each["policy"] for each in sessions} == {policy_of(site)}
    assert site.results("--verdict", "violation") == [sessions[1]]
    for session, outcome in zip(sessions, outcomes[:2], strict=False):
        shown = site.result(session["id"][:12])
        assert shown.items() >= {"schema": "warpguard.result/1", "token": outcome.token, **session}.items()
        assert (shown["nonce"], shown["prover"]) == (outcome.report["nonce"], outcome.report["signer"])
        for key in ("schema", "verdict", "launches", "violations", "command"):
            assert shown["report"][key] == outcome.report[key]
    so_far = site.result(sessions[3]["id"])["report"]
    assert (so_far["verdict"], so_far["workload_exit"]) == ("pass", None)

    lines = site.must("results", "list", "--store", "results.db").splitlines()
    columns = [[each["id"], each["began"], each["verdict"], each["prover"][:16]] for each in sessions]
    assert [line.split()[:4] for line in lines] == columns
    assert lines[0].split()[4:6] == [sessions[0]["address"], "check"]
    assert lines[3].endswith("  it has passed so far, and has not ended")
    assert "\033" not in "".join(lines)


def test_a_session_with_no_epoch_yet_is_listed_as_not_ended(site, server):
    sql(site.folder / "results.db", BARE_ROW.format("ab1"))
    assert site.must("results", "list", "--store", "results.db").endswith("  it has not ended\n")
    assert (site.result("ab1")["report"], site.result("ab1")["token"]) == (None, None)


def test_a_cause_is_listed_whole_and_escaped(site, server):
    site.attest(server, site.steps("once"))
    sql(site.folder / "results.db", "UPDATE sessions SET cause = x'1b0aff' || '" + "x" * 390 + "'")
    assert site.must("results", "list", "--store", "results.db").endswith(
        "\\x1b\\x0a\\xff" + "x" * 390 + "\n"
    )
    assert site.results()[0]["cause"] == "\033\n\\xff" + "x" * 390


def test_mistakes_are_named(site, server):
    sql(site.folder / "results.db", ";".join(map(BARE_ROW.format, ["ab1", "ab2"])))
    for line, cause in [
        ("list", "name the store"),
        ("--store results.db", "say 'list', or 'show'"),
        ("show --store results.db", "say 'list', or 'show'"),
        ("list --store results.db --verdict good", "--verdict"),
        ("show --store results.db ab1 --format text", "--format is for 'list'"),
        ("show --store results.db ab1 --verdict pass", "--verdict is for 'list'"),
        ("list --store results.db --max-age 5", "--max-age is for 'status'"),
        ("status --store results.db", "'status' and a name"),
        ("prune --store results.db", "--older-than AGE"),
        ("prune --store results.db --older-than 1d --name a", "--name is for 'list'"),
        *((f"prune --store results.db --older-than {age}", "takes an age") for age in ("30", "0d", "99999d")),
        ("prune --store absent.db --older-than 1d", "absent.db: No such file or directory"),
        ("show --store results.db ab", "several sessions"),
        ("show --store results.db %", "it has no session %"),
        ("list --store absent.db", "absent.db: No such file or directory"),
    ]:
        done = site.tool("results", *line.split())
        assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True), done.stderr
    assert not (site.folder / "absent.db").exists()


def test_after_kill_9_each_acknowledged_result_is_there_and_open_sessions_are_incomplete(site, server):
    held = site.start(server, site.script(WAITS), *STOPS).started()
    provers = [
        site.start(server, site.steps("deep" if number % 2 else "once"), *STOPS) for number in range(12)
    ]
    outcomes = [prover.finish() for prover in provers[:2]]
    server.process.kill()
    outcomes += [prover.finish() for prover in provers[2:]]
    held.wait().expect("incomplete", 125)

    sessions = site.results()
    assert (sessions[0]["verdict"], sessions[0]["ended"]) == ("incomplete", None)
    shown = [site.result(each["id"]) for each in sessions]
    stored = {each["token"]: each["verdict"] for each in shown}
    assert [stored[outcome.token] for outcome in outcomes[:2]] == ["pass", "violation"]
    for outcome in outcomes:
        assert stored[outcome.token] == outcome.report["verdict"] if outcome.token else outcome.status != 0
    # An open session may have an epoch's token, or a violation, which is stored at once.
    assert shown[0]["verdict"] == "incomplete"
    assert {each["verdict"] for each in shown if each["token"] is None} <= {"incomplete", "violation"}

    site.attest(site.serve(), site.steps("once")).expect("pass", 0)
    assert site.results()[:-1] == sessions
    assert sql(site.folder / "results.db", "PRAGMA integrity_check") == [[("ok",)]]


def fill_disk(site, server):
    size = (site.folder / "results.db-wal").stat().st_size
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def remove_store(site, _):
    (site.folder / "results.db").unlink()


@pytest.mark.parametrize("mishap", [fill_disk, remove_store])
def test_a_result_that_cannot_be_stored_is_not_acknowledged(site, server, mishap):
    options = ["--verifier-wait", "0", "--token-interval", "3600"]
    prover = site.start(server, site.script(WAITS), *options).started()
    eventually(prover.token)  # The first epoch is stored, so the next thing to store is the result.
    mishap(site, server)
    outcome = prover.finish().expect("incomplete", 125)
    assert (outcome.token, "it cannot store the result" in outcome.stderr) == ("", True), outcome.stderr
    outcome = site.attest(server, ["touch", "ran"]).expect("incomplete", 125)
    assert "it cannot store the session" in outcome.stderr
    assert not (site.folder / "ran").exists()
    if mishap is fill_disk:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        site.attest(server, site.steps("once")).expect("pass", 0)
        assert [each["verdict"] for each in site.results()] == ["incomplete", "pass"]


def test_a_reader_does_not_hold_up_the_server(site, server):
    """Also in a store that was last left with a rollback journal."""
    stop(server)
    sql(site.folder / "results.db", "PRAGMA journal_mode = DELETE")
    server = site.serve()
    with contextlib.closing(sqlite3.connect(site.folder / "results.db", isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM sessions").fetchall()
        site.attest(server, site.steps("once")).expect("pass", 0)


def test_a_foreign_or_newer_store_is_refused_and_left_alone(site, server):
    stop(server)
    assert sql(site.folder / "results.db", "PRAGMA user_version; PRAGMA user_version = 3")[0] == [(2,)]
    sql(site.folder / "other.db", "CREATE TABLE sessions (note)")
    (site.folder / "notes").write_text("some notes\n" * 100)
    (site.folder / "byte").write_text("x")
    (site.folder / "folder").mkdir()

    def contents():
        return {path.name: path.read_bytes() for path in site.folder.iterdir() if path.is_file()}

    before = contents()
    causes = dict.fromkeys(["other.db", "notes", "byte", "folder"], FOREIGN)
    causes["results.db"] = "the store is of version 3, and this WarpGuard reads up to 2"
    for name, cause in causes.items():
        for command in (SERVE, "results list --store"):
            done = site.tool(*command.split(), name)
            assert (done.returncode, done.stdout, done.stderr) == (2, "", f"warpguard: {name}: {cause}\n")
    assert contents() == before


@pytest.mark.parametrize("name", [":memory:", "file:x?mode=memory"])
def test_a_name_is_only_a_name(site, name):
    site.attest(site.serve(store=name), site.steps("once")).expect("pass", 0)
    assert (site.folder / name).is_file()
    assert len(site.results(store=name)) == 1
