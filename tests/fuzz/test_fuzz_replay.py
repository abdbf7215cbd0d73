"""Each fuzz target takes what the fuzzers once found, and a few sound inputs. This counts most under
sanitizers."""

import subprocess

import fuzz_seeds
import pytest
from campaign import HERE, TARGETS

OVERFLOW = fuzz_seeds.RECORDINGS / "models" / "overflow-whole"


def sound_inputs(target, folder, build_dir):
    """Those that need no compiler."""
    if target == "agent":
        fuzz_seeds.agent(folder, build_dir)
    if target == "evidence":
        fuzz_seeds.evidence(folder, build_dir, "overflow-*")
    return {
        "agent": [*folder.iterdir()],
        "evidence": [*folder.iterdir()],
        "policy": [OVERFLOW / "policy.json", *OVERFLOW.glob("graphs/*")],
        "unwind": [build_dir / "tests" / "fake_driver" / "libhost_library.so"],
    }.get(target, [*fuzz_seeds.HARDENED.iterdir()])


@pytest.mark.parametrize("target", TARGETS)
def test_replay(build_dir, tmp_path, target):
    files = [*sound_inputs(target, tmp_path, build_dir), *HERE.glob(f"findings/{target}/*")]
    command = [build_dir / "tests" / f"fuzz_{target}", *files]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    assert int(done.stdout) == len(files) > 0
