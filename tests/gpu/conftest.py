"""Fixtures for the tests that need a GPU. They run in parallel: pytest -n 20 --maxschedchunk 1 tests/gpu"""

import fcntl
import hashlib
import json
import os
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pytest

from support.harness.gpu import Outcome, expect, nvcc_arguments, run_command, run_protected, visible_sm
from support.harness.gpu_attestation import Attestation

SM_WITHOUT_GPU = 90
LONG_FILES = ("_frameworks", "_other_inputs", "_wheel")


def pytest_collection_modifyitems(items):
    """Starts the long tests first, one to a worker: xdist hands out its first tests in pairs."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    long = [item for item in items if item.path.stem.endswith(LONG_FILES) or "pytorch" in item.name]
    items[:] = [item for item in items if item not in long]
    for index, item in enumerate(long):
        items.insert(2 * index, item)


@contextmanager
def locked(path):
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture(scope="session")
def gpu():
    """The GPU's SM. Skips the test where there is none."""
    return visible_sm() or pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session")
def binaries(request, compile_cuda, cache_dir):
    """Compiles, on all cores, each (program, build) that a selected test has as its parameters."""
    parameters = [item.callspec.params for item in request.session.items if hasattr(item, "callspec")]
    wanted = sorted({(p["program"], p["build"]) for p in parameters if {"program", "build"} <= p.keys()})
    sm = visible_sm() or SM_WITHOUT_GPU

    def start(pool, program, build):
        return pool.submit(compile_cuda, f"{program}-{build}", *nvcc_arguments(program, build, sm))

    with locked(cache_dir / "gpu.lock"), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return {pair: start(pool, *pair) for pair in wanted}


@pytest.fixture
def binary(gpu, binaries, program, build):
    return binaries[program, build].result()


@pytest.fixture
def protected(gpu, warpguard, tmp_path):
    """protected(command, profile) runs a command under `warpguard run` and reads its report."""
    return partial(run_protected, warpguard, tmp_path)


@pytest.fixture
def command(gpu, binary, steps):
    if "cluster" in steps and gpu < 90:
        warnings.warn("the cluster launch was skipped: it needs sm_90", stacklevel=1)
        return [binary, *(step for step in steps if step != "cluster")]
    return [binary, *steps]


@pytest.fixture
def one_connection(monkeypatch):
    """For programs that use one stream: a context with fewer channels is quicker to make."""
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1")


@pytest.fixture
def diverted_lanes(monkeypatch):
    """Gives the lanes that took the diverted path in the last case, even if the process was killed."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm", prefix="warpguard-paths-") as file:
        file.truncate(4096)
        monkeypatch.setenv("FIXTURE_PATHS", file.name)
        yield lambda: sum(taken << lane for lane, taken in enumerate(Path(file.name).read_bytes()[32:64]))


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """once(key, run) calls run(folder) once for all the workers. Gives the folder and the Outcome."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent

    def run_once(key, run):
        folder = shared / f"once-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
        saved = folder / "outcome.json"
        folder.mkdir(exist_ok=True)
        with locked(folder / "lock"):
            if not saved.exists():
                saved.write_text(json.dumps(asdict(run(folder))))
        return folder, Outcome(**json.loads(saved.read_text()))

    return run_once


@pytest.fixture(scope="session")
def native_output(gpu, once):
    """native_output(command) runs a command natively, once."""

    def output_of(command, environment=None):
        _, outcome = once(("native", command), lambda _: run_command(command, environment))
        expect(outcome.status == 0 and outcome.stdout, "it fails natively", outcome)
        return outcome.stdout

    return output_of


@pytest.fixture
def attestation(gpu, warpguard, once, tmp_path):
    return Attestation(warpguard, once, tmp_path)
