"""`attest` from end to end: verdicts, exit statuses, processes and saved evidence."""

import fcntl
import os
import signal

import pytest

from support.harness.attest import CHANGED_OPERAND, DIVERTED_TRACE, HURRY, NO_GPU_CODE, classes
from support.harness.serve import eventually
from support.paths import SOURCES


def test_a_learned_run_passes_and_says_that_the_host_was_not_traced(lab):
    lab.learn(lab.steps("once", "twice")).expect("pass", 3)
    for options in ([], ["--host", "off"]):
        outcome = lab.attest_and_verify(lab.steps("once", "twice"), *options).expect("pass", 3)
        assert "the host was not traced" in outcome.stderr
        assert (outcome.report["host"], outcome.report["host_events"]) == ("off", 0)


@pytest.mark.parametrize(
    ("fault", "kind"), [(CHANGED_OPERAND, "C"), ("launch(plain, blocks=2)", "E")], ids=["C", "E"]
)
def test_a_bad_launch_gets_its_class_and_the_program_runs_to_its_end(lab, fault, kind):
    lab.learn(lab.script("launch(plain)"))
    command = lab.script(fault + "\ntime.sleep(0.1); launch(plain); print('the end')")
    outcome = lab.attest_and_verify(command).expect("violation", 2, status=86)
    assert (classes(outcome.report), outcome.stdout) == ([kind], "the end\n")


def test_a_known_kernel_at_another_site_is_class_d(lab):
    lab.learn(lab.steps("once"))
    outcome = lab.attest_and_verify(lab.steps("deep", "once"), "--error-exitcode", "7")
    assert classes(outcome.expect("violation", 2, status=7).report) == ["D"]


def test_a_warp_that_leaves_its_graph_is_class_b(lab):
    lab.learn(lab.script("launch(function(module(), 'dispatch'))"))
    outcome = lab.attest_and_verify(DIVERTED_TRACE, "--level", "function").expect("violation", 1, status=86)
    assert classes(outcome.report) == ["B"]


@pytest.mark.parametrize("ring_size", [16, 1 << 15])
def test_no_record_is_lost_whatever_the_ring(lab, ring_size):
    lab.learn(lab.script("launch(plain, blocks=500)"))
    command = lab.script(f"gpu = Gpu({ring_size})\nfor _ in range(8): gpu.launch(plain, blocks=500)")
    outcome = lab.attest_and_verify(command, "--level", "block", "--ring-size", str(ring_size))
    assert outcome.expect("pass", 8).report["gpu_records"] == 8 * (2 + 2 * 500)


def test_an_unload_and_the_end_come_after_records_that_were_not_read_yet(lab):
    lab.learn(lab.script("launch(plain)"))
    command = """
        from fake_warps import *
        context(); owner = module(); Gpu().launch(function(owner)); call("cuModuleUnload", owner)
    """
    outcome = lab.attest(command, "--level", "block", "--flush-interval", "1000")
    assert outcome.expect("pass", 1).report["gpu_records"] == 4


def test_records_behind_a_slot_that_was_never_filled_are_read_and_never_pass(lab):
    lab.learn(lab.script("launch(plain)"))
    command = lab.script("gpu = Gpu(); gpu.launch(plain); gpu.claim(0); gpu.launch(plain)")
    outcome = lab.attest_and_verify(command, "--level", "block").expect("incomplete", 2, status=125)
    assert outcome.report["gpu_records"] == 4 + 1 + 4


@pytest.mark.limit
def test_while_the_disk_stalls_warps_wait_and_the_heartbeat_goes_on(lab):
    """The evidence goes into a pipe that no one reads, until a waiting warp has seen the heart beat twice."""
    lab.learn(lab.script("launch(plain, blocks=500)"))
    pipe = lab.folder / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
    command = lab.script("""
        class Watchful(Gpu):
            told, beats = False, set()
            def on_full_ring(self):
                self.beats.add((self.claimed[0], self.heartbeat()))
                if not self.told and sum(slot == self.claimed[0] for slot, _ in self.beats) > 2:
                    self.told = True
                    print(flush=True)
                time.sleep(0.001)
        gpu = Watchful(16)
        while not gpu.told:
            gpu.launch(plain, blocks=500)
    """)
    process = lab.start(command, "--level", "block", "--ring-size", "16", "--save", pipe)
    assert process.stdout.readline() == "\n"
    os.set_blocking(reader, True)
    with open(reader, "rb") as stream:
        lab.evidence.write_bytes(stream.read())
    report = lab.run.finish(process).report
    assert (report["verdict"], report["gpu_records"]) == ("pass", report["launches"] * (2 + 2 * 500))
    assert lab.verify()[0] == 0


def test_threads_overrun_the_launch_ring_and_lose_nothing(lab):
    lab.learn(lab.steps("threads"))
    lab.attest_and_verify(lab.steps("threads"), "--flush-interval", "50").expect("pass", 40000)


def test_forked_executed_and_concurrent_processes_are_all_recorded(lab):
    program = [str(word) for word in lab.steps("once")]
    command = lab.script(f"""
        import subprocess
        launch(plain)
        children = [subprocess.Popen({program}) for _ in range(4)]
        if os.fork() == 0:
            context(); launch(function(module()))
            os._exit(0)
        for _ in range(5):
            assert os.wait()[1] == 0
        call("cuCtxSynchronize")
        os.execv({program}[0], {program})
    """)
    lab.learn(command).expect("pass", 7)
    assert lab.attest_and_verify(command).expect("pass", 7).report["processes"] == 7


@pytest.mark.parametrize(
    ("ending", "verdict", "status", "workload_exit"),
    [
        ("exit(3)", "pass", 3, 3),
        ("os.kill(os.getpid(), 9)", "pass", -signal.SIGKILL, 128 + signal.SIGKILL),
        ("call('fake_set_outcome', 700)", "incomplete", 125, 0),
        ("launch(unseen())", "incomplete", 125, 0),
    ],
)
def test_endings(lab, ending, verdict, status, workload_exit):
    lab.learn(lab.script("launch(plain)"))
    outcome = lab.attest_and_verify(lab.script(f"launch(plain); {ending}"))
    found = (outcome.report["verdict"], outcome.status, outcome.report["workload_exit"])
    assert found == (verdict, status, workload_exit)


def test_an_excluded_kernel_that_the_device_may_launch_is_a_gap_for_verify(lab, compile_cuda):
    part = compile_cuda("family.o", SOURCES / "driver/family.cu", "-dc", "-arch=sm_90")
    cubin = compile_cuda("family.cubin", part, "-dlink", "-cubin", "-arch=sm_90", "-lcudadevrt")
    command = f"context(); launch(function(module('{cubin}'), 'parent'))"

    def on_child(report):
        return [gap["reason"] for gap in report["gaps"] if gap["reason"].startswith("child")]

    lab.learn(command)
    outcome = lab.attest(command, "--kernel-name-exclude", "^child$", "--save", lab.evidence)
    assert on_child(outcome.report) == []
    assert on_child(lab.verify()[1]) == ["child was not traced, and may have been launched from the device"]


def test_a_command_that_never_ran_leaves_earlier_evidence_alone(lab):
    lab.learn(["true"])
    assert lab.attest_and_verify(["echo", "no GPU"]).expect("pass", 0).stderr == NO_GPU_CODE
    earlier = lab.evidence.read_bytes()
    lab.attest(["/nonexistent"], "--save", lab.evidence).expect("incomplete", 0, status=127)
    assert lab.evidence.read_bytes() == earlier


@pytest.mark.limit
def test_a_disk_that_fills_during_the_run_ends_it(lab):
    lab.learn(lab.script("launch(plain, blocks=500)"))
    endless = lab.script("gpu = Gpu(16)\nwhile True: gpu.launch(plain, blocks=500)")
    outcome = lab.attest(endless, "--level", "block", "--ring-size", "16", "--save", "/dev/full")
    assert (outcome.status, outcome.report["verdict"]) == (125, "incomplete")
    assert "No space left" in outcome.report["failure"]


def test_a_disk_that_is_full_at_the_end_fails_the_run(lab):
    lab.learn(lab.steps("once"))
    lab.attest(lab.steps("once"), "--save", "/dev/full").expect("incomplete", 1, status=125)


def test_a_damaged_graph_fails_the_run(lab):
    lab.learn(lab.steps("once"))
    for path in lab.model.glob("*/*"):
        path.write_bytes(b"damaged")
    outcome = lab.attest(lab.steps("once"))
    assert (outcome.status, outcome.report["verdict"]) == (125, "incomplete")
    assert str(lab.model) in outcome.report["failure"]


@pytest.mark.limit
def test_evidence_is_signed_as_it_grows_and_goes_on_in_parts(lab):
    lab.learn(lab.script("launch(plain)"))
    lab.own_clock()
    command = lab.script(f"while not Path('{lab.evidence}.1').exists(): launch(plain); {HURRY}")
    outcome = lab.attest_and_verify(command, "--save-limit", "1")
    assert (outcome.report["verdict"], (lab.folder / "evidence.1").exists()) == ("pass", True)


@pytest.mark.limit
def test_killing_the_agent_ends_the_program_and_leaves_evidence_that_is_rejected(lab):
    lab.learn(lab.script("launch(plain)"))
    command = lab.script(f"""
        launch(plain)
        while not Path("{lab.evidence}").exists(): launch(plain); time.sleep(0.01)
        print(flush=True); time.sleep(600)
    """)
    process = lab.start(command, "--save", lab.evidence)
    assert process.stdout.readline() == "\n"
    eventually(lambda: lab.verify()[1]["launches"])
    process.kill()
    process.communicate(timeout=60)
    status, report = lab.verify()
    assert (status, report["verdict"] != "pass", report["launches"] > 0) == (1, True, True)


def test_the_nonce_and_the_key_reach_the_evidence(lab):
    lab.learn(lab.steps("once"))
    lab.tool("keygen", "-o", "prover")
    trust = ["--trust", lab.folder / "prover.pub"]
    signing = ["--save", lab.evidence, "--key", lab.folder / "prover.key", "--nonce", "c0ffee", *trust]
    lab.attest(lab.steps("once"), *signing).expect("pass", 1)
    assert lab.verify(*trust, "--nonce", "c0ffee")[0] == 0
    assert lab.verify(*trust, "--nonce", "decaf0")[0] == 1
    assert lab.verify("--nonce", "c0ffee")[0] == 1


def test_without_save_no_key_or_home_is_needed(lab):
    lab.learn(lab.steps("once"))
    lab.attest(lab.steps("once")).expect("pass", 1)
    assert not (lab.folder / "state").exists()
    for name in ("HOME", "XDG_STATE_HOME"):
        lab.run.environment.pop(name, None)
    lab.attest(lab.steps("once")).expect("pass", 1)
    done = lab.tool("attest", "--model", "model", *lab.host, "--save", "evidence", "--", "echo", "ran")
    assert (done.returncode, done.stdout, "--key" in done.stderr) == (2, "", True)


@pytest.mark.parametrize("verb", ["run", "attest --host off"])
def test_another_build_of_a_module_is_named_at_the_start(lab, fake_dir, verb):
    plugin = lab.folder / "plugin.so"
    plugin.write_bytes((fake_dir / "libplugin.so").read_bytes())
    lab.learn(lab.steps(plugin))
    assert lab.tool(*verb.split(), "--model", "model", "--", "true").stderr == NO_GPU_CODE
    plugin.write_bytes((fake_dir / "libother_plugin.so").read_bytes())
    done = lab.tool(*verb.split(), "--model", "model", "--", "true")
    assert (done.returncode, "warning" in done.stderr, "plugin.so" in done.stderr) == (0, True, True)


def test_gpus_of_two_generations_fail_clearly(lab):
    outcome = lab.learn("library('both.fatbin')", FAKE_SMS="80,90")
    assert (outcome.status, "CUDA_VISIBLE_DEVICES" in outcome.stderr) == (125, True)
