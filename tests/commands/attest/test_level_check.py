"""Level check: failed checks, what the verifier demands, launches from the device, and the modes."""

import json
import shutil

import pytest

from support.harness.attest import CHANGED_OPERAND, DISPATCH, DIVERTED, classes
from support.harness.gpu import nvcc_arguments
from support.harness.sass import BUILDS
from support.interpreter.cubin import Cubin, field, words_of
from support.paths import SOURCES, STORED

ENFORCE = ("--mode", "enforce")
WENT_ON = "\ntime.sleep(0.2); print('went on')"
NEVER_ENDS = "\ntime.sleep(600)"


def fates(report):
    return [(violation["class"], violation["stopped"]) for violation in report["violations"]]


def gaps(report):
    return [gap["reason"] for gap in report["gaps"]]


def launch_each(cubin, names):
    return f"context(); loaded = module('{cubin}')\nfor name in {names}: launch(function(loaded, name))"


@pytest.fixture
def linked(compile_cuda):
    def link(source, *flags):
        part = compile_cuda("part.o", SOURCES / "driver" / source, "-dc", "-arch=sm_90", *flags)
        return compile_cuda("whole.cubin", part, "-dlink", "-cubin", "-arch=sm_90", "-lcudadevrt")

    return link


@pytest.mark.parametrize("mode", ["detect", "enforce"])
@pytest.mark.parametrize("image", ["sm_90.cubin", "linked.cubin", "recursive.cubin", "ptx.fatbin"])
def test_a_clean_kernel_with_checks_passes_and_leaves_no_record(lab, image, mode):
    command = f"context(); launch(function(module('{image}'), 'dispatch'))"
    assert lab.learn(command).expect("pass", 1).report["level"] == "check"
    outcome = lab.attest_and_verify(command, "--mode", mode).expect("pass", 1)
    assert [outcome.report[key] for key in ("level", "mode", "gpu_records")] == ["check", mode, 0]
    assert "pass: 1 launch of 1 kernel (1 protected) at check level" in outcome.stderr


def test_a_function_gets_the_stubs_that_run_gives_it(lab, run):
    command = "context(); launch(function(module('linked.cubin'), 'dispatch'))"
    lab.learn(command)
    loaded = lab.attest(command).loaded + run(command, "--mode", "detect").loaded
    ours, runs = (words_of(Cubin(each).named[".text._Z5applyii"].data) for each in loaded)
    differing = [a ^ b for a, b in zip(ours, runs, strict=True) if a != b]
    assert 0 < len(differing) < len(ours) // 4  # the key, the secret and the ring's address
    assert all(field(bits, 32, 32) << 32 == bits for bits in differing)


@pytest.mark.parametrize("mode", ["detect", "enforce"])
def test_a_failed_check_is_the_violation_that_run_gives(lab, run, mode):
    lab.learn(DISPATCH)
    command = DIVERTED + (NEVER_ENDS if mode == "enforce" else WENT_ON)
    outcome = lab.attest_and_verify(command, "--mode", mode).expect("violation", 1, 86)
    (ours,), (runs,) = outcome.report["violations"], run(command, "--mode", mode).report["violations"]
    assert ours == runs | {"pid": ours["pid"], "launch": None, "launch_site": None, "shape": None}
    assert (ours["kind"], ours["stopped"], outcome.report["violation_count"]) == (
        "indirect_call",
        mode == "enforce",
        1,
    )
    assert (outcome.stdout, outcome.report["gaps"]) == ("" if mode == "enforce" else "went on\n", [])
    assert ("The kernel was stopped" in outcome.stderr) == (mode == "enforce")
    assert "observed" in [edge["kind"] for edge in outcome.report["graphs"][0]["edges"]]


@pytest.mark.parametrize("then", ["ring.await_receipt(index); ring.wipe()", "ring.wipe()", "os._exit(0)"])
def test_a_failed_check_reaches_the_evidence_whatever_follows_it(lab, then):
    lab.learn(DISPATCH)
    command = f"""
        from fake_warps import *
        def body(ring): index = divert(ring); {then}
        context(); launch(function(module(), 'dispatch'), body)
    """
    assert classes(lab.attest_and_verify(command).expect("violation", 1, 86).report) == ["B"]


def test_failed_checks_past_the_rings_end_are_counted(lab):
    lab.learn(DISPATCH)
    command = DISPATCH.replace("'dispatch')", "'dispatch'), lambda ring: [divert(ring) for _ in range(5000)]")
    report = lab.attest_and_verify(command).expect("violation", 1, 86).report
    assert (len(report["violations"]), report["violation_count"]) == (1000, 5000)


def test_the_first_failed_check_is_signed_at_once(lab):
    lab.learn(DISPATCH)
    command = (
        DIVERTED
        + f"""
while not Path('{lab.evidence}').exists(): time.sleep(0.005)
print(flush=True); time.sleep(600)"""
    )
    lab.own_clock().hold()  # No signature falls due by the time.
    process = lab.start(command, "--save", lab.evidence)
    assert process.stdout.readline() == "\n"
    process.kill()
    process.communicate(timeout=60)
    assert classes(lab.verify()[1]) == ["B"]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (CHANGED_OPERAND.replace("changed)))", "changed)), say_ring)"), "C"),
        ("launch(unseen(), say_ring)", "C"),
        ("launch(function(module(), 'dispatch'), say_ring)", "C"),
        ("launch(plain, say_ring, blocks=2)", "E"),
        (
            "graph = make('cuGraphCreate', 0); add_kernel(graph, plain, 2)\n"
            "call('cuGraphLaunch', instantiate(graph), None)",
            "E",
        ),
    ],
    ids=["operand", "unseen", "unknown", "grid", "graph"],
)
def test_enforce_refuses_a_bad_launch_before_the_driver_hears_of_it(lab, fault, kind):
    lab.learn(lab.script("launch(plain)"))
    outcome = lab.attest_and_verify(lab.script(f"launch(plain)\n{fault}\nprint('went on')"), *ENFORCE)
    report = outcome.expect("violation", 1, 86).report
    assert (fates(report), report["gaps"], outcome.stdout) == ([(kind, True)], [], "")
    assert "The launch was refused." in outcome.stderr


def test_enforce_refuses_a_launch_from_another_site_and_its_report_can_be_accepted(lab):
    lab.learn(lab.steps("once"))
    command = lab.steps("once", "deep")
    assert fates(lab.attest_and_verify(command, *ENFORCE).expect("violation", 1, 86).report) == [("D", True)]
    assert lab.tool("policy", "accept", "model", "report.json").returncode == 0
    status, report = lab.verify()
    assert (status, report["violations"]) == (3, [])
    assert "plain was refused by the prover, though this model allows the launch" in gaps(report)
    lab.attest(command, *ENFORCE).expect("pass", 2)


def test_a_launch_that_only_the_verifiers_model_forbids_was_not_stopped(lab):
    lab.learn(lab.steps("once"))
    narrow = lab.policy()
    lab.learn(lab.steps("deep"))
    lab.attest(lab.steps("deep"), *ENFORCE, "--save", lab.evidence).expect("pass", 1)
    (lab.model / "policy.json").write_text(narrow)
    assert fates(lab.verify()[1]) == [("D", False)]


def test_enforce_loses_no_launch_of_many_threads(lab):
    lab.learn(lab.steps("threads"))
    lab.attest_and_verify(lab.steps("threads"), *ENFORCE).expect("pass", 40000)


@pytest.mark.parametrize("mode", ["detect", "enforce"])
def test_a_crash_with_no_failed_check_is_a_gap(lab, mode):
    lab.learn(DISPATCH)
    outcome = lab.attest_and_verify(DISPATCH + "; call('fake_set_outcome', CRASHED)", "--mode", mode)
    assert "crashed" in gaps(outcome.expect("incomplete", 1, 125).report)[0]


@pytest.mark.parametrize("level", ["function", "block"])
def test_enforce_is_refused_at_a_tracing_level(lab, level):
    lab.learn(lab.steps("once"))
    done = lab.tool("attest", "--model", "model", *ENFORCE, "--level", level, "--", "echo", "ran")
    assert (done.returncode, done.stdout, "--mode enforce needs --level check" in done.stderr) == (
        2,
        "",
        True,
    )


def test_a_kernel_that_needs_checks_and_gets_none_never_passes(lab):
    lab.learn(DISPATCH)
    outcome = lab.attest_and_verify(DISPATCH, FAKE_REFUSE="1").expect("incomplete", 1, 125)
    assert "the driver refused its rewritten image" in gaps(outcome.report)[0]


def test_an_excluded_kernel_is_a_gap_only_for_verify(lab):
    lab.learn(DISPATCH)
    lab.attest(DISPATCH, "--kernel-name-exclude", "dispatch", "--save", lab.evidence).expect("pass", 1)
    status, report = lab.verify()
    assert (status, gaps(report)) == (
        3,
        ["dispatch is not checked as the model demands: only excluded kernels reach it"],
    )


def test_a_set_that_is_wider_than_the_models_never_passes(lab, linked):
    """The two images differ only in another kernel, so the launched one has one identity in both."""
    narrow, wide = (
        f"context(); launch(function(module('{linked('sets.cu', flag)}'), 'dispatch'))"
        for flag in ("-DNARROW", "-DWIDE")
    )
    lab.learn(narrow)
    lab.attest(narrow).expect("pass", 1)
    (gap,) = gaps(lab.attest_and_verify(wide).expect("incomplete", 1, 125).report)
    assert "may go to a target that the model lacks" in gap
    lab.model = lab.folder / "wide"
    lab.learn(wide)
    lab.attest(narrow).expect("pass", 1)


def test_launches_from_the_device_are_learned_and_judged(lab, linked):
    cubin = linked("family.cu")

    def family(blocks):
        return f"""
            from fake_warps import *
            context(); gpu = Gpu(4096, '{cubin}')
            parent = function(module('{cubin}'), 'parent')
            launch(parent, lambda _: [gpu.begin_child('child', n) for n in {blocks}])
        """

    lab.learn(family([])).expect("pass", 1)
    assert "launched from the device" in gaps(lab.attest(family([2])).expect("incomplete", 1, 125).report)[0]
    lab.learn(family([2])).expect("pass", 1)
    assert json.loads(lab.policy())["device_launches"]
    assert lab.attest_and_verify(family("[2] * 5000")).expect("pass", 1).report["gpu_records"] == 10000
    for mode in ("detect", "enforce"):
        outcome = lab.attest_and_verify(family([2, 3]), "--mode", mode).expect("violation", 1, 86)
        assert fates(outcome.report) == [("E", False)]
    lost = family([2]).replace("gpu.begin_child(", "gpu.attach() or gpu.claim(0) or gpu.begin_child(")
    assert "records were lost" in gaps(lab.attest(lost).expect("incomplete", 1, 125).report)[0]


def test_trace_rings_are_pinned_only_for_an_image_that_launches_kernels(lab, linked):
    say = "; size, counters = trace_memory(); print(size, bool(counters))"
    assert lab.learn(DISPATCH + say).stdout == "0 False\n"
    family = f"context(); launch(function(module('{linked('family.cu')}'), 'parent'))"
    assert lab.learn(DISPATCH + "\n" + family + say).stdout == f"{(2 << 20) + (64 << 10)} True\n"


@pytest.mark.parametrize(
    ("level", "statuses"), [("check", [0, 3, 3]), ("function", [0, 0, 3]), ("block", [0, 0, 0])]
)
def test_verify_can_require_a_level(lab, level, statuses):
    lab.learn(lab.script("launch(plain)"))
    command = lab.script("Gpu().launch(plain)" if level == "block" else "launch(plain)")
    lab.attest(command, "--level", level, "--save", lab.evidence).expect("pass", 1)
    found = [lab.verify("--require-level", least) for least in ("check", "function", "block")]
    assert [(status, report["level"]) for status, report in found] == [(status, level) for status in statuses]
    assert (
        gaps(found[2][1])
        == [f"the run was attested at level {level}, and level block is required"][: statuses[2]]
    )


@pytest.mark.parametrize("build", BUILDS)
def test_the_model_accepts_the_checks_of_every_shape_of_code(lab, run, compile_cuda, build):
    source, flags = SOURCES / "sass" / "programs.cu", ("-arch=sm_90", *BUILDS[build], "-maxrregcount=32")
    cubin = compile_cuda("programs.cubin", source, *flags)
    (image,) = json.loads(lab.tool("scan", "--format", "json", cubin).stdout)["images"]
    names = [function["name"] for function in image["functions"] if function["kernel"]]
    command = launch_each(cubin, names)
    lab.learn(command).expect("pass", len(names))
    runs = run(command).report["kernel_counts"]
    for _ in "rewritten", "cached":
        assert lab.attest_and_verify(command).expect("pass", len(names)).report["kernel_counts"] == runs


@pytest.mark.parametrize("program", ["forward_faults", "return_faults"])
def test_the_graphs_of_version_1_serve_level_check(lab, compile_cuda, program):
    shutil.copytree(STORED / "recordings" / "models" / f"{program}-whole", lab.model)
    stored = {path: path.read_bytes() for path in lab.model.glob("graphs/*")}
    names = [kernel["symbol"] for kernel in json.loads(lab.policy())["kernels"]]
    cubin = compile_cuda(f"{program}.cubin", *nvcc_arguments(program, "whole", 90), "-cubin")
    lab.learn(launch_each(cubin, names)).expect("pass", len(names))
    if len(list(lab.model.glob("graphs/*"))) > len(stored):
        pytest.skip("this nvcc makes other code than the one that the model was learned with")
    assert stored == {path: path.read_bytes() for path in stored}
    report = lab.attest_and_verify(launch_each(cubin, names)).expect("pass", len(names)).report
    assert report["kernel_counts"]["protected"]
