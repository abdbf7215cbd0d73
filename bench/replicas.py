#!/usr/bin/env python3
"""Has simulated provers share two replicas of `serve` and one PostgreSQL, kills one replica, and checks that
no verdict is lost. Prints the cost of a session. It needs no GPU, but a build with the tests."""

import argparse
import contextlib
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from command import FAILURES, parser_for
from measure import BenchError

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from support.harness.postgres import Cluster
from support.harness.serve import METRICS, Server, Site, policy_of
from support.paths import FAKE_DRIVER, KERNELS

LARGE_FLEET = 100_000
VERDICTS = {"clean": "pass", "faulty": "violation"}
# Each of the two rounds of launches falls into an epoch of its own, since it follows a new token.
WORKLOAD = """
import pathlib, time
def token(path=pathlib.Path(sys.argv[1])):
    return path.read_text() if path.exists() else ""
def await_token():
    time.sleep(0.2)
    old = token()
    while token() == old:
        time.sleep(0.01)
await_token()
for _ in range(2):
    for number in range(int(sys.argv[2])):
        launch(plain, blocks=1 if number else int(sys.argv[3]))
    call('cuCtxSynchronize')
    await_token()
"""


@contextlib.contextmanager
def site_in(folder: Path, warpguard: Path) -> Iterator[Site]:
    cubin = ["nvcc", "-cubin", "-arch=sm_90", "-o", str(folder / "sm_90.cubin"), str(KERNELS)]
    subprocess.run(cubin, check=True)
    driver = warpguard.parent.parent / "tests" / "fake_driver"
    ours = {"LD_LIBRARY_PATH": str(driver), "PYTHONPATH": str(FAKE_DRIVER), "IMAGES": str(folder)}
    with contextlib.closing(Site(warpguard, folder, os.environ | ours)) as site:
        for name in ("verifier", "prover"):
            site.must("keygen", "-o", name)
        site.learn(site.script("launch(plain)"))
        yield site


def record(site: Site, launches: int) -> None:
    """Saves the evidence of a clean and of a faulty run against the fake driver."""
    server, provers = site.serve(), []
    for name, blocks in (("clean", 1), ("faulty", 7)):
        command = [*site.script(WORKLOAD), f"prover{len(site.processes)}.jwt", str(launches), str(blocks)]
        provers.append(site.start(server, command, "--token-interval", "1", "--save", f"{name}.wge"))
    for prover, status in zip(provers, (0, 86), strict=True):
        if (outcome := prover.finish()).status != status:
            raise BenchError(f"a recorded run ended with {outcome.status}\n{outcome.stderr}")


def cpu_seconds(pid: int) -> float:
    """Counts the process, and the children that it has waited for. One that has just ended counts 0."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def total(pattern: str, texts: list[str]) -> int:
    return sum(int(number) for text in texts for number in re.findall(pattern, text, re.M))


def sample(replicas: list[Server], cluster: Cluster) -> dict[str, float]:
    pids = [replica.process.pid for replica in replicas]
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    database = cluster.process.pid
    children = Path(f"/proc/{database}/task/{database}/children").read_text().split()
    return {
        "time": time.monotonic(),
        "replicas' CPU": sum(map(cpu_seconds, pids)),
        "database's CPU": sum(cpu_seconds(int(pid)) for pid in [database, *children]),
        "KiB": total(r"^VmRSS:\s*(\d+)", statuses),
        "threads": total(r"^Threads:\s*(\d+)", statuses),
        "writes": total(r"^warpguard_epochs_total (\d+)", [each.get("/metrics")[1] for each in replicas]),
        "log": int(cluster.sql("SELECT pg_current_wal_lsn() - '0/0'")),
    }


def print_cost(count: int, idle: dict[str, float], first: dict[str, float], last: dict[str, float]) -> None:
    def rate(key: str) -> float:
        return (last[key] - first[key]) / (last["time"] - first["time"]) / count

    def held(key: str) -> float:
        return (last[key] - idle[key]) / count

    print(f"\n{'':34}{'a session':>12}{f'{LARGE_FLEET:,}, in proportion':>26}")
    for name, each in [
        ("cores of the replicas", rate("replicas' CPU")),
        ("MiB of the replicas", held("KiB") / 1024),
        ("threads of the replicas", held("threads")),
        ("cores of the database", rate("database's CPU")),
        ("writes to the database a second", rate("writes")),
        ("KiB of its log a second", rate("log") / 1024),
    ]:
        print(f"{name:34}{each:12.3g}{each * LARGE_FLEET:26,.0f}")


def count_kept(told: list[list[str]], cluster: Cluster, url: str) -> int:
    """A verdict is kept if it is right, and the store has it with the token that its prover got."""
    rows = cluster.sql("SELECT id, verdict, token FROM sessions WHERE ended IS NOT NULL", url).splitlines()
    return len(set(rows) & {f"{session}|{VERDICTS[kind]}|{token}" for session, kind, _, token in told})


def measure(options: argparse.Namespace, site: Site, cluster: Cluster) -> bool:
    count, url = options.provers, cluster.new_store()
    settings = [*METRICS, "--max-sessions", str(count), "--timeout", "5000"]
    replicas = [site.serve(*settings, store=url) for _ in range(2)]
    idle = sample(replicas, cluster)
    command = [options.warpguard.parent.parent / "tests" / "provers", str(count), str(options.interval)]
    command += [policy_of(site), *(replica.address for replica in replicas)]
    provers = subprocess.Popen(
        command, cwd=site.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    site.processes.append(provers)
    time.sleep(options.interval)
    first = sample(replicas, cluster)
    time.sleep(max(0, idle["time"] + 2 * options.interval - time.monotonic()))
    last = sample(replicas, cluster)
    replicas[0].process.kill()
    replicas[0].process.wait()
    told = [line.split(" ") for line in provers.communicate()[0].splitlines()]
    losses = sorted(int(loss) for _, _, loss, _ in told if loss != "0")
    kept = count_kept(told, cluster, url)
    print(f"{count} provers, each with {options.launches} launches in an epoch of {options.interval} s")
    print(f"{len(losses)} sessions were resumed, each within {max(losses, default=0)} ms")
    print(f"{kept} of {count} verdicts are right, and stored as they were told")
    print_cost(count, idle, first, last)
    return kept == count and bool(losses)


def main() -> int:
    parser = parser_for(__doc__, saves_json=False)
    parser.add_argument("--provers", type=int, default=1000)
    parser.add_argument("--interval", type=int, default=10, metavar="SECONDS", help="the length of an epoch")
    parser.add_argument("--launches", type=int, default=1000, help="of each prover in each epoch")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        with contextlib.ExitStack() as stack:
            cluster = stack.enter_context(contextlib.closing(Cluster()))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            site = stack.enter_context(site_in(folder, options.warpguard))
            record(site, options.launches)
            return 0 if measure(options, site, cluster) else 1
    except FAILURES as error:
        print(f"replicas.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
