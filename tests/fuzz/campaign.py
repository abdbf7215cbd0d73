"""Runs fuzz targets one after another, and prints a table. `make fuzz` calls it."""

import argparse
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import fuzz_seeds

HERE = Path(__file__).resolve().parent
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.c"))
# One allocation may be as large as the largest image that is accepted.
LIMITS = ["-timeout=60", "-rss_limit_mb=4096", "-malloc_limit_mb=2049", "-max_len=65536"]
TUNING = ["-entropic_scale_per_exec_time=1"]


def seeds_of(target, build):
    """They are made once for each build folder."""
    folder = build / "fuzz" / target / "seeds"
    if not folder.exists():
        unfinished = folder.with_name("unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        getattr(fuzz_seeds, target)(unfinished, build)
        unfinished.rename(folder)
    return folder


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(target, build, seconds):
    seeds = seeds_of(target, build)
    corpus, log = seeds.with_name("corpus"), seeds.with_name("log")
    corpus.mkdir(exist_ok=True)
    command = [build / "tests" / f"fuzz_{target}", f"-max_total_time={seconds}", *LIMITS, *TUNING]
    command += [f"-artifact_prefix={seeds.parent}/", corpus, seeds, *HERE.glob(f"findings/{target}")]
    before = cpu_seconds()
    with log.open("w") as out:
        status = subprocess.run(command, stdout=out, stderr=out).returncode
    text = log.read_text(errors="replace")
    if status:
        print(f"{text[-6000:]}\nfuzz: {target} failed; its whole log is {log}", file=sys.stderr)
        return False
    runs, taken = re.search(r"Done (\d+) runs in (\d+) second", text).groups()
    first, last = re.findall(r"(?:INITED|DONE) +cov: (\d+)", text)
    print(
        f"| {target} | {taken} | {cpu_seconds() - before:.0f} | {int(runs):,} | {first} | {last} |",
        flush=True,
    )
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that was built with WARPGUARD_FUZZ")
    parser.add_argument("seconds", type=int, help="for each target")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("a target must run for a second or more")
    for target in set(options.targets) - set(TARGETS):
        parser.error(f"'{target}' is not one of {', '.join(TARGETS)}")
    print("| Target | Seconds | CPU seconds | Executions | Edges at the start | At the end |")
    print("|---|---|---|---|---|---|", flush=True)
    passed = [fuzz(target, options.build.resolve(), options.seconds) for target in options.targets or TARGETS]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
