"""The paths that the verifier rebuilds are those that the interpreter took in the original, lane for lane.

$WARPGUARD_RANDOM_KERNELS says how many kernels to try.
"""

import os

import pytest

from support.harness.random_kernels import source_of
from support.harness.sass import BUILDS, FIXTURES, INTERPRETED_SMS, Program, finish, output
from support.harness.trace import LEVELS, Traced
from support.interpreter import warp

SEEDS = int(os.environ.get("WARPGUARD_RANDOM_KERNELS", "6"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_lane_s_path_is_rebuilt(tools, seed, monkeypatch):
    sm, build = INTERPRETED_SMS[(4 + seed) % len(INTERPRETED_SMS)], list(BUILDS)[seed % len(BUILDS)]
    source = tools.cache_dir / f"random_kernel_{seed}.cu"
    source.write_text(source_of(seed))
    cubin = tools.compile(source, sm, build, "-w", "-maxrregcount=32", f"-I{FIXTURES}")
    program = Program(tools, cubin, sm, build)
    monkeypatch.setattr(warp, "STEP_LIMIT", 10 * warp.STEP_LIMIT)
    native = finish(program.launch("wander"))
    for level in LEVELS:
        traced = Traced(tools, program, level)
        run, wanted = traced.launch("wander"), traced.true_paths(native)
        assert traced.paths(run.finish()) == wanted, level
        assert (output(run.warp), run.counted()) == (output(native), 32), level
        assert len(set(map(tuple, wanted))) > 8, "the lanes keep together"
