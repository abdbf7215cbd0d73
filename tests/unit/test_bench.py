"""What counts in a benchmark, and what it shows. A scripted worker gives the times, so nothing is timed."""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict

import pytest

from support.paths import ROOT

BENCH = ROOT / "bench"
sys.path.append(str(BENCH))

import evaluate  # noqa: E402
import measure  # noqa: E402
import page  # noqa: E402
import programs  # noqa: E402
from measure import NATIVE, BenchError, Samples, Side, Worker  # noqa: E402
from summary import summarize  # noqa: E402

sys.path.remove(str(BENCH))  # its modules have the names of test folders

# Its arguments are its seconds, its digest, its share of a round, and what it does when asked for `second`.
WORKER = """
import sys
seconds, digest, share, mishap = (sys.argv[1:] or "0.5 same 1 pass".split())
for line in sys.stdin:
    if line == "second\\n":
        exec(mishap)
    print(seconds, digest, share, flush=True)
"""


def samples_of(*arguments, patience=60, native=NATIVE):
    with ExitStack() as stack:
        sides = [native, Side("other", arguments=arguments)]
        workers = [Worker(side, [sys.executable, "-c", WORKER], stack) for side in sides]
        samples = measure.alternate(workers, "first", 3)
        workers[1].patience = patience
        samples += measure.alternate(workers, "second", 3)
        measure.finish(workers, samples)
    return samples


def test_a_share_of_a_round_is_scaled_to_the_whole():
    summary = summarize("group", "other", samples_of("0.25", "same", "0.1", "pass"), 4.9)
    assert (summary.cost, summary.is_met()) == (pytest.approx(5), False)


def test_no_round_counts_that_follows_another_sides(tmp_path):
    """Each worker is slow unless it was also the last to run."""
    worker = f"""
import os, pathlib, sys
last = pathlib.Path({str(tmp_path / "last")!r})
for line in sys.stdin:
    seconds = 1 if last.exists() and last.read_text() == str(os.getpid()) else 2
    last.write_text(str(os.getpid()))
    print(seconds, "same", flush=True)
"""
    samples = measure.steady_state([sys.executable, "-c", worker], ["work"], [Side("other")], 3)
    assert [(own.side, own.native_seconds, own.seconds) for own in samples] == [
        (side, [1] * 3, [1] * 3) for side in ("other", "control")
    ]


def test_another_result_does_not_count():
    samples = samples_of("0.5", "same", "1", "digest = 'other'")
    assert [each.rejected for each in samples] == [None, "results differ from native"]
    summary = summarize("group", "other", samples, None)
    assert (summary.cost, summary.is_met()) == (None, False)


@pytest.mark.parametrize("mishap", ["sys.exit(1)", "input()"])
def test_a_side_that_ends_or_hangs_does_not_count(mishap):
    samples = samples_of("0.5", "same", "1", mishap, patience=0.2 if mishap == "input()" else 60)
    assert [each.rejected for each in samples] == [None, "the other process gave no result for second"]


def test_nothing_counts_without_native():
    with pytest.raises(BenchError, match="native"):
        samples_of(native=Side("native", arguments=["0.5", "same", "1", "sys.exit(1)"]))


def test_a_run_that_is_no_pass_does_not_count(tmp_path):
    side = Side("run", ["warpguard"])
    for verdict, launches, counts in [("pass", 1, True), ("pass", 0, False), ("incomplete", 1, False)]:
        (tmp_path / "report.json").write_text(json.dumps({"verdict": verdict, "launches": launches}))
        assert (side.objection(0, tmp_path) is None) == counts


def test_saved_results_give_the_tables_and_the_plots(tmp_path):
    def group(name, side, target, *workloads):
        samples = [
            Samples(workload, side, [1, 1, 1], [2, 4, 3], rejected) for workload, rejected in workloads
        ]
        return asdict(summarize(name, side, samples, target))

    groups = [
        group("calls", "run", 2.5, ("direct", None), ("nested", None)),
        group("calls", "sanitizer", None, ("direct", None), ("nested", "it differs")),
        group("work", "block", None, ("work-4", None), ("work-32", None)),
    ]
    saved = {"schema": 1, "gpu": "Some GPU", "groups": groups, "counts": [], "faults": [], "errors": []}
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    command = [
        sys.executable,
        BENCH / "evaluate.py",
        "--saved",
        tmp_path / "saved.json",
        "--output",
        tmp_path,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()]
    assert done.returncode == 1, done.stderr
    assert ["nested", "1000.0", "3.00 (2.00-4.00)", "rejected"] in rows
    assert ["geometric mean", "", "3.00", "none"] in rows
    assert ["target", "", "2.5: MISSED", ""] in rows
    assert "rejected: nested, sanitizer: it differs" in done.stdout
    assert ">nested<" in (tmp_path / "workloads.svg").read_text()
    assert "in a basic block" in (tmp_path / "microbenchmarks.svg").read_text()


def test_one_command_runs_every_benchmark(tmp_path):
    scripts = {path.name for path in BENCH.glob("*.py") if path.read_text().startswith("#!")}
    assert {*page.benchmarks(tmp_path, tmp_path)} == scripts - {"page.py"}


@pytest.mark.parametrize("source", sorted(BENCH.glob("*.cu")), ids=lambda path: path.stem)
def test_the_programs_compile(compile_cuda, source):
    flags = ["-std=c++17", "-c", "-arch=sm_90", f"-I{BENCH.parent / 'include'}"]
    assert compile_cuda(f"{source.stem}.o", source, *flags).read_bytes().startswith(b"\x7fELF")


def test_launch_bound_workloads_are_repeated_in_fresh_processes(monkeypatch, tmp_path):
    monkeypatch.setattr(measure, "describe_gpu", lambda: "Some GPU")
    monkeypatch.setattr(programs, "build", lambda *_: [sys.executable, "-c", WORKER])
    monkeypatch.setattr(programs, "side_of", lambda name, *_: Side(name, arguments=["1", "same", "1", ""]))
    words = "--groups networks libraries calls --sides run sanitizer --rounds 2 --processes 3 --output"
    monkeypatch.setattr(sys, "argv", ["evaluate.py", *words.split(), str(tmp_path)])
    evaluate.evaluate(evaluate.parse_options(), tmp_path)
    results = evaluate.load(tmp_path / "results.json")
    rounds = {(own.workload, own.side): len(own.seconds) for each in results.groups for own in each.workloads}
    costs = {(each.side, round(each.cost, 6)) for each in results.groups}
    assert (results.errors, costs) == ([], {("run", 2), ("sanitizer", 2), ("control", 1)})
    for side in ("run", "control"):
        assert [rounds[name, side] for name in ("pose", "tiny-launches", "fft", "direct -rdc")] == [
            6,
            6,
            2,
            2,
        ]
    assert (rounds["pose", "sanitizer"], ("fft", "sanitizer") in rounds) == (2, False)


@pytest.mark.usefixtures("unsanitized")  # ASan keeps freed memory.
def test_memory_and_disk_stay_flat_as_workers_come_and_go(build_dir):
    command = [sys.executable, BENCH / "endurance.py", "--build", build_dir, "--launches=2000000"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "pass: 2,000,000 launches in 41 processes" in done.stdout


def test_no_verdict_is_lost_with_a_replica(warpguard):
    small = ["--provers=20", "--interval=1", "--launches=10"]
    command = [sys.executable, BENCH / "replicas.py", "--warpguard", warpguard, *small]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "20 of 20 verdicts are right" in done.stdout
