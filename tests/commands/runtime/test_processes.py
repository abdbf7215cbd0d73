"""The workload's processes: how they start, what reaches them, and how they end."""

import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support.harness.attest import NO_GPU_CODE

WAYS = (
    "execve execv execvp execvpe execl execlp execle fexecve execveat posix_spawn posix_spawnp system popen"
)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def until_event(run, kind):
    """Python, in one line, that waits until the agent has told of such an event."""
    is_told = f"""'"{kind}"' in open('{run.folder}/events.jsonl').read()"""
    return f"any(time.sleep(0.01) or {is_told} for _ in range(6000))"


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -SEGV $$", -11)])
def test_a_program_without_cuda_runs_normally(run, script, status):
    process = run.start(
        ["sh", "-c", f"cat; echo e >&2; ls /proc/$$/fd; {script}"], popen={"stdin": subprocess.PIPE}
    )
    process.stdin.write("in\n")
    outcome = run.finish(process).expect("pass", 0, status)
    assert (outcome.stdout, outcome.stderr) == ("in\n0\n1\n2\n", "e\n" + NO_GPU_CODE)
    assert [event["event"] for event in outcome.events] == ["start", *["crash"] * (status < 0), "end"]


def test_signal_masks_and_limits_are_the_workloads_own(run):
    command = ["grep", "-hE", "^Sig(Blk|Ign)|open files", "/proc/self/status", "/proc/self/limits"]
    assert run(command).stdout == subprocess.check_output(command, text=True)


@pytest.mark.parametrize(("command", "status"), [("no-such-command", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_start(run, command, status):
    outcome = run([command]).expect("incomplete", 0, status)
    assert command in outcome.stderr
    assert outcome.report["workload_exit"] is None


@pytest.mark.limit
@pytest.mark.parametrize("way", WAYS.split())
def test_an_empty_environment_does_not_lose_us(run, fake_dir, images, way):
    run([fake_dir / "starter", way, fake_dir / "linked_client", images / "sm_90.cubin"]).expect("pass", 5)


def test_a_process_that_executes_another_program_connects_anew(run, fake_dir):
    client = fake_dir / "linked_client"
    outcome = run(
        f"context(); launch(function(module())); os.execve('{client}', ['x', path('sm_90.cubin')], {{}})"
    )
    assert outcome.expect("pass", 6).report["processes"] == 2


def test_a_descendant_with_the_driver_and_without_us_is_a_gap(run, fake_dir):
    def escape(source):
        return [fake_dir / "starter", "syscall", run.python("")[0], "-c", f"import ctypes, time; {source}"]

    driver = f"ctypes.CDLL('{fake_dir / 'libcuda.so.1'}')"
    run(escape("time.sleep(1)")).expect("pass", 0)
    (gap,) = run(escape(f"{driver}; {until_event(run, 'gap')}")).expect("incomplete", 0).report["gaps"]
    assert "uses the driver without" in gap["reason"]
    run(escape(f"{driver}; time.sleep(600)"), "--strict").expect("incomplete", 0, 125)


def test_a_library_that_binds_past_us_is_a_gap_once_the_driver_is_there(run, fake_dir):
    deep = f"ctypes.CDLL('{fake_dir / 'libinterposer.so'}', os.RTLD_DEEPBIND)"
    driver = "ctypes.CDLL('libcuda.so.1')"

    def python(*steps):
        return [run.python("")[0], "-c", "; ".join(["import ctypes, os, time", *steps])]

    assert run(python(deep, "time.sleep(0.5)")).expect("pass", 0).stderr == NO_GPU_CODE
    for steps in ([driver, deep], [deep, driver, until_event(run, "gap")]):
        assert "libinterposer.so" in run(python(*steps)).expect("incomplete", 0).report["gaps"][0]["reason"]


@pytest.mark.limit
def test_we_stay_for_a_daemon_that_uses_the_gpu(run):
    outcome = run(f"""
        ready, tell = os.pipe()
        if not os.fork():
            os.setsid(); context(); f = function(module()); os.write(tell, b'.')
            {until_event(run, "warning")}; launch(f)
        else:
            os.read(ready, 1)
    """)
    assert "waiting for process" in outcome.expect("pass", 1).stderr


def test_any_other_process_that_outlives_the_command_is_a_gap(run):
    outcome = run(["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"])
    os.kill(int(outcome.stdout), signal.SIGKILL)
    assert outcome.expect("incomplete", 0).report["gaps"][0]["pid"] == int(outcome.stdout)


@pytest.mark.limit
def test_a_thousand_clients_at_once(run):
    outcome = run("""
        del os.environ['FAKE_DUMP']
        (ready, tell), (wait, release) = os.pipe(), os.pipe()
        for _ in range(1024):
            if not os.fork():
                os.close(release); context(); call('cuLaunch', function(module(), 'dispatch'))
                os.write(tell, b'.'); os.read(wait, 1); os._exit(0)
        for _ in range(1024):
            os.read(ready, 1)
        os.close(release)
        assert not any(os.wait()[1] for _ in range(1024))
    """)
    assert (outcome.expect("pass", 1024).report["processes"], outcome.report["images"]["analysed"]) == (
        1024,
        1,
    )


@pytest.mark.limit
def test_killing_the_agent_ends_a_blocked_workload_with_125(run, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    blocked = run.python("""
        context(); f = function(module(), 'dispatch'); os.closerange(3, 1 << 16)
        launch(f, lambda ring: (print(os.getppid(), flush=True), time.sleep(600)))
    """)
    process = run.start(["sh", "-c", '"$@"; echo $?; sleep 600', "sh", *blocked], TMPDIR=temporary)
    keeper = parent_of(int(process.stdout.readline()))
    assert [folder.stat().st_mode & 0o777 for folder in temporary.iterdir()] == [0o700]
    os.kill(keeper, signal.SIGSTOP)  # It gives the workload only a moment to end by itself.
    try:
        wait_until(lambda: state_of(keeper) == "T")
        process.kill()
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline() == "125\n"
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert process.communicate(timeout=60)[0] == ""
    assert not list(temporary.iterdir())


def test_killing_the_keeper_ends_the_workload(run):
    run(["sh", "-c", "kill -KILL $PPID; sleep 600"]).expect("incomplete", 0, 125)


def test_the_runtime_alone_fails_closed(run, build_dir):
    environment = {**run.environment, "LD_PRELOAD": build_dir / "lib" / "libwarpguard-runtime.so"}
    command = run.python("context(); module(); print('loaded')")
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (125, "")
    assert "not started by 'warpguard run'" in done.stderr


COUNT_SIGNALS = """
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [{0}])
    print('ready', flush=True)
    signal.sigwaitinfo([{0}])
    time.sleep(0.5)
    print('again' if {0} in signal.sigpending() else 'once')
"""


@pytest.mark.limit
@pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGABRT, signal.SIGPWR, signal.SIGRTMIN]
)
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(run, number, send):
    process = run.start(COUNT_SIGNALS.format(int(number)), popen={"start_new_session": True})
    assert process.stdout.readline() == "ready\n"
    send(process.pid, number)
    assert run.finish(process).expect("pass", 0).stdout == "once\n"


@pytest.mark.limit
@pytest.mark.parametrize("stop", ["Ctrl-Z", "SIGSTOP"])
def test_stopping_fg_and_ctrl_c_at_a_terminal(warpguard, caps, stop):
    shell, terminal = pty.fork()
    if not shell:
        caps.apply()
        os.execvpe("sh", ["sh", "-im"], caps.environment())

    def answer(keys, end):
        os.write(terminal, keys.encode())
        text = ""
        while end not in text:
            assert select.select([terminal], [], [], 30)[0], text
            text += os.read(terminal, 4096).decode()
        return text

    try:
        text = answer(f"'{warpguard}' run -- sh -c 'echo pid $$ go\"\"ing; exec sleep 600'\n", "going")
        workload = int(text.rpartition("pid ")[2].split()[0])
        if stop == "SIGSTOP":
            os.kill(workload, signal.SIGSTOP)
        answer("\x1a" if stop == "Ctrl-Z" else "", "Stopped")
        assert state_of(workload) == "T"
        os.write(terminal, b"fg\n")
        wait_until(lambda: state_of(workload) == "S")
        os.write(terminal, b"\x03")
        wait_until(lambda: state_of(workload) == "Z")
        assert "130 done" in answer('echo $? do""ne\n', "done")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)


@pytest.mark.limit
def test_it_works_as_pid_1(run):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let us make a PID namespace")
    command = run.python("os.popen('true &').read(); context(); launch(function(module())); exit(5)")
    done = subprocess.run(
        [*unshare, run.warpguard, "run", "--", *command], env=run.environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (
        5,
        "warpguard: pass: 1 launch of 1 kernel (1 no-surface: nothing to divert)\n",
    )


def test_it_runs_from_any_folder_with_no_home(run, build_dir, tmp_path):
    place = tmp_path / "a b:c"
    for part in ("bin/warpguard", "lib/libwarpguard-runtime.so"):
        (place / part).parent.mkdir(parents=True)
        shutil.copy(build_dir / part, place / part)
    run.warpguard = place / "bin" / "warpguard"
    run.environment.pop("HOME", None)
    run("context(); launch(function(module()))", TMPDIR="/nonexistent").expect("pass", 1)
    shutil.rmtree(place / "lib")
    assert "Keep lib/ beside bin/" in run(["true"]).expect("incomplete", 0, 125).stderr


def test_a_pipe_ends_when_the_workload_closes_it(run):
    (watch, notify), (wait, release) = os.pipe(), os.pipe()
    source = f"os.close(0); os.close(1); os.close({notify}); os.read({wait}, 1)"
    process = run.start(source, popen={"stdin": subprocess.PIPE, "pass_fds": (notify, wait)})
    os.close(notify)
    try:
        for end in (watch, process.stdout.fileno()):
            assert select.select([end], [], [], 30)[0]
            assert os.read(end, 1) == b""
        with pytest.raises(BrokenPipeError):
            os.write(process.stdin.fileno(), bytes(1 << 20)), os.write(process.stdin.fileno(), b".")
    finally:
        for end in (watch, wait, release):
            os.close(end)
    run.finish(process).expect("pass", 0)


@pytest.mark.parametrize("prefix", [[], ["env", "-i"], ["env", "ASAN_OPTIONS=protect_shadow_gap=0"]])
def test_a_sanitized_program_starts(run, tmp_path, prefix):
    source = "#include <unistd.h>\nint main(void) { _exit(7); }"
    compiler = ["cc", "-fsanitize=address", "-xc", "-", "-o", tmp_path / "sanitized"]
    if subprocess.run(compiler, input=source, text=True, capture_output=True).returncode:
        pytest.skip("the C compiler has no AddressSanitizer")
    run([*prefix, tmp_path / "sanitized"]).expect("pass", 0, 7)


@pytest.mark.limit
def test_it_needs_no_root(build_dir, fake_dir, images):
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        place.chmod(0o755)
        for part in ("bin", "lib"):
            shutil.copytree(build_dir / part, place / part)
        for file in ("linked_client", "libcuda.so.1", "libinterposer.so"):
            shutil.copy(fake_dir / file, place)
        shutil.copy(images / "sm_90.cubin", place)
        done = subprocess.run(
            ["bin/warpguard", "run", "--", "sh", "-c", "sleep 0.2; ./linked_client sm_90.cubin"],
            cwd=place,
            env={"LD_LIBRARY_PATH": name},
            user=65534 if os.getuid() == 0 else None,
            capture_output=True,
            text=True,
        )
    assert (done.returncode, done.stderr) == (
        0,
        "warpguard: pass: 5 launches of 1 kernel (1 no-surface: nothing to divert)\n",
    )
