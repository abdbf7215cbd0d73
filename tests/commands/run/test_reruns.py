"""A second run with the same outputs loses nothing of the first."""

import json
import os
import subprocess

import pytest

from support.harness.attest import DIVERTED, HURRY, classes


def attest(lab, source, *options):
    return lab.tool("attest", "--model", "model", *lab.host, *options, "--", *lab.run.python(source))


def verdicts(lab, pattern):
    """What `verify` says of each file that is no part."""
    found = []
    for path in lab.folder.glob(pattern):
        if not path.suffix[1:].isdigit():
            lab.evidence = path
            _, report = lab.verify()
            found.append((report["verdict"], classes(report), report["rejection"]))
    return sorted(found)


def until(path):
    """Source that launches until the file is there."""
    return f"while not Path('{path}').exists(): launch(plain); {HURRY}\n"


@pytest.fixture
def lab(lab):
    lab.run.environment["XDG_CACHE_HOME"] = lab.folder
    lab.own_clock().hold()  # Or a run that took a second would fill a part, and prune more.
    lab.learn(lab.script("launch(plain); launch(function(module(), 'dispatch'))"))
    return lab


@pytest.mark.limit
def test_a_restart_keeps_the_record_of_a_violation(lab):
    outputs = ["--save", "run.wge", "--events", "log"]
    assert attest(lab, DIVERTED, *outputs).returncode == 86
    before = (lab.folder / "log").read_text()
    for _ in range(2):
        assert attest(lab, lab.script("launch(plain)"), *outputs).returncode == 0
    log = (lab.folder / "log").read_text()
    assert log.startswith(before)
    ends = [event for event in map(json.loads, log.splitlines()) if event["event"] == "end"]
    assert [event["verdict"] for event in ends] == ["violation", "pass", "pass"]
    assert verdicts(lab, "run.wge") == [("pass", [], None)]
    assert verdicts(lab, "run.wge.*") == [("pass", [], None), ("violation", ["B"], None)]


@pytest.mark.parametrize("is_link", [False, True])
def test_kept_evidence_has_its_parts(lab, is_link):
    if is_link:
        (lab.folder / "disk").mkdir()
        (lab.folder / "run").symlink_to("disk/target")
    source = lab.script(until("run.1")) + DIVERTED
    assert attest(lab, source, "--save", "run", "--save-limit", "1").returncode == 86
    assert attest(lab, lab.script("launch(plain)"), "--save", "run").returncode == 0
    assert not (lab.folder / "run.1").exists()
    assert verdicts(lab, "run*") == [("pass", [], None), ("violation", ["B"], None)]


def sizes(lab):
    return {path: path.stat().st_size for path in lab.folder.rglob("*.old-*") if not path.is_symlink()}


@pytest.mark.parametrize("level", ["check", "function"])
def test_a_crash_loop_keeps_to_the_bound_and_keeps_each_violation(lab, level):
    (lab.folder / "disk").mkdir()
    (lab.folder / "run").symlink_to("disk/target")
    (lab.folder / "run").write_text("no evidence")
    saving = ["--save", "run", "--level", level, "--record-arguments"]
    assert attest(lab, lab.script("launch(plain, blocks=2)"), *saving).returncode == 86
    crashes = f"import os; os.abort() # {os.urandom(4000).hex()}"
    attest(lab, crashes, *saving)
    lasting, bound = sizes(lab), 24 << 10
    for _ in range(8):
        attest(lab, crashes, *saving, "--save-keep", str(bound))
    left = sizes(lab)
    assert (len(lasting), set(lasting) < set(left)) == (2, True)
    assert bound / 2 < sum(left.values()) <= bound
    assert len(list(lab.folder.glob("run.old-*"))) == len(left)
    assert "are never pruned" in attest(lab, "", *saving, "--save-keep", "1").stderr
    assert len(set(sizes(lab)) - set(lasting)) == 1  # the newest


@pytest.mark.parametrize("is_faulty", [False, True])
def test_a_run_that_was_cut_off_is_pruned_with_its_parts_unless_it_has_a_violation(lab, is_faulty):
    source = lab.script(until("run.1")) + DIVERTED * is_faulty + "\n" + until("run.2")
    attest(lab, source, "--save", "run", "--save-limit", "1")
    *_, last = files = sorted(lab.folder.glob("run.[1-9]*"), key=lambda path: int(path.suffix[1:]))
    last.write_bytes(last.read_bytes()[:-100])
    for _ in range(2):
        assert attest(lab, "", "--save", "run", "--save-keep", "1").returncode == 0
    assert len(sizes(lab)) == 1 + (1 + len(files)) * is_faulty


def test_a_run_that_is_still_going_keeps_its_parts_when_another_takes_its_name(lab):
    options = ["--save", "run", "--save-limit", "1", "--events", "log"]
    waits = "print(flush=True); input(); before = set(Path().glob('run.old-*'))\n"
    waits += f"while set(Path().glob('run.old-*')) == before: launch(plain); {HURRY}\n"
    command = lab.run.python(lab.script(until("run.1") + waits) + DIVERTED)
    line = [lab.run.warpguard, "attest", "--model", "model", *lab.host, *options, "--", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, env=lab.run.environment, cwd=lab.folder, text=True, **pipes) as first:
        try:
            assert first.stdout.readline() == "\n"
            assert attest(lab, lab.script("launch(plain)"), *options).returncode == 0
            assert attest(lab, "", "--save", "run", "--save-keep", "1").returncode == 0
            first.communicate("\n", timeout=60)
        finally:
            first.kill()
    assert verdicts(lab, "run") == [("pass", [], None)]
    assert verdicts(lab, "run.*") == [("pass", [], None), ("violation", ["B"], None)]
    events = [json.loads(line) for line in (lab.folder / "log").read_text().splitlines()]
    ends = {event["run"]: event["verdict"] for event in events if event["event"] == "end"}
    assert sorted(ends.values()) == ["pass", "violation"]
    assert [ends[event["run"]] for event in events if event["event"] == "violation"] == ["violation"]


@pytest.mark.limit
def test_runs_at_once_lose_no_evidence_and_mix_no_long_lines(lab):
    options = ["--model", "model", *lab.host, "--save", "run", "--events", "log", "--record-arguments"]
    words = [letter * 50_000 for letter in "abcdef"]
    lab.tool("attest", *options, "--", "true")
    lines = [[lab.run.warpguard, "attest", *options, "--", "true", word] for word in words]
    runs = [subprocess.Popen(line, env=lab.run.environment, cwd=lab.folder) for line in lines]
    assert [run.wait(60) for run in runs] == [0] * len(words)
    events = [json.loads(line) for line in (lab.folder / "log").read_text().splitlines()]
    assert sorted(event["command"][-1] for event in events if "command" in event) == [*words, "true"]
    assert verdicts(lab, "run*") == [("pass", [], None)] * (len(words) + 1)


def test_a_line_that_was_cut_spoils_no_other(lab):
    cut = '{"schema": "warpguard.event/1", "ti'
    (lab.folder / "log").write_text(cut)
    lab.tool("run", "--events", "log", "--", "true")
    first, *rest = (lab.folder / "log").read_text().splitlines()
    assert (first, [json.loads(line)["event"] for line in rest]) == (cut, ["start", "end"])


def test_damaged_evidence_and_a_copy_of_a_kept_run_are_kept_too(lab):
    contents = [bytes(200) + b"first", bytes(200) + b"second"]
    for content in contents:
        (lab.folder / "run").write_bytes(content)
        assert attest(lab, "", "--save", "run").returncode == 0
    assert sorted(path.read_bytes() for path in lab.folder.glob("run.*")) == contents
