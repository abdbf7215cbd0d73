import contextlib
import json
import sys
from pathlib import Path

import pytest

from commands.library.conftest import library, site, template  # noqa: F401
from support.harness.library import PATIENCE, Monitor
from support.paths import TESTS

WORKLOAD = [sys.executable, Path(__file__).with_name("checkpoint_workload.py")]


class Watched:
    """A run of `attest --monitor`, and its monitor."""

    def __init__(self, process, events, monitor, server):
        self.process, self.events, self.server, self.wait = process, events, server, monitor.wait
        self.wait_in, self.monitor = monitor.wait_in, monitor

    def send(self, line=""):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def do(self, line):
        self.send(line)
        answer = self.process.stdout.readline()
        assert answer, self.events.with_suffix(".err").read_text()
        return answer.strip()

    def end(self, status):
        """Gives the rulings on marks: by number, why each was denied, or None."""
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == status, self.events.with_suffix(".err").read_text()
        events = [json.loads(line) for line in self.events.read_text().splitlines()]
        self.rulings = [each for each in events if each["event"] == "checkpoint"]
        return {int(each["number"]): each["reason"] for each in self.rulings if each["marked"]}


@pytest.fixture
def watch(site, library, build_dir, monkeypatch):  # noqa: F811
    """watch(*options) starts checkpoint_workload.py, or `command`."""
    monkeypatch.chdir(site.folder)
    site.environment = {**site.environment, "LIBRARY": str(build_dir / "lib" / "libwarpguard.so")}
    site.environment["PYTHONPATH"] += f":{TESTS}"

    def start(*options, command=WORKLOAD, remote=False, host=("--host", "off"), clock=None):
        options = ["--monitor", "gate", *options]
        server = site.serve() if remote else None
        if server:
            prover = site.start(server, command, *options, host=host, clock=clock)
            process, events = prover.process, prover.stem.with_suffix(".events")
        else:
            events = site.folder / "local.events"
            files = ["--model", "model", "--cache-dir", "cache", "--events", events]
            process = site.spawn(
                ["attest", *options, *host, *files, "--", *command], events.with_suffix(".err"), clock=clock
            )
        return Watched(process, events, monitors.enter_context(Monitor(library, "gate")), server)

    with contextlib.ExitStack() as monitors:
        yield start
