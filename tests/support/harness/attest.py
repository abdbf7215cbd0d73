"""Runs `learn`, `attest` and `verify` on one model, with the fake driver."""

import json
import subprocess
import textwrap

from support.fake_driver.fake_clock import Clock

DISPATCH = "from fake_warps import *\ncontext(); launch(function(module(), 'dispatch'))"
DIVERTED = "from fake_warps import *\ncontext(); launch(function(module(), 'dispatch'), divert)"
DIVERTED_TRACE = (
    "from fake_warps import *\ncontext(); Gpu().launch(function(module(), 'dispatch'), 'dispatch')"
)
CHANGED_OPERAND = """
changed = image("sm_90.cubin")
changed[kernels_of("sm_90.cubin")["plain"][1][EXIT_OPCODE] * 16 - 13] = 99
launch(function(make("cuModuleLoadData", changed)))
"""
SHARED_KEYS = ("verdict", "workload_exit", "launches", "gpu_records", "violations", "gaps", "kernels")
SHARED_KEYS += ("launch_sites", "graphs", "level", "mode", "violation_count", "crashes", "loaded_code")
NO_GPU_CODE = (
    "warpguard: no GPU code was seen; "
    "work that the command leaves to a daemon or a container is not covered\n"
)
# A turn of a loop that waits for the next part of the evidence. It needs a Clock.
HURRY = "import fake_clock; fake_clock.hurry(); time.sleep(0.01)"
PLAIN = "context(); plain = function(module())\n"


class Lab:
    def __init__(self, run, launcher, host=("--host", "off")):
        self.run, self.launcher, self.host = run, launcher, host
        self.folder = run.folder
        self.model, self.evidence = run.folder / "model", run.folder / "evidence"
        run.environment["XDG_STATE_HOME"] = run.folder / "state"

    def steps(self, *steps, cubin="sm_90.cubin"):
        """A C program, whose launches have sites: see launcher.c."""
        return [self.launcher, self.run.environment["IMAGES"] / cubin, *steps]

    @staticmethod
    def script(source=""):
        """Python, with the kernel `plain` loaded."""
        return "from fake_warps import *\n" + PLAIN + textwrap.dedent(source)

    def learn(self, command, *options, **variables):
        return self.run(command, "-o", self.model, *self.host, *options, verb="learn", **variables)

    def own_clock(self):
        """Gives the clock by which every later run goes."""
        clock = Clock(self.folder / "clock")
        self.run.environment.update(clock.variables(self.run.environment))
        return clock

    def start(self, command, *options, **variables):
        return self.run.start(
            command, "--model", self.model, *self.host, *options, verb="attest", **variables
        )

    def attest(self, command, *options, **variables):
        return self.run.finish(self.start(command, *options, **variables))

    def tool(self, *arguments):
        """Any command line, in the test's folder."""
        return subprocess.run(
            [self.run.warpguard, *arguments],
            env=self.run.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def verify(self, *options):
        done = self.tool(
            "verify", "--model", self.model, "--report", "verified.json", *options, self.evidence
        )
        return done.returncode, json.loads((self.folder / "verified.json").read_text())

    def attest_and_verify(self, command, *options, **variables):
        """The verifier of the saved evidence must find what the embedded one found."""
        outcome = self.attest(command, "--save", self.evidence, *options, **variables)
        status, report = self.verify()
        assert [report[key] for key in SHARED_KEYS] == [outcome.report[key] for key in SHARED_KEYS]
        assert status == {"pass": 0, "violation": 1, "incomplete": 3}[report["verdict"]]
        return outcome

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def policy(self):
        return (self.model / "policy.json").read_text()


def classes(report):
    return [violation["class"] for violation in report["violations"]]
