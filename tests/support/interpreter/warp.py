"""One warp. Lanes at one call depth and address run together: a stub first, then the deepest, then the
lowest address. That reconverges structured code, and gives a rewritten kernel the groups of the original.
"""

import copy
from collections import namedtuple
from functools import cache

from . import Fault
from .cubin import REGCOUNT, WORD, field
from .memory import LOCAL_WINDOW, STACK_TOP, Memory, garbage
from .operands import LANES, MASK
from .operations import operation_of
from .timing import Timing

# The last warp of a block, with every coordinate different.
BLOCK, BLOCK_SIZE, WARP_IN_BLOCK = (5, 6, 7), (32, 2, 3), 5
GRID_SIZE, GRID_ID = (9, 10, 11), 0x1_8765_4321
STEP_LIMIT = 200_000
RESERVED_REGISTERS = 2
# These may carry a dead register's garbage, or the stack's size.
COPIES = {"MOV", "LDL", "BMOV", "P2R", "S2R"}

Transfer = namedtuple("Transfer", "site name targets")


@cache
def first_registers():
    files = {"R": (255, MASK), "UR": (255, MASK), "P": (7, 1), "UP": (7, 1)}
    return {
        f"{kind}{n}": [garbage(ones, n, 0 if kind[0] == "U" else lane) >> 7 & ones for lane in range(LANES)]
        for kind, (count, ones) in files.items()
        for n in range(count)
    }


def launch_constants(sm, parameters, grid_id):
    size, window, top, grid = (0x360, 0x2F8, 0x37C, 0x140) if sm >= 100 else (0, 0x20, 0x28, 0x30)
    first = 0x380 if sm >= 100 else 0x210 if sm >= 90 else 0x160
    bank = bytearray(first) + parameters
    for at, values in (
        (size, BLOCK_SIZE),
        (size + (16 if sm >= 100 else 12), GRID_SIZE),
        (window, divmod(LOCAL_WINDOW, 2**32)[::-1]),
        (top, [STACK_TOP]),
        (grid, divmod(grid_id % 2**64, 2**32)[::-1]),
    ):
        bank[at : at + 4 * len(values)] = b"".join(value.to_bytes(4, "little") for value in values)
    return bank


class Warp:
    def __init__(self, image, original, kernel, parameters, grid_id=GRID_ID):
        """`original` tells the program's code from the rewriter's; it may be `image` itself."""
        self.image, self.original = image, original.code
        self.register_limit = image.cubin.resource(kernel, REGCOUNT) - RESERVED_REGISTERS
        self.constants = launch_constants(image.sm, parameters, grid_id)
        self.kernel = image.cubin.kernels[kernel]
        self.registers = dict(first_registers())
        self.memory = Memory(image.cubin.stack_size(kernel))
        for name in image.cubin.named.keys() & {".nv.global", ".nv.global.init"}:
            section = image.cubin.named[name]
            self.memory.map(image.base(section.index), section.size, image.contents[section.index])
        self.timing = Timing()
        self.pending = [()] * LANES  # each lane's return addresses
        self.in_routine = frozenset()  # the lanes that a stub has sent to a routine of the rewriter's
        self.groups = {}
        self.join(image.address_of(self.kernel), tuple(range(LANES)), 0)
        self.trapped = False
        self.steps = 0
        self.transfers = []  # through a register
        self.taken = []  # each transfer of any kind, with the lanes that took it
        self.block, self.warp_in_block, self.timer = BLOCK, WARP_IN_BLOCK, 0x1884_0000
        self.trace = []  # what the program's own instructions computed
        self.visited = set()

    def fork(self):
        twin = copy.copy(self)
        for name in (
            "registers",
            "memory",
            "timing",
            "pending",
            "groups",
            "transfers",
            "taken",
            "trace",
            "visited",
        ):
            setattr(twin, name, copy.copy(getattr(self, name)))
        for owner, names in ((twin.memory, ("words", "stores")), (twin.timing, ("written", "raised"))):
            for name in names:
                setattr(owner, name, copy.copy(getattr(owner, name)))
        return twin

    def join(self, pc, lanes, site):
        """`site` is the last place in the program's own code that the lanes were at."""
        in_program = pc in self.original
        key = (in_program, -len(self.pending[lanes[0]]), pc, pc if in_program else site)
        self.groups[key] = tuple(sorted(self.groups[key] + lanes)) if key in self.groups else lanes

    @property
    def running(self):
        return bool(self.groups) and not self.trapped

    @property
    def next(self):
        """The address and the lanes of the next step."""
        key = min(self.groups)
        return key[2], self.groups[key]

    def run(self, until=lambda warp: False):
        """Whether it stopped because `until` held."""
        while self.running:
            if until(self):
                return True
            self.step()
        return False

    def step(self):
        key = min(self.groups)
        lanes, (_, _, self.pc, self.site) = self.groups.pop(key), key
        instruction = self.image.code.get(self.pc)
        self.steps += 1
        if instruction is None or self.steps > STEP_LIMIT:
            raise Fault(f"no way on from {self.pc:#x}")
        try:
            self.execute(instruction, lanes)
        except Fault as fault:
            section, offset = self.image.locate(self.pc)
            where = f"{self.image.cubin.sections[section].name}+{offset:#x} `{instruction.text}`"
            raise type(fault)(f"{where}: {fault}") from None

    def execute(self, instruction, lanes):
        op = operation_of(instruction.text)
        if op.highest_register >= self.register_limit:
            raise Fault(f"the kernel has only {self.register_limit} registers to use")
        # An instruction that was only moved, or only scheduled anew, is still the program's.
        ours = field(instruction.word ^ self.original[self.site].word, 0, 105) != 0
        replaced = self.original.get(self.pc) if ours else None
        self.timing.issue(instruction, op, ours, operation_of(replaced.text).guards if replaced else ())
        self.visited.add(self.pc)
        guard = op.guard and op.guard(self)
        self.active = tuple(lane for lane in lanes if guard[lane]) if guard else lanes
        self.staying = lanes
        if self.active:
            op.run(self)
        if self.pc in self.original and not (op.name in COPIES or op.has("MOV")):
            values = [self.registers[name][lane] for name in sorted(op.writes) for lane in self.active]
            self.trace.append((self.pc, self.active, hash(tuple(values))))
        if self.staying:
            self.join(self.pc + WORD, self.staying, self.site)

    def transfer(self, op, targets):
        """Takes the target of each lane that goes; None for one that exits."""
        self.staying = tuple(lane for lane in self.staying if lane not in targets)
        if op.name == "CALL" and not op.target and not self.original.keys() & targets.values():
            self.in_routine = self.in_routine.union(targets)
        elif op.name == "RET" and self.in_routine & targets.keys():
            self.in_routine = self.in_routine.difference(targets)
        else:
            self.note_transfer(op, targets)
        for target in set(targets.values()) - {None}:
            if target in self.original:
                self.timing.leave()
            self.join(target, tuple(lane for lane in targets if targets[lane] == target), self.site)

    def note_transfer(self, op, targets):
        self.taken.append((self.pc, tuple(targets)))
        if op.name != "EXIT" and op.target and targets:
            self.transfers.append(Transfer(self.site, op.name, targets))
        for lane in targets if op.name in ("CALL", "RET") else ():
            pending = self.pending[lane]
            self.pending[lane] = (*pending, self.site + WORD) if op.name == "CALL" else pending[:-1]

    def trap(self):
        self.trapped = True

    def write(self, name, values):
        if name[0] == "U":
            values = [values[self.active[0]]] * LANES
        elif len(self.active) < LANES:
            values, new = list(self.registers[name]), values
            for lane in self.active:
                values[lane] = new[lane]
        self.registers[name] = values

    def read_constants(self, number, offsets, words):
        """Past its end a bank reads as zero."""
        section = self.image.locate(self.pc)[0]
        bank = self.image.bank(number, section) if number else self.constants
        values = {at: int.from_bytes(bank[at : at + 4 * words], "little") for at in set(offsets)}
        return [values[at] for at in offsets]

    def special(self, name):
        row = divmod(self.warp_in_block, BLOCK_SIZE[1])
        uniform = {"SR_TID.Y": row[1], "SR_TID.Z": row[0], "SR_LMEMHIOFF": self.memory.stack_bottom}
        uniform |= {f"SR_CTAID.{axis}": value for axis, value in zip("XYZ", self.block, strict=True)}
        # More SMs than there are counters for, and a warp slot with its neighbouring bits set.
        uniform |= {"SR_VIRTUALSMID": 0x1FF, "SR_VIRTID": 0x1FF0_2F00, "SR_GLOBALTIMERHI": self.timer}
        by_lane = {
            "SR_TID.X": int,
            "SR_LANEID": int,
            "SR_TID": lambda lane: lane | row[1] << 16 | row[0] << 26,
            "SR_EQMASK": lambda lane: 1 << lane,
            "SR_LTMASK": lambda lane: (1 << lane) - 1,
        }
        if name in by_lane:
            return list(map(by_lane[name], range(LANES)))
        if name not in uniform:
            raise Fault(f"unknown special register {name}")
        return [uniform[name]] * LANES
