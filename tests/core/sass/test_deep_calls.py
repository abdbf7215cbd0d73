"""A traced thread keeps more pending calls than one word holds, and sends the returns that it forgot."""

from functools import cache

import pytest

from support.harness.faults import overwrite_return
from support.harness.sass import ALL_LANES, FIXTURES, Program, finish, output
from support.harness.trace import CALLEE, OWN_RING, POINT, Run, Traced, kinds_of

# A kernel's calls have 3 bits, and a thread keeps nine words of those.
KEPT, MORE_STACK = 90, 8192
CASES = [
    (90, "whole", "function", "roomy"),
    (90, "whole", "block", "cramped"),
    (90, "linked", "function", "cramped"),
    (75, "linked", "block", "roomy"),
    (120, "whole", "function", "cramped"),
]


class Deep:
    def __init__(self, tools, program, level, kernel):
        self.program, self.kernel, self.traced = program, kernel, Traced(tools, program, level)

    def launch(self, image, depths):
        warp = self.program.launch_image(image, self.kernel, depths)
        warp.memory.stack_bottom -= MORE_STACK
        return warp

    def records_of_clean_run(self, depths):
        native, run = (
            finish(self.launch(self.program.image, depths)),
            Run(self.launch(self.traced.image, depths), 0),
        )
        records = run.finish()
        assert output(run.warp) == output(native)
        assert self.traced.paths(records) == self.traced.true_paths(native)
        return kinds_of(records)


@pytest.fixture(scope="module")
def program_for(tools):
    def make(sm, build):
        return Program(tools, tools.compile(FIXTURES / "deep.cu", sm, build, "-maxrregcount=32"), sm, build)

    return cache(make)


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case)))
def deep(request, tools, program_for):
    sm, build, level, kernel = request.param
    return Deep(tools, program_for(sm, build), level, kernel)


def test_no_return_is_sent_while_its_call_is_kept(deep):
    assert POINT not in deep.records_of_clean_run([(5, 23, 40, KEPT - 4)[lane % 4] for lane in ALL_LANES])


def test_returns_from_deeper_than_that_are_sent_and_pass(deep):
    kinds = deep.records_of_clean_run([(12, KEPT + 35)[lane % 2] for lane in ALL_LANES])
    assert (POINT in kinds, CALLEE in kinds) == (True, deep.program.build == "linked")


@pytest.mark.parametrize("depth", [3, 30, KEPT + 35])
def test_the_outermost_return_to_another_call_is_sent_before_its_transfer(deep, depth):
    program, depths = deep.program, [depth] * len(ALL_LANES)
    own = program.cubin.kernels[deep.kernel]
    returns = [each.targets[9] for each in finish(deep.launch(program.image, depths)).transfers]
    first, second = (at for at in returns if program.cubin.function_at(*program.image.locate(at)) == own)
    run = Run(deep.launch(deep.traced.image, depths), 0)
    overwrite_return(program, run.run_to_probe(), [9], first, second)
    assert run.run(until=lambda warp: warp.transfers and warp.transfers[-1].targets.get(9) == second)
    (found,) = (row for row in deep.traced.replay(run.records[OWN_RING]) if row != ["open"])
    assert (found[:3], found[5:]) == (
        ["diversion", "return", 1 << 9],
        [program.place(first), program.place(second)],
    )


def test_the_stack_grows_by_all_that_a_thread_keeps(deep):
    slots, spills = 4 * (6 + 8), 48
    assert (
        deep.traced.cubin.stack_size(deep.kernel)
        >= deep.program.cubin.stack_size(deep.kernel) + slots + spills
    )
