"""Arguments stay out of what is recorded, and private files are their owner's alone."""

import json
import os
import subprocess

import pytest

from support.harness.attest import HURRY

SECRET = "hunter2-do-not-record"


def modes(folder, *patterns):
    return {path.stat().st_mode & 0o777 for pattern in patterns for path in folder.glob(pattern)}


@pytest.fixture
def lax():
    before = os.umask(0)
    yield
    os.umask(before)


def test_no_output_holds_an_argument_or_the_environment(lab):
    command = [*lab.run.python(lab.script("launch(plain)")), f"--api-key={SECRET}"]
    lab.run.environment["API_KEY"] = SECRET
    outcomes = [lab.run(command), lab.learn(command), lab.attest(command, "--save", lab.evidence)]
    lab.tool("run", "--cache-dir", "cache", "--report", "page.html", "--", *command)
    verified = lab.verify()[1]
    assert (verified["verdict"], verified["command"]) == ("pass", command[:1])
    assert verified["arguments_digest"] == outcomes[-1].report["arguments_digest"]
    assert [SECRET in repr(outcome) for outcome in outcomes] == [False] * 3
    assert [path for path, content in lab.files().items() if SECRET.encode() in content] == []


@pytest.mark.parametrize("command", [[f"KEY={SECRET}", "true"], [f"./solver --key {SECRET}"]])
def test_a_word_that_is_no_program_is_cut(run, command):
    assert SECRET not in repr(run(command).expect("incomplete", 0, status=127))


@pytest.mark.parametrize("arguments", [["--key", SECRET], ["", "two words", "\udcff"]])
def test_an_auditor_can_check_a_known_command_line(run, arguments):
    first, second = (run(["true", *arguments]) for _ in range(2))
    digest = first.report["arguments_digest"]
    recipe = ["sh", "-c", r"""printf '%s\0' "$@" | sha256sum""", "sh", digest["salt"]]
    assert subprocess.check_output([*recipe, *arguments], text=True).split()[0] == digest["sha256"]
    assert first.events_of("start")[0]["arguments_digest"] == digest
    assert second.report["arguments_digest"]["sha256"] != digest["sha256"]
    assert run(["true"]).report["arguments_digest"] is None


def test_arguments_are_recorded_when_asked_for_and_then_privately(lab, lax):
    lab.learn(["true"])
    options = ["--report", "report.json", "--events", "events.jsonl", "--save", "evidence", *lab.host]
    assert modes(lab.folder, "report.json", "events.jsonl") == {0o666}
    lab.tool("attest", "--model", "model", "--record-arguments", *options, "--", "true", SECRET)
    for report in (json.loads((lab.folder / "report.json").read_text()), lab.verify()[1]):
        assert (report["command"], report["arguments_digest"]) == (["true", SECRET], None)
    assert modes(lab.folder, "report.json", "events.jsonl", "verified.json") == {0o600}


def test_evidence_and_its_parts_are_private_whatever_was_there(lab, lax):
    lab.learn(lab.script("launch(plain)"))
    lab.evidence.touch(0o644)
    lab.own_clock()
    source = f"while not Path('{lab.evidence}.1').exists(): launch(plain); {HURRY}"
    lab.attest(lab.script(source), "--save", lab.evidence, "--save-limit", "1")
    assert modes(lab.folder, "evidence*", "state/warpguard/*.key", "cache/*") == {0o600}
    assert modes(lab.folder, "state", "state/warpguard", "cache") == {0o700}
