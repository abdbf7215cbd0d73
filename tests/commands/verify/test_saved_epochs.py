"""Saved evidence of a run that goes on: parts, pruning, and a file that still grows. A full part ends with
the next signature, which comes by the time. So the agent's clock stands, and only the workload moves it."""

import json
import shutil
import socket

import pytest

from support.harness.attest import classes

SMALL = ("--save-keep", "1")  # only the first file, the last two parts and a first violation stay
WORK = """
from fake_clock import hurry
def newest():
    return max([0, *(int(path.suffix[1:]) for path in Path("{folder}").glob("evidence.[0-9]*"))])
def work_for(parts):
    last = newest() + parts
    while newest() < last:
        launch(plain); hurry(); time.sleep(0.02)
"""


def service(lab, steps):
    return lab.script(WORK.format(folder=lab.folder) + steps)


def parts(lab):
    return sorted(int(path.suffix[1:]) for path in lab.folder.glob("evidence.[0-9]*"))


def verify(lab, *arguments, model="model"):
    done = lab.tool("verify", "--model", model, "--report", "verified.json", *arguments)
    done.report = json.loads((lab.folder / "verified.json").read_text())
    return done


def stretches(report):
    return [(each["first"], each["last"]) for each in report["epochs"]["judged"]]


def test_a_clean_service_is_pruned_and_passes_unless_a_part_is_deleted_by_hand(lab, fake_dir):
    lab.host = ()
    lab.learn(service(lab, "launch(plain)"))
    name = "chat \x1b[2J<b>"
    library = shutil.copy(fake_dir / "libplugin.so", lab.folder / "libnew.so")
    steps = f"import ctypes, os; work_for(1); ctypes.CDLL('{library}'); os.utime('{library}'); work_for(3)"
    steps += "; hurry(-60); launch(plain)"  # No signature is due now, so the last two parts have the process.
    lab.own_clock().hold()
    outcome = lab.attest(service(lab, steps), "--save", lab.evidence, *SMALL, "--name", name)
    assert outcome.status == 0
    before, last = parts(lab)
    done = verify(lab, "evidence")
    assert (done.returncode, stretches(done.report)) == (0, [(0, 0), (before, last)])
    assert f"{before - 1} earlier epochs were pruned" in done.stderr
    assert "\x1b" not in done.stderr
    for report in (outcome.report, done.report):
        assert (report["name"], report["hostname"]) == (name, socket.gethostname())
        assert report["host"] == outcome.report["host"]
    assert [each["name"] for each in done.report["host"]["libraries"]["rewritten"]] == ["libnew.so"]
    assert 0 < done.report["launches"] < outcome.report["launches"]

    alone = verify(lab, "--alone", f"evidence.{before}")
    assert (alone.returncode, stretches(alone.report)) == (0, [(before, before)])
    assert alone.report["host"] == outcome.report["host"]
    assert alone.report["processes"] == 1
    assert "says nothing of any later time" in alone.stderr
    assert lab.tool("verify", "--model", "model", f"evidence.{before}").returncode == 2

    shutil.copytree(lab.model, lab.folder / "first")
    lab.learn(service(lab, "launch(plain, None, None, 7)"))
    other = verify(lab, "evidence")
    assert other.returncode == 3
    assert "by another policy" in other.stderr

    for number in (before, last):
        part = lab.folder / f"evidence.{number}"
        part.rename(lab.folder / "aside")
        done = verify(lab, "evidence", model="first")
        assert done.returncode == 1
        assert "a part is missing" in done.report["rejection"]["cause"]
        assert "pruned;" not in done.stderr
        (lab.folder / "aside").rename(part)

    assert lab.attest(service(lab, ""), "--save", lab.evidence).status == 0
    kept = min(lab.folder.glob("evidence.old-*"))
    assert (parts(lab), verify(lab, kept, model="first").returncode) == ([], 0)


@pytest.mark.parametrize(
    "mishap", ["os.unlink(path)", "os.truncate(path, 0)", "os.rename(path, path + '-moved')"]
)
def test_evidence_goes_on_in_a_new_part_if_its_file_is_lost(lab, mishap):
    lab.learn(service(lab, "launch(plain); launch(function(module(), 'dispatch'))"))
    is_lost = "rename" not in mishap
    wait = "while not list(Path('{}').glob('{}')): launch(plain); hurry(); time.sleep(0.02)\n".format
    steps = wait(lab.folder, "evidence") + f"import os; path = '{lab.evidence}'; {mishap}\n"
    steps += wait(lab.folder, "evidence*.1") if is_lost else ""
    lab.own_clock().hold()
    outcome = lab.attest(
        service(lab, steps + "launch(function(module(), 'dispatch'), divert)"), "--save", lab.evidence
    )
    assert (outcome.status, outcome.stderr.count("has been removed or cut short")) == (86, is_lost)
    (file,) = lab.folder.glob("evidence*.1" if is_lost else "evidence-moved")
    assert (str(file) in outcome.stderr) == is_lost
    assert classes(verify(lab, "--alone", file).report) == ["B"]


def test_a_full_part_ends_one_epoch_and_no_more(lab):
    """Many rounds follow, with no signature. One may be under way, and the run's end begins a part too."""
    lab.learn(service(lab, "launch(plain)"))
    steps = "work_for(1); hurry(-60); print(newest())\nfor _ in range(30): launch(plain); time.sleep(0.01)"
    lab.own_clock().hold()
    options = ["--save", lab.evidence, "--save-limit", "1", "--flush-interval", "10"]
    seen = int(lab.attest(service(lab, steps), *options).stdout)
    assert parts(lab)[-1] <= seen + 2


def test_an_epoch_with_a_violation_outlasts_its_part_and_cannot_be_deleted_unseen(lab):
    lab.learn(service(lab, "launch(plain); launch(function(module(), 'dispatch'))"))
    steps = "work_for(1); launch(function(module(), 'dispatch'), divert); work_for(4)"
    lab.own_clock().hold()
    assert lab.attest(service(lab, steps), "--save", lab.evidence, *SMALL).status == 86
    faulty, before, _ = parts(lab)
    done = verify(lab, "evidence")
    assert (done.returncode, classes(done.report), done.report["rejection"]) == (1, ["B"], None)
    assert (done.report["violation_count"], done.report["gap_count"]) == (1, 0)
    assert classes(verify(lab, "--alone", f"evidence.{faulty}").report) == ["B"]
    later = verify(lab, "--alone", f"evidence.{before}")
    assert (later.returncode, later.report["verdict"], classes(later.report)) == (1, "violation", [])
    (lab.folder / f"evidence.{faulty}").unlink()
    done = verify(lab, "evidence")
    assert done.report["verdict"] == "violation"
    assert "did not prune" in done.report["rejection"]["cause"]


def test_a_flood_of_one_violation_does_not_push_out_another(lab):
    lab.learn(service(lab, "launch(plain); launch(function(module(), 'dispatch'))"), "--generalize", "exact")
    steps = "work_for(1)\nfor blocks in range(2, 1100): launch(plain, blocks=blocks)\n"
    steps += "work_for(2); launch(plain, blocks=2)\n"
    steps += "work_for(1); launch(function(module(), 'dispatch'), divert); work_for(3)"
    lab.own_clock().hold()
    outcome = lab.attest(service(lab, steps), "--save", lab.evidence, *SMALL)
    assert (outcome.status, outcome.stderr.count("filled their share of --save-keep")) == (86, 1)
    alone = [classes(verify(lab, "--alone", f"evidence.{part}").report) for part in parts(lab)]
    assert ["B"] in alone
    report = verify(lab, "evidence").report
    assert (report["violation_count"], report["rejection"]) == (1100, None)


def test_a_file_that_grows_is_told_from_one_that_was_changed_or_cut(lab):
    lab.learn(service(lab, "launch(plain)"))
    steps = f"while not Path('{lab.evidence}').exists(): launch(plain); time.sleep(0.02)\n"
    steps += f"print(flush=True)\nwhile not Path('{lab.folder}/stop').exists(): time.sleep(0.02)"
    process = lab.start(service(lab, steps), "--save", lab.evidence)
    try:
        process.stdout.readline()
        done = verify(lab, "evidence")
        assert (done.returncode, done.report["growing"], done.report["rejection"]) == (4, True, None)
        assert (done.report["verdict"], done.report["gaps"]) == ("incomplete", [])
        assert "still growing" in done.stderr
        with lab.evidence.open("r+b", buffering=0) as file:
            original = file.read(300)
            for start in (original[:-1] + bytes([original[-1] ^ 1]), original):
                file.seek(0)
                file.write(start)
                assert verify(lab, "evidence").returncode == (4 if start == original else 1)
    finally:
        (lab.folder / "stop").touch()
    outcome = lab.run.finish(process)
    done = verify(lab, "evidence")
    assert (outcome.status, done.returncode, done.report["growing"], parts(lab)) == (0, 0, False, [])
    assert done.report["name"].startswith("python")
    lab.evidence.write_bytes(lab.evidence.read_bytes()[:-128])
    done = verify(lab, "evidence")
    assert (done.returncode, done.report["growing"]) == (1, False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--name", "x" * 256], "1 to 255 bytes"),
        (["--save-keep", "1M"], "needs --save"),
    ],
)
def test_bad_options_are_refused(lab, options, cause):
    done = lab.tool("attest", "--model", "model", *options, "--", "true")
    assert done.returncode == 2
    assert cause in done.stderr
