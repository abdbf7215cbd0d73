"""What `learn` and `attest` make of host modules: the options, the cache, and programs old and new."""

import os
import shutil

import pytest

from support.harness.attest import Lab, classes

LOGGED = ("--level", "function")


@pytest.fixture
def lab(run, fake_dir):
    return Lab(run, fake_dir / "launcher", host=())


@pytest.fixture
def copy(fake_dir, tmp_path):
    """copy(built, name) puts a program or a library of host_program.c's into the test's folder."""

    def copy_as(built, name):
        (tmp_path / name).unlink(missing_ok=True)
        return shutil.copy(fake_dir / built, tmp_path / name)

    return copy_as


@pytest.fixture
def program(copy):
    return copy("host_program", "program")


@pytest.fixture
def library(copy):
    return copy("libhost_library.so", "libanswer.so.1.2")


def passes(outcome, stdout=None):
    outcome.expect("pass", 0)
    assert outcome.report["host"]["modules"]
    assert stdout is None or outcome.stdout == stdout
    return outcome


def twins(lab):
    return sorted((lab.folder / "cache").glob("*.wgtwn"))


def test_the_program_is_traced_by_default_and_not_with_the_host_off(lab, program):
    command = [program, "work=1000", "read_clock"]
    assert "learned the host code of 1 program and 0 libraries\n" in lab.learn(command).stderr
    traced = passes(lab.attest(command), "1000\n1\n")
    assert traced.report["host_events"] == 0
    assert passes(lab.attest(command, *LOGGED)).report["host_events"] >= 2000
    assert (traced.report["processes"], traced.events_of("process")) == (0, [])
    assert lab.attest(command, "--host", "off").expect("pass", 0).report["host"] == "off"


def test_a_long_log_loses_nothing(lab, program):
    lab.learn([program])
    assert (
        passes(lab.attest([program, "work=9000000"], *LOGGED), "9000000\n").report["host_events"]
        >= 2 * 9000000
    )


def test_what_a_killed_process_had_logged_is_read(lab, program):
    lab.learn([program])
    few, more = (lab.attest([program, f"work={count}", "die"], *LOGGED).report for count in (100, 200))
    assert few["workload_exit"] == 137
    assert more["host_events"] - few["host_events"] >= 200


def test_many_threads_and_processes(lab, program):
    lab.learn([program])
    passes(lab.attest([program, "threads=300", "forks=100"]))
    outcome = passes(lab.attest([program, "threads=300", "forks=100"], *LOGGED))
    assert outcome.report["host_events"] >= 400 * 2000


@pytest.mark.parametrize("level", ["check", "function"])
def test_launches_are_bound_to_the_stack_and_saved_evidence_verifies(lab, level):
    command = lab.steps("twice", "deep", "threads")
    lab.learn(command)
    outcome = lab.attest(command, "--level", level, "--save", lab.evidence).expect("pass", 40003)
    status, verified = lab.verify()
    assert (status, verified["verdict"], verified["processes"]) == (0, "pass", 1)
    assert verified["host_events"] == outcome.report["host_events"]
    assert verified["host_events"] == 0 if level == "check" else verified["host_events"] > 40003


def test_a_site_that_a_forged_return_address_makes_is_class_a(lab):
    command = lab.steps("realigned", "coroutine", "no_table", "forged", "launch_at_exit")
    lab.learn(command)
    lab.attest(command).expect("pass", 6)
    lab.attest(command, "--host", "off", LAUNCHER_FORGES="1").expect("pass", 6)
    for options in (LOGGED, (), ("--mode", "enforce")):
        report = lab.attest(command, *options, LAUNCHER_FORGES="1").report
        [violation] = report["violations"]
        assert (violation["class"], violation["kind"], violation["launch"]) == ("A", "launch", 4)
        assert violation["expected"] in violation["stack"]
        assert violation["observed"] not in violation["stack"]
        assert report["launches"] == (4 if "enforce" in options else 6)


@pytest.mark.parametrize("name", ["libanswer", "libanswer.so", "libanswer.so.1.2", None])
def test_a_named_library_is_traced_as_well(lab, program, library, name):
    command = [program, f"load={library}", f"load={library}"]
    assert "of 1 program and 1 library\n" in lab.learn(command).stderr
    alone = passes(lab.attest(command), "42\n42\n")
    both = passes(lab.attest(command, "--host", name or library), "42\n42\n")
    assert [len(each.report["host"]["modules"]) for each in (alone, both)] == [1, 2]
    assert len(twins(lab)) == 2
    assert "warning" not in both.stderr


def test_a_named_library_that_is_not_loaded_warns(lab, program, library):
    lab.learn([program], "--host", library)
    assert "warning: --host names libanswer, which no process loaded" in (
        passes(lab.attest([program], "--host", "libanswer")).stderr
    )


@pytest.mark.parametrize("step", ["load_deleted", "load_from_memory"])
def test_a_library_with_no_file_may_be_called(lab, program, library, step):
    lab.learn([program])
    passes(lab.attest([program, f"{step}={library}"]), "42\n")


def test_a_process_that_forbids_debugging_is_still_traced(lab, program, library):
    lab.learn([program])
    passes(lab.attest([program, "hide", "read_clock", f"load={library}"]), "1\n42\n")


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("", "--host takes 'on', 'off', or modules"),
        ("libanswer,", "--host takes 'on', 'off', or modules"),
        ("libanswer,off", "either 'off' or modules"),
        ("libc", "the C library cannot be traced"),
        ("/lib64/ld-linux-x86-64.so.2", "the loader cannot be traced"),
        ("libcuda.so.1", "the driver cannot be traced"),
        ("libwarpguard-runtime.so", "WarpGuard's runtime cannot be traced"),
        ("libans", "no graph for. Run 'warpguard learn --host libans'"),
    ],
)
def test_a_bad_name_is_refused_before_the_run(lab, program, library, value, complaint):
    assert lab.tool("learn", "-o", lab.model, "--host", f"{program},{library}").returncode == 0
    done = lab.tool("attest", "--model", lab.model, "--host", value, "--", program, "greet")
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_a_model_with_no_host_program_says_what_to_do(lab, program):
    assert "host code" not in lab.learn([program], "--host", "off").stderr
    done = lab.tool("attest", "--model", lab.model, "--", program, "greet")
    assert (done.returncode, done.stdout) == (2, "")
    assert "learn" in done.stderr
    assert "--host off" in done.stderr
    assert lab.attest([program, "greet"], "--host", "off").expect("pass", 0).stdout == "hello\n"


def test_a_command_that_cannot_be_traced_still_has_its_launches_attested(lab, fake_dir):
    early = [fake_dir / "early_launcher", *lab.steps("once")[1:]]
    assert "early_launcher cannot be traced: its .preinit_array" in lab.learn(early).stderr
    outcome = lab.attest(early).expect("pass", 1)
    assert "1 process ran untraced: early_launcher" in outcome.stderr
    assert set(classes(lab.attest([*early, "twice"]).report)) == {"D"}


def test_a_script_stands_for_its_interpreter(lab, program, fake_dir):
    script = lab.folder / "script"
    script.write_text(f"#!{program} greet\n")
    script.chmod(0o755)
    lab.learn([script])
    passes(lab.attest([script]), "hello\n")
    script.write_text(f"#! {fake_dir}/static_program\n")
    assert "ran static_program, which the model does not know" in lab.attest([script]).stderr


def test_a_changed_program_is_class_a(lab, program, copy):
    lab.learn([program])
    passes(lab.attest([program, "greet"]), "hello\n")
    copy("other_host_program", "program")
    outcome = lab.attest([program, "greet"], "--save", lab.evidence).expect("violation", 0, 86)
    assert (classes(outcome.report), outcome.stdout) == (["A"], "howdy\n")
    status, verified = lab.verify()
    assert (status, classes(verified)) == (1, ["A"])


def test_a_changed_library_is_class_a_whether_or_not_it_is_named(lab, program, library, copy):
    command = [program, f"load={library}"]
    lab.learn(command)
    copy("libother_host_library.so", library.name)
    for options in ((), ("--host", "libanswer")):
        outcome = lab.attest(command, *options).expect("violation", 0, 86)
        assert (classes(outcome.report), outcome.stdout) == (["A"], "44\n")


def test_each_program_that_the_command_becomes_is_traced(lab, program, copy):
    command = [program, f"become={copy('other_host_program', 'next')}"]
    assert "of 2 programs" in lab.learn(command).stderr
    passes(lab.attest(command), "howdy\n")
    assert len(twins(lab)) == 2


@pytest.mark.parametrize(
    ("step", "built"),
    [
        ("start", "other_host_program"),
        ("start", "static_program"),
        ("start_bare", "other_host_program"),
        ("start_bare", "static_program"),
    ],
)
def test_another_program_is_a_gap_until_the_model_knows_it(lab, program, copy, step, built):
    command = [program, f"{step}={copy(built, 'helper')}"]
    lab.learn([program])
    gaps = lab.attest(command).expect("incomplete", 0, 125).report["gaps"]
    assert len(gaps) == 1
    assert "helper" in gaps[0]["reason"]
    is_traced = (step, built) == ("start", "other_host_program")
    assert ("pinned by its digest, and not traced: helper" in lab.learn(command).stderr) != is_traced
    host = passes(lab.attest(command)).report["host"]
    assert "helper" in [each["name"] for each in host["modules" if is_traced else "untraced"]]
    assert host["unfollowed"] == ([] if is_traced else ["helper"])


def test_a_program_that_uses_the_gpu_is_traced_wherever_it_is_in_the_tree(lab):
    command = ["sh", "-c", '"$@"; true', "sh", *lab.steps("once")]
    assert "of 2 programs" in lab.learn(command).stderr
    assert lab.attest(command).expect("pass", 1).report["processes"] == 1
    assert len(twins(lab)) == 2


def test_a_traced_daemon_is_a_gap_and_is_not_waited_for(lab, program):
    lab.learn([program])
    hold, release = os.pipe()
    try:
        outcome = lab.attest([program, f"leave_behind={hold}"], popen={"pass_fds": [hold]})
    finally:
        os.close(hold), os.close(release)
    assert "outlives the run" in outcome.expect("incomplete", 0, 125).stderr
    assert "waiting" not in outcome.stderr


@pytest.mark.limit
def test_a_twin_is_cached_for_each_level_and_a_bad_entry_is_rebuilt(lab, program):
    lab.learn([program])
    passes(lab.attest([program]))
    [entry] = twins(lab)
    good, inode = entry.read_bytes(), entry.stat().st_ino
    passes(lab.attest([program]))
    assert entry.stat().st_ino == inode
    passes(lab.attest([program], "--level", "block"))
    [foreign] = (other.read_bytes() for other in twins(lab) if other != entry)
    middle = len(good) // 2
    for bad in (b"", good[:middle], good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :], foreign):
        entry.write_bytes(bad)
        passes(lab.attest([program, "greet"]), "hello\n")
        assert entry.read_bytes() == good


def test_a_cache_that_cannot_be_written_only_warns(lab, program):
    lab.learn([program])
    shutil.rmtree(lab.folder / "cache")
    (lab.folder / "cache").write_text("a file")
    assert "warning: traced host code cannot be cached" in passes(lab.attest([program])).stderr
