"""From a record in the ring to the report, the end of the process tree and the exit status."""

import json
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def indirect_call(warpguard, images):
    """Gives the number that a record has for a cubin's indirect call in that section, and its place."""

    def find(name, section):
        scan = subprocess.check_output([warpguard, "scan", "--format", "json", images / name])
        for number, site in enumerate(json.loads(scan)["images"][0]["sites"], 1):
            if site["kind"] == "indirect_call" and section in site["section"]:
                return number, f"{site['section']}+{site['offset']:#x}"
        pytest.fail(f"{name} has no indirect call in {section}")

    return find


@pytest.fixture
def divert(indirect_call):
    number, _ = indirect_call("sm_90.cubin", "dispatch")
    return f"context(); f = function(module(), 'dispatch'); fail = lambda ring: ring.fail_check({number})\n"


def test_a_violation_is_put_in_words(run, indirect_call):
    number, place = indirect_call("sm_90.cubin", "templated")
    outcome = run(
        f"context(); launch(function(module(), '_Z9templatedPfi'), lambda r: r.fail_check({number}))"
    )
    (violation,) = outcome.expect("violation", 1, 86).report["violations"]
    wanted = {"class": "B", "kernel": "templated(float*, int)", "site": place, "block": [3, 0, 0], "warp": 1}
    assert wanted.items() <= violation.items()
    assert violation.items() <= outcome.events_of("violation")[0].items()
    assert "violation (class B): indirect call diverted in templated(float*, int)\n" in outcome.stderr
    assert f"  at       {place}, block (3,0,0), warp 1, lanes 0x00080000\n" in outcome.stderr


def test_the_clean_twin_passes(run, divert):
    outcome = run(divert + "launch(f, say_ring); raise SystemExit(7)").expect("pass", 1, 7)
    assert outcome.stderr == "warpguard: pass: 1 launch of 1 kernel (1 protected)\n"


def test_enforce_ends_the_whole_tree(run, divert):
    outcome = run(
        divert + "import subprocess\n"
        "print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid, flush=True)\n"
        "launch(f, fail); time.sleep(600)"
    )
    assert outcome.expect("violation", 1, 86).report["workload_exit"] == 137
    assert not Path("/proc", outcome.stdout.strip()).exists()


@pytest.mark.parametrize(
    "then",
    [
        "os._exit(0)",
        "os.abort()",
        "os.execv('/bin/true', ['true'])",
        "call('cuCtxDestroy_v2', make('cuCtxGetCurrent'))",
    ],
)
def test_a_violation_outlives_its_process(run, divert, then):
    outcome = run(divert + f"launch(f, fail); {then}").expect("violation", 1, 86)
    assert outcome.report["violations"][0]["kernel"] == "dispatch"


def test_detect_reports_and_goes_on(run, divert):
    source = divert + "launch(f, fail); time.sleep(0.3); launch(f, fail); print('went on')"
    outcome = run(source, "--mode", "detect", "--error-exitcode", "9").expect("violation", 2, 9)
    assert (outcome.stdout, outcome.report["workload_exit"], outcome.report["gpu_records"]) == (
        "went on\n",
        0,
        2,
    )
    assert outcome.stderr.count("violation (class B)") == 1
    assert (
        outcome.stderr.count("  Class B means that a kernel's control flow was diverted on the GPU.\n") == 1
    )


@pytest.mark.limit
def test_a_thousand_violations_are_kept_and_the_rest_counted(run, divert):
    body = "def body(ring): [ring.await_receipt(fail(ring)) for _ in range(5000)]\n"
    outcome = run(divert + body + "launch(f, body)", "--mode", "detect")
    report = outcome.expect("violation", 1, 86).report
    assert (len(report["violations"]), report["violation_count"]) == (1000, 5000)


@pytest.mark.parametrize("then", ["pass", "time.sleep(600)"])
@pytest.mark.parametrize(
    "write",
    [
        "ring.violations = 1",
        "ring.violations = 2**64 - 1",
        "ring.records[700].observed = 1",
        "ring.records[0].site = 1",
        "ring.released = 1024",
        "ring.seal = 0",
        "ring.wipe()",
        "old = ring.seal\n while ring.seal == old: time.sleep(0.001)\n ring.seal = old",
        "ring.fail_check(2**32 - 1)",
        "ring.fail_check(1, image=77)",
    ],
)
def test_any_sign_of_a_write_is_a_violation(run, divert, write, then):
    outcome = run(divert + f"def body(ring):\n {write}\nlaunch(f, body); {then}").expect("violation", 1, 86)
    assert [violation["site"] for violation in outcome.report["violations"]] == ["unknown"]


def test_a_check_that_waited_for_its_receipt_cannot_be_erased(run, divert):
    """Each failure uses the first slot again."""
    body = "def body(ring): ring.await_receipt(fail(ring)); ring.wipe()\n"
    outcome = run(divert + body + "for _ in range(5): launch(f, body)", "--mode", "detect")
    assert [v["kernel"] for v in outcome.expect("violation", 5, 86).report["violations"]] == ["dispatch"] * 5


def test_a_receipt_covers_only_what_was_read(run, divert):
    body = """
def body(ring):
    time.sleep(0.05)
    print(ring.secret, ring.released)
    ring.await_receipt(fail(ring))
    ring.violations += 1
    fail(ring)
    time.sleep(0.05)
    print(ring.secret, ring.released)
launch(f, body)"""
    outcome = run(divert + body, "--mode", "detect").expect("violation", 1, 86)
    *before, secret, released = map(int, outcome.stdout.split())
    assert (before, released, outcome.report["violation_count"]) == ([0, 0], 1, 3)
    assert secret
    assert secret.to_bytes(4, "little") in outcome.loaded[0]


@pytest.mark.parametrize(
    ("index", "kernel"),
    [("ring.violations = 500; i = fail(ring)", "dispatch"), ("ring.seal = i = 0", "unknown")],
    ids=["count-forged", "record-erased"],
)
def test_a_lane_is_released_though_records_are_missing(run, divert, index, kernel):
    body = f"def body(ring): {index}; ring.await_receipt(i); print('went on')\nlaunch(f, body)"
    outcome = run(divert + body, "--mode", "detect").expect("violation", 1, 86)
    assert outcome.stdout == "went on\n"
    assert [violation["kernel"] for violation in outcome.report["violations"]] == [kernel]


def test_such_a_lane_is_released_though_other_processes_take_turns_on_the_gpu(run, divert):
    body = """
def body(ring):
    patience = time.monotonic() + 60
    while not ring.released and time.monotonic() < patience:
        ring.seal = 0
        time.sleep(0.05)
    print('went on' if ring.released else 'trapped')
launch(f, body)"""
    assert run(divert + body, "--mode", "detect").expect("violation", 1, 86).stdout == "went on\n"


@pytest.mark.parametrize("last", ["dispatch", "_Z9templatedPfi"])
def test_in_a_linked_image_the_kernel_launched_last_is_named(run, indirect_call, last):
    number, place = indirect_call("linked.cubin", "apply")
    outcome = run(f"""
        context(); m = module('linked.cubin')
        for name in ('dispatch', '_Z9templatedPfi', '{last}'):
            launch(function(m, name))
        launch(function(m, 'plain'), lambda ring: ring.fail_check({number}))
    """)
    (violation,) = outcome.expect("violation", 4, 86).report["violations"]
    assert (violation["symbol"], violation["function"], violation["site"]) == (last, "apply(int, int)", place)


@pytest.mark.limit
def test_the_full_profile_sums_the_checks(run, divert):
    source = (
        divert + "def body(ring): ring.counters[0][0] = 5; ring.counters[1023][0] = 2**33\nlaunch(f, body)"
    )
    assert run(source, "--profile", "full").expect("pass", 1).report["checks"] == 2**33 + 5


def test_closing_every_descriptor_does_not_fail_open(run, divert):
    close = "os.closerange(3, 1 << 16); time.sleep(0.3)\n"
    outcome = run(close + divert + close + "launch(function(module())); launch(f, fail); time.sleep(600)")
    outcome.expect("violation", 2, 86)


@pytest.mark.limit
def test_names_from_binaries_are_escaped(run):
    outcome = run(r"""
        context(); hidden = make('fake_load_behind_the_back', b'.version \x1b[2J\xff"')
        launch(make('cuModuleGetFunction', hidden, b'\x1b[2J\xff"'))
    """)
    assert "\x1b" not in outcome.expect("incomplete", 1).stderr
    assert outcome.report["kernels"][0]["symbol"] == '\x1b[2J\\xff"'
