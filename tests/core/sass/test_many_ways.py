"""A probe finds one of many ways in a few steps, and sends at once a target that is not the right one."""

import random
import re

import pytest

from support.harness.sass import FIXTURES, Program, finish, output
from support.harness.trace import OWN_RING, POINT, Run, Traced, kinds_of
from support.interpreter import image
from support.interpreter.cubin import WORD
from support.interpreter.operands import LANES, MASK
from support.interpreter.operations import operation_of

# The fixture, its kernel, its ways, the instruction that takes one, and the most steps before that.
CALL = ("large_set.cu", "dispatch", 670, "CALL", 60)
RETURN = ("many_callers.cu", "callers", 30, "RET", 60)
# How far apart the sections are loaded. With the second, the addresses' low halves are in no order.
ORDERS = {"in order": 0x10_0080, "in no order": 0x3_9E37_7980}
CASES = [
    (CALL, 90, "whole", "function", "in order"),
    (CALL, 90, "linked", "function", "in order"),
    (CALL, 90, "linked", "block", "in no order"),
    (RETURN, 90, "whole", "block", "in order"),
    (RETURN, 90, "linked", "function", "in order"),
    (RETURN, 75, "linked", "block", "in no order"),
    (RETURN, 120, "whole", "function", "in order"),
]


class Case(Program):
    def __init__(self, tools, fixture, sm, build, level):
        source, self.kernel, self.ways, name, self.most_steps = fixture
        self.sm, self.build, self.name = sm, build, name
        self.cubin = tools.compile(FIXTURES / source, sm, build, "-std=c++17")
        (self.image,) = image.load([self.cubin], sm, tools.nvdisasm, tools.cache_dir)
        self.traced = Traced(tools, self, level)

    def run_to_transfer(self, run, register):
        """Stops at the program's own instruction, which the probe ends with."""
        wanted = re.compile(rf"{self.name}\S* R{register}\b")
        assert run.run(until=lambda warp: wanted.match(self.traced.image.code[warp.next[0]].text))

    def choice_of(self, way, depth=0):
        return depth << self.ways | 1 << way if self.name == "RET" else way

    def run_to_site(self, way):
        """Gives a run whose lanes are all about to take the way, and the register of their target."""
        choices = [self.choice_of(way)] * LANES
        native = finish(self.launch(self.kernel, choices=choices))
        site = next(transfer.site for transfer in native.transfers if transfer.name == self.name)
        run = Run(self.launch_image(self.traced.image, self.kernel, choices), 0)
        assert run.run(until=lambda warp: warp.next[0] == site)
        return run, int(operation_of(self.image.code[site].text).target[1:])


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, (case[0][3], *case[1:]))))
def case(request, tools):
    *how, order = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(image, "SPACING", ORDERS[order])
        made = Case(tools, *how)
        made.is_in_order = order == "in order"
        yield made


def test_a_warp_with_one_way_takes_few_steps(case):
    steps = []
    for way in (0, case.ways - 1, *random.Random(1).sample(range(case.ways), 6)):
        run, register = case.run_to_site(way)
        before, records = run.warp.steps, len(run.records[OWN_RING])
        case.run_to_transfer(run, register)
        if len(run.records[OWN_RING]) == records:  # else its history was full
            steps.append(run.warp.steps - before)
    assert (max(steps) <= case.most_steps) == (case.is_in_order or case.name == "RET"), steps


def test_ways_are_found_among_others_and_none_is_sent_in_full(case):
    ways = random.Random(2).sample(range(case.ways), case.ways)
    for first in range(0, min(case.ways, 4 * LANES), LANES):
        chosen = [case.choice_of(way, way % 3) for way in (ways * 2)[first : first + LANES]]
        native = finish(case.launch(case.kernel, choices=chosen))
        run = Run(case.launch_image(case.traced.image, case.kernel, chosen), 0)
        records = run.finish()
        assert (output(run.warp), POINT in kinds_of(records)) == (output(native), False)
        assert case.traced.paths(records) == case.traced.true_paths(native)


def target_of(warp, register, lane):
    return warp.registers[f"R{register + 1}"][lane] << 32 | warp.registers[f"R{register}"][lane]


@pytest.mark.parametrize("change", [WORD // 2, 1 << 32, "another call's"])
def test_one_lane_that_strays_is_reported_before_its_transfer(case, change):
    if change == "another call's" and case.name == "CALL":
        change = -WORD // 2
    for way in (0, case.ways // 2, case.ways - 1):
        run, register = case.run_to_site(way)
        warp, old = run.warp, target_of(run.warp, register, 3)
        other = target_of(case.run_to_site((way + 7) % case.ways)[0].warp, register, 3)
        new = other if isinstance(change, str) else old + change
        for name, half in ((f"R{register}", new & MASK), (f"R{register + 1}", new >> 32)):
            warp.registers[name] = [half if lane == 3 else x for lane, x in enumerate(warp.registers[name])]
        case.run_to_transfer(run, register)
        (found,) = (row for row in case.traced.replay(run.records[OWN_RING]) if row != ["open"])
        assert found[:3] == ["diversion", "return" if case.name == "RET" else "indirect_call", 1 << 3]
