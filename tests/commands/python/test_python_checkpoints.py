"""mark() and Monitor, against a real agent and the fake driver."""

import copy
import ctypes
import math
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support.harness.library import PATIENCE
from support.harness.serve import eventually
from support.paths import ROOT

STREAMS = [
    "stream.value",
    "stream",
    "SimpleNamespace(cuda_stream=stream.value, device_index=0)",
    "SimpleNamespace(ptr=stream.value, wait_event=None)",
    "SimpleNamespace(__cuda_stream__=lambda: (0, stream.value))",
    "SimpleNamespace(stream_id=stream.value, device_index=0, device_type=1)",
]


def test_each_kind_of_stream_is_marked_after_its_work(api, node):
    node.do("cuda_stream = lambda stream_id, **_: SimpleNamespace(cuda_stream=stream_id)")
    node.do("sys.modules['torch'] = SimpleNamespace(cuda=SimpleNamespace(Stream=cuda_stream))")
    with api.Monitor("gate") as monitor:
        for number, stream in enumerate(STREAMS, 2**63):
            digest = b"\0" + os.urandom(31)
            node.do("hold(stream); launch(plain, stream=stream)")
            node.do(f"warpguard.mark({stream}, {number}, bytearray({digest}))")
            early = monitor.wait(number, 0.02)
            assert (bool(early), early.reason, bool(early.reason)) == (False, api.Reason.TIMEOUT, False)
            node.do("release(stream)")
            verdict = monitor.wait(number, PATIENCE)
            assert (bool(verdict), verdict.reason) == (True, api.Reason.CLEAN)
            assert (verdict.number, verdict.digest, verdict.session) == (number, digest, monitor.session)


def test_series_synchronisations_a_violation_and_the_end(api, node):
    with api.Monitor("gate") as monitor, api.Monitor("gate") as idle:
        series = int(node.do("result = series = warpguard.new_series()"))
        node.do("launch(plain); warpguard.mark(None, 1, series=series); call('cuCtxSynchronize')")
        verdict = monitor.wait(1, None, series=series)
        assert (bool(verdict), verdict.series, verdict.digest) == (True, series, None)
        assert monitor.wait_synchronization(1, math.inf)
        assert not monitor.wait(1, 0.02)
        node.do("launch(plain, blocks=7); warpguard.mark(None, 2, series=series)")
        denial = monitor.wait(2, PATIENCE, series=series)
        assert (bool(denial), denial.reason) == (False, api.Reason.REVOKED)
        assert "class E" in denial.detail
        node.process.kill()
        assert not idle.wait(1, PATIENCE, series=series)


def test_a_killed_agent_is_a_denial(api, node):
    with api.Monitor("gate") as monitor:
        node.process.kill()
        assert monitor.wait(1, PATIENCE).reason is api.Reason.GONE
    node.process.wait(PATIENCE)  # A dying process closes its listener some time after its connections.
    with pytest.raises(ConnectionRefusedError, match="gate: cannot connect"):
        api.Monitor("gate", 0)
    with pytest.raises(FileNotFoundError, match="absent"):
        api.Monitor("absent", 0.01)


def test_a_mark_that_fails_raises(node):
    node.do("call('cuStreamBeginCapture_v2', stream, 0)")
    caught = "exec('try: warpguard.mark(stream, 1)\\nexcept OSError as error: result = error')"
    assert node.do(caught).startswith("[Errno 16] the stream is capturing")


def test_threads_share_a_monitor_and_each_gets_its_own_answer(api, node):
    node.do("[warpguard.mark(None, n, bytes([n]) * 32) for n in range(200)]")
    with api.Monitor("gate") as monitor, ThreadPoolExecutor(8) as pool:
        verdicts = list(pool.map(lambda n: monitor.wait(n, PATIENCE), range(200)))
    assert [(bool(each), each.digest[0]) for each in verdicts] == [(True, n) for n in range(200)]


def test_a_thread_that_waits_delays_no_other_and_ends_at_close(api, node):
    descriptors = set(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor() as pool, api.Monitor("gate") as monitor:
        waiting = pool.submit(monitor.wait, 1, None)
        while "another thread" not in (verdict := monitor.wait(2, 0.01)).detail:
            assert not verdict
        assert (bool(verdict), verdict.reason) == (False, api.Reason.TIMEOUT)
    for call in (waiting.result, lambda: monitor.wait(1, 1)):
        with pytest.raises(ValueError, match="closed"):
            call()
    assert set(os.listdir("/proc/self/fd")) <= descriptors


def test_a_forked_child_cannot_take_its_parents_answers(node):
    node.do("monitor = warpguard.Monitor('gate'); warpguard.mark(None, 1)")
    child = "try: monitor.wait(1, 1)\\nexcept RuntimeError: monitor.close(); os._exit(7)\\nos._exit(0)"
    status = node.do(f"result = os.waitpid(os.fork() or exec('{child}'), 0)[1] >> 8")
    assert (status, node.do(f"result = bool(monitor.wait(1, {PATIENCE}))")) == ("7", "True")


def interrupt_within(function):
    """Sends SIGINT once the main thread is in the function of that name."""
    eventually(lambda: sys._current_frames()[threading.main_thread().ident].f_code.co_name == function)
    os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_ends_a_wait_and_an_opening(api, node):
    with api.Monitor("gate") as monitor:
        for function, call in [
            ("_read", lambda: monitor.wait(1, None)),
            ("_connect", lambda: api.Monitor("absent", None)),
        ]:
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Thread(target=interrupt_within, args=(function,)).start()
            with pytest.raises(KeyboardInterrupt):
                call()
            signal.signal(signal.SIGINT, previous)
        node.do("warpguard.mark(None, 1)")
        assert monitor.wait(1, PATIENCE)


def test_a_bad_question_is_named(api, node):
    with api.Monitor("gate") as monitor:
        for kind, words, call in [
            (ValueError, "from 0 to", lambda: monitor.wait(2**64 + 1, 1)),
            (ValueError, "not a number", lambda: monitor.wait(1, math.nan)),
            (ValueError, "series", lambda: monitor.wait(1, 1, series=0)),
            (ValueError, "count from 1", lambda: monitor.wait_synchronization(0, 1)),
            (ValueError, "null byte", lambda: api.Monitor("gate\0")),
            (ValueError, "107", lambda: api.Monitor("x" * 108)),
            (TypeError, "open another", lambda: copy.copy(monitor)),
        ]:
            with pytest.raises(kind, match=words):
                call()


def test_outside_attest_a_mark_does_nothing(api):
    for stream in (None, 0, 2**64 - 1, ctypes.c_void_p(), SimpleNamespace(cuda_stream=0xDEAD)):
        assert api.mark(stream, 1, memoryview(bytes(32)).cast("I"), series=api.new_series()) is None


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        (("stream", 1), TypeError, "not str"),
        ((SimpleNamespace(ptr=4096), 1), TypeError, "not SimpleNamespace"),
        ((SimpleNamespace(__cuda_stream__=lambda: (1, 0)), 1), ValueError, "version 1"),
        ((-1, 1), ValueError, "handle"),
        ((None, -1), ValueError, "number"),
        ((None, 1.0), TypeError, "number"),
        ((None, 1, b"short"), ValueError, "32 bytes"),
        ((None, 1, "a" * 32), TypeError, "bytes-like"),
        ((None, 1, 32), TypeError, "bytes-like"),
    ],
)
def test_a_bad_mark_is_named_outside_attest_too(api, arguments, kind, words):
    with pytest.raises(kind, match=words):
        api.mark(*arguments)


def test_a_default_stream_of_pytorch_is_marked_on_its_own_device(api, monkeypatch):
    class Device(list):
        __enter__ = lambda self: entered.extend(self)  # noqa: E731
        __exit__ = lambda *_: None  # noqa: E731

    entered, cuda = [], SimpleNamespace(device=lambda index: Device([index]))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    api.mark(SimpleNamespace(cuda_stream=0, device_index=3), 1)
    api.mark(SimpleNamespace(cuda_stream=4096, device_index=4), 2)
    assert entered == [3]


def test_marking_imports_little(packages):
    source = "import sys, warpguard; warpguard.mark(None, 1); print(*sys.modules)"
    environment = {"PYTHONPATH": packages}
    modules = subprocess.check_output([sys.executable, "-S", "-c", source], env=environment, text=True)
    assert "warpguard._mark" in modules.split()
    assert not {"typing", "dataclasses", "json", "enum", "threading", "torch", "cupy"} & set(modules.split())


ROBOT = """
    import struct, warpguard
    for step, reading in enumerate(sys.stdin, 1):
        fault = sys.argv[1] if step == 2 else ""
        launch(plain, blocks=7 if fault == "shape" else 1)
        warpguard.mark(None, step, struct.pack("=8I", *[int(reading)] * 8))
        print(*[int(reading) + (fault == "forged")] * 8, flush=True)
"""


@pytest.mark.parametrize(
    ("fault", "status", "second"),
    [
        ("none", 0, "actuate 2 2 2 2 2 2 2 2"),
        ("shape", 1, "withhold: a violation of class E"),
        ("forged", 1, "withhold: the action is not the one that was attested"),
    ],
)
def test_the_examples_monitor(watch, site, packages, fault, status, second):
    site.environment["PYTHONPATH"] += f":{packages}"
    robot = watch(command=[*site.script(ROBOT), fault]).process
    sensor = robot.stdin.fileno()
    monitor = [sys.executable, ROOT / "examples" / "robot" / "monitor.py"]
    done = subprocess.run(
        [*monitor, "gate", f"/dev/fd/{sensor}", "2", str(PATIENCE * 1000)],
        stdin=robot.stdout,
        pass_fds=[sensor],
        env=site.environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (status, "")
    assert done.stdout.splitlines() == ["step 1: actuate 1 1 1 1 1 1 1 1", f"step 2: {second}"]
