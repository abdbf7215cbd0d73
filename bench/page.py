#!/usr/bin/env python3
"""Runs every benchmark behind docs/performance.md, one at a time, and says which missed a target. Use a
Python that has PyTorch, torchvision and transformers. With no GPU, it runs those that need none."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from command import BUILD

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from support.harness.python import install_package

HERE = Path(__file__).resolve().parent
NEED_A_GPU = ["evaluate.py", "startup.py", "attest.py", "checkpoints.py"]
OUTCOMES = {0: "met its targets", 1: "missed a target"}


def benchmarks(libraries: Path, packages: Path) -> dict[str, tuple[list[str | Path], dict[str, str]]]:
    """Each one's arguments and variables."""
    image = [libraries / f"lib{name}.so" for name in ("cusolver", "cublas", "curand")]
    return {
        **{name: ([], {}) for name in (*NEED_A_GPU, "host.py", "endurance.py", "replicas.py")},
        "waits.py": (["--library", libraries / "libnccl.so.2"], {}),
        "python_api.py": ([], {"PYTHONPATH": str(packages)}),
        "scan.py": ([libraries], {}),
        "images.py": ([*image, "/usr/lib/python3"], {}),
        "scaling.py": ([], {"WARPGUARD_LEVEL": "function", "WARPGUARD_GENERALIZE": "exact"}),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", type=Path, default=Path("/usr/local/cuda/lib64"), help="the toolkit's")
    options, statuses = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        packages = install_package(BUILD, Path(folder))
        for name, (arguments, variables) in benchmarks(options.libraries, packages).items():
            if name not in NEED_A_GPU or shutil.which("nvidia-smi"):
                print(f"\n## {name}\n", flush=True)
                command = [sys.executable, HERE / name, *arguments]
                statuses[name] = subprocess.run(command, env=os.environ | variables).returncode
    print()
    for name, status in statuses.items():
        print(f"{name}: {OUTCOMES.get(status, 'could not measure')}")
    return max(status if status in OUTCOMES else 2 for status in statuses.values())


if __name__ == "__main__":
    sys.exit(main())
