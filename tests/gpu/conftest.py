"""Fixtures for the tests that need a GPU. They run in parallel: pytest -n 20 --maxschedchunk 1 tests/gpu"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, partial

import pytest
from gpu_harness import Outcome, expect, nvcc_arguments, run_command, run_protected

SM_WITHOUT_GPU = 90


def pytest_collection_modifyitems(items):
    """Starts the long tests first, one to a worker: xdist hands out its first tests in pairs."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    long = [item for item in items if item.path.name == "test_frameworks.py"]
    items[:] = [item for item in items if item not in long]
    for index, item in enumerate(long):
        items.insert(2 * index, item)


@cache
def visible_sm():
    """The first GPU's SM as a number, or None."""
    if shutil.which("nvidia-smi") is None:
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    return int(done.stdout.replace(".", "")) if done.returncode == 0 else None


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


@pytest.fixture(scope="session")
def native_output(gpu, tmp_path_factory):
    """native_output(command) runs a command natively, once for all the workers of this session."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent

    def run_once(command, environment=None):
        saved = folder / f"native-{hashlib.sha256(repr(command).encode()).hexdigest()}.json"
        with locked(saved.with_suffix(".lock")):
            if not saved.exists():
                saved.write_text(json.dumps(asdict(run_command(command, environment))))
        outcome = Outcome(**json.loads(saved.read_text()))
        expect(outcome.status == 0 and outcome.stdout, "it fails natively", outcome)
        return outcome.stdout

    return run_once
