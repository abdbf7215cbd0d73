"""What the benchmarks' command lines share."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import BenchError, describe_gpu

BUILD = Path(__file__).resolve().parent.parent / "build"
FAILURES = (BenchError, OSError, subprocess.CalledProcessError)
Figures = dict[str, Any]  # with the key `met`


def parser_for(description: str | None, saves_json: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--warpguard", type=lambda path: Path(path).resolve(), default=BUILD / "bin/warpguard"
    )
    if saves_json:
        parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
    return parser


def save(options: argparse.Namespace, gpu: str | None, figures: list[Figures]) -> None:
    if options.json:
        options.json.write_text(json.dumps({"schema": 1, "gpu": gpu, "groups": figures}) + "\n")


def run_on_gpu(options: argparse.Namespace, run: Callable[[argparse.Namespace, Path], list[Figures]]) -> int:
    """Gives `run` a folder to work in, and makes an exit status of its figures."""
    try:
        gpu = describe_gpu()
        print(f"GPU and driver: {gpu}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            figures = run(options, Path(folder))
        save(options, gpu, figures)
    except FAILURES as error:
        print(f"{Path(sys.argv[0]).name}: {error}", file=sys.stderr)
        return 2
    return 0 if all(each["met"] for each in figures) else 1
