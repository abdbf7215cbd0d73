"""A thread whose whole path its ring has had is only counted, and a ring's last thread sends the count."""

import struct
from functools import cache

import pytest

from support.harness.sass import CHOICES, Program, finish, output
from support.harness.trace import ENTER, EXIT, OWN_RING, RINGS, Run, Traced, kinds_of
from support.interpreter.warp import GRID_ID

GRID = GRID_ID & 0x7FFF_FFFF
OTHER_GRID_ID = GRID_ID + 2048  # has the same tally
SPOILED = 1 << 31
WARPS = 6  # in a block
GRID_SIZE_AT = 0xC


@pytest.fixture(scope="module")
def on_sm_90(tools):
    return cache(lambda build: Program(tools, tools.compile_programs(90, build), 90, build))


@pytest.fixture(scope="module", params=["whole", "linked"])
def traced(request, tools, on_sm_90):
    return Traced(tools, on_sm_90(request.param), "block")


class Device:
    """Runs warps of one ring on one memory."""

    def __init__(self, traced):
        self.traced, self.runs = traced, []

    def start(self, kernel="leaves", blocks=OWN_RING + 1, grid_id=GRID_ID, choices=CHOICES):
        run = Run(self.traced.program.launch_image(self.traced.image, kernel, choices, grid_id=grid_id), 0)
        run.warp.block = (OWN_RING, 0, 0)
        run.warp.constants[GRID_SIZE_AT : GRID_SIZE_AT + 12] = struct.pack("<3I", blocks, 1, 1)
        if self.runs:
            run.share_device(self.runs[0])
        self.runs.append(run)
        return run

    def play(self, warps, **launch):
        """Gives the records that these warps add."""
        before = len(self.records)
        for _ in range(warps):
            self.start(**launch).finish()
        return self.records[before:]

    @property
    def records(self):
        return self.runs[0].records[OWN_RING] if self.runs else []

    @property
    def tally(self):
        at = self.runs[0].tally_address()
        return self.runs[0].words.get(at, 0), self.runs[0].words.get(at + 4, 0)

    def threads(self):
        """By kernel and grid, as the verifier has them."""
        totals = {}
        for kind, kernel, grid, _, threads, _ in self.traced.replay(self.records):
            assert kind == "tally"
            totals[kernel, grid] = totals.get((kernel, grid), 0) + threads
        return totals


@pytest.fixture
def device(traced):
    return Device(traced)


def test_a_path_is_sent_once_and_the_last_warp_sends_the_count(device):
    assert kinds_of(device.play(1)) == [ENTER, EXIT]
    assert device.play(WARPS - 2) == []
    assert device.threads() == {}
    assert len(device.play(1)) == 1
    assert (device.threads(), device.tally) == ({("leaves", GRID): 32 * WARPS}, (0, 0))
    assert output(device.runs[-1].warp) == output(device.traced.program.native("leaves"))
    # A later launch sends its count alone.
    assert len(device.play(WARPS, grid_id=GRID_ID + 1)) == 1


@pytest.mark.parametrize(("blocks", "share"), [(OWN_RING + RINGS, 1), (OWN_RING + RINGS + 1, 2)])
def test_a_ring_s_share_follows_the_grid(device, blocks, share):
    device.play(share * WARPS - 1, blocks=blocks)
    assert device.threads() == {}
    device.play(1, blocks=blocks)
    assert device.threads() == {("leaves", GRID): 32 * WARPS * share}


def test_only_the_lanes_with_a_new_path_send_it(device):
    traced, choices = device.traced, [3 if lane == 9 else 0 for lane in range(32)]
    device.play(1, kernel="jump", choices=[0] * 32)
    before = traced.paths(device.records)
    assert [record[2] for record in device.play(1, kernel="jump", choices=choices)] == [1 << 9] * 2
    wanted = traced.true_paths(finish(traced.program.launch("jump", choices=choices)))
    assert traced.paths(device.records)[9] == before[9] + wanted[9]


def test_a_long_path_is_never_taken_for_a_known_one(device):
    first, second = (device.play(1, kernel="recursion", choices=[9] * 32) for _ in range(2))
    assert len(first) > 2
    assert kinds_of(first) == kinds_of(second)


def test_grids_that_meet_at_one_tally_are_each_counted_in_full(device):
    device.play(2)
    device.play(2, grid_id=OTHER_GRID_ID)
    device.play(WARPS - 2)
    assert device.tally == (0, SPOILED)
    device.play(WARPS - 2, grid_id=OTHER_GRID_ID)
    assert device.threads() == {("leaves", GRID): 32 * WARPS, ("leaves", GRID + 2048): 32 * WARPS}


def test_grids_of_one_id_and_two_sizes_are_each_counted_in_full(device):
    device.play(WARPS - 1, blocks=OWN_RING + RINGS + 1)
    device.play(WARPS)
    device.play(WARPS + 1, blocks=OWN_RING + RINGS + 1)
    assert device.threads() == {("leaves", GRID): 32 * WARPS * 3}


@pytest.mark.parametrize("atomics", [1, 2, 3, 4])
def test_twin_grids_are_counted_in_full_wherever_a_warp_is_overtaken(device, atomics):
    """The first grid's last warp pauses after so many of its atomics, while a warp of the second ends."""
    device.play(WARPS - 1)
    last, seen = device.start(), []

    def has_paused(warp):
        if warp.steps and "ATOMG" in warp.image.code[warp.pc].text:
            seen.append(warp.pc)
        return len(seen) == atomics

    assert last.run(until=has_paused)
    device.play(1)
    last.finish()
    device.play(WARPS - 1)
    assert device.threads() == {("leaves", GRID): 32 * WARPS * 2}
