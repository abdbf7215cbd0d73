"""What each instruction does: only those that the fixtures and the stubs use."""

import operator
import struct
from functools import cache

from . import Fault
from .operands import LANES, MASK, Operands, is_predicate

BUILDERS = {}
COMPARISONS = {name.upper(): getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
COMBINATIONS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


class Operation(Operands):
    def __init__(self, text):
        super().__init__()
        guard, _, text = text.partition(" ") if text.startswith("@") else ("@PT", "", text)
        mnemonic, _, rest = text.partition(" ")
        self.name, *modifiers = mnemonic.split(".")
        self.modifiers = set(modifiers)
        self.guard = None if guard == "@PT" else self.source(guard[1:])
        self.guards = set(self.reads)
        if self.name not in BUILDERS or not self.modifiers <= BUILDERS[self.name][1]:
            raise Fault(f"unknown instruction {text}")
        self.run = BUILDERS[self.name][0](self, *rest.replace(".reuse", "").replace(",", " ").split())
        numbers = [int(name[1:]) for name in self.reads | self.writes if name[0] == "R"]
        self.highest_register = max(numbers, default=-1)

    def has(self, *modifiers):
        return not self.modifiers.isdisjoint(modifiers)

    @property
    def words(self):
        return 4 if self.has("128") else 2 if self.has("64", "U64", "S64") else 1

    def compute(self, function, sources, *destinations):
        """With several destinations, the function gives a tuple."""

        def run(warp):
            results = list(map(function, *(get(warp) for get in sources)))
            columns = zip(*results, strict=True) if len(destinations) > 1 else [results]
            for put, values in zip(destinations, columns, strict=True):
                put(warp, values)

        return run

    def sources(self, *texts):
        return [self.source(text) for text in texts]


operation_of = cache(Operation)


def instruction(names, modifiers=""):
    def register(builder):
        BUILDERS.update(dict.fromkeys(names.split(), (builder, set(modifiers.split()))))
        return builder

    return register


def signed(value, bits=32):
    return value - (value >> bits - 1 << bits)


def split_predicates(texts):
    """The leading predicates, and the rest."""
    count = next(i for i, text in enumerate(texts) if not is_predicate(text))
    return texts[:count], texts[count:]


@cache
def truth_table(table):
    def apply(a, b, c):
        result = 0
        for flip_a, flip_b, flip_c in rows:
            result |= (a ^ flip_a) & (b ^ flip_b) & (c ^ flip_c)
        return result

    rows = [[0 if row & bit else MASK for bit in (4, 2, 1)] for row in range(8) if int(table, 0) >> row & 1]
    return apply


# Convergence is the scheduler's, and memory is in order.
@instruction("NOP YIELD BSSY BSYNC BREAK ERRBAR CGAERRBAR", "RECONVERGENT RELIABLE")
def nothing(op, *_):
    return lambda warp: None


@instruction("MEMBAR", "SC SYS VC")
def fence(op):
    return lambda warp: warp.memory.stores.append("fence") if op.has("SYS") else None


@instruction("BMOV", "32 CLEAR")
def move_barrier(op, to, source):
    if to[0] != "B":
        return move(op, to, "RZ")
    return nothing(op, source[0] == "R" and op.source(source))


@instruction("MOV UMOV LDC ULDC LDCU R2UR", "64")
def move(op, to, source):
    get, put = op.source(source, op.words), op.destination(to, op.words)
    if op.words == 1 and op.writes and source[0] not in "-~":
        return lambda warp: warp.write(to, get(warp))
    return lambda warp: put(warp, get(warp))


@instruction("CS2R", "32")
def clear_pair(op, to, source):
    if op.has("32"):
        return read_special(op, to, source)
    return op.compute(int, [op.source(source, 2)], op.destination(to, 2))


@instruction("HFMA2", "MMA")
def move_halves(op, to, a, b, high, low):
    if (a, b) != ("-RZ", "RZ"):
        raise Fault("HFMA2 is known only as a move")
    return move(op, to, hex(int.from_bytes(struct.pack("<ee", float(low), float(high)), "little")))


@instruction("S2R S2UR")
def read_special(op, to, name):
    put = op.destination(to)
    return lambda warp: put(warp, warp.special(name))


@instruction("IADD3 UIADD3 IADD VIADD", "X 64")
def add(op, to, *rest):
    carries, terms = split_predicates(rest)
    carries = () if set(carries) <= {"PT", "UPT"} else carries
    sources = [op.source(term, 1 if is_predicate(term) else op.words) for term in terms]

    def total(*values):
        result = sum(values)
        return (result, result >> 32 > 0, result >> 32 > 1)[: len(carries) + 1] if carries else result

    return op.compute(total, sources, op.destination(to, op.words), *map(op.destination, carries))


@instruction("IMAD UIMAD", "MOV SHL IADD U32 WIDE X")
def multiply_add(op, to, a, b, c, carry="RZ"):
    if (a, b, carry) == ("RZ", "RZ", "RZ") and not op.has("WIDE"):
        return move(op, to, c)
    words, factor = 2 if op.has("WIDE") else 1, int if op.has("U32") else signed
    sources = [*op.sources(a, b, carry), op.source(c, words)]
    return op.compute(lambda a, b, x, c: factor(a) * factor(b) + c + x, sources, op.destination(to, words))


@instruction("LEA ULEA", "HI X")
def shift_add(op, to, *rest):
    carries, (a, b, *rest) = split_predicates(rest)
    high, bits, carry = [*rest, "RZ"][:3] if op.has("HI") else ("RZ", rest[0], "RZ")

    def total(a, b, high, bits, carry):
        result = (((high << 32 | a & MASK) << bits >> (32 if op.has("HI") else 0)) & MASK) + b + carry
        return (result, result >> 32) if carries else result

    return op.compute(total, op.sources(a, b, high, bits, carry), *map(op.destination, (to, *carries)))


@instruction("SHF USHF", "L R W U32 S32 U64 HI")
def funnel_shift(op, to, *operands):
    left, extend, half = op.has("L"), op.has("S32"), 32 if op.has("HI") else 0
    wraps, width = op.has("W"), 32 * op.words

    def shift(low, bits, high):
        value = (signed(high) if extend else high) << 32 | low
        bits = bits % width if wraps else min(bits, width)
        return (value << bits if left else value >> bits) >> half

    return op.compute(shift, op.sources(*operands), op.destination(to))


@instruction("LOP3 ULOP3", "LUT")
def logic(op, *operands):
    tests, (to, a, b, c, table, also) = split_predicates(operands)
    apply = truth_table(table)
    if not tests:
        return op.compute(apply, op.sources(a, b, c), op.destination(to))

    def test(a, b, c, also):
        result = apply(a, b, c)
        return result, int(result != 0) | also

    return op.compute(test, op.sources(a, b, c, also), op.destination(to), op.destination(*tests))


@instruction("PLOP3", "LUT")
def predicate_logic(op, to, second, a, b, c, table, second_table):
    def both(*inputs):
        return truth_table(table)(*inputs) & 1, truth_table(second_table)(*inputs) & 1

    return op.compute(both, op.sources(a, b, c), op.destination(to), op.destination(second))


@instruction("ISETP UISETP", "EQ NE LT LE GT GE U32 U64 S64 AND OR XOR EX")
def compare(op, to, inverse, a, b, other, low="PT"):
    (holds,) = (COMPARISONS[m] for m in op.modifiers & COMPARISONS.keys())
    (combine,) = (COMBINATIONS[m] for m in op.modifiers & COMBINATIONS.keys())
    bias, extended = 0 if op.has("U32", "U64") else 1 << 32 * op.words - 1, op.has("EX")

    def test(a, b, other, low):
        result = low if extended and a == b else int(holds(a ^ bias, b ^ bias))
        return combine(result, other), combine(result ^ 1, other)

    sources = [op.source(a, op.words), op.source(b, op.words), *op.sources(other, low)]
    return op.compute(test, sources, op.destination(to), op.destination(inverse))


@instruction("SEL USEL", "64")
def select(op, to, a, b, first):
    sources = [op.source(a, op.words), op.source(b, op.words), op.source(first)]
    return op.compute(lambda a, b, first: a if first else b, sources, op.destination(to, op.words))


@instruction("PRMT")
def permute_bytes(op, to, low, choices, high):
    def permute(low, choices, high):
        result = 0
        for place in range(4):
            choice = choices >> 4 * place & 0xF
            byte = (high << 32 | low) >> 8 * (choice & 7) & 0xFF
            result |= ((byte >> 7) * 0xFF if choice & 8 else byte) << 8 * place
        return result

    return op.compute(permute, op.sources(low, choices, high), op.destination(to))


@instruction("P2R")
def save_predicates(op, to, _, rest, mask):
    mask = int(mask, 0)
    chosen = [p for p in range(7) if mask >> p & 1]

    def pack(rest, *values):
        return rest & ~mask | sum(value << p for p, value in zip(chosen, values, strict=True))

    return op.compute(pack, op.sources(rest, *(f"P{p}" for p in chosen)), op.destination(to))


@instruction("R2P")
def restore_predicates(op, _, source, mask):
    get = op.source(source)
    puts = {p: op.destination(f"P{p}") for p in range(7) if int(mask, 0) >> p & 1}

    def run(warp):
        for p, put in puts.items():
            put(warp, [value >> p & 1 for value in get(warp)])

    return run


@instruction("VOTE VOTEU", "ANY ALL")
def vote(op, *operands):
    ballot, result, asked = ("RZ", *operands)[-3:]
    get, put_ballot, put_result = op.source(asked), op.destination(ballot), op.destination(result)

    def run(warp):
        votes = [get(warp)[lane] << lane for lane in warp.active]
        put_ballot(warp, [sum(votes)] * LANES)
        put_result(warp, [int((any if op.has("ANY") else all)(votes))] * LANES)

    return run


@instruction("MATCH", "ANY U64")
def match(op, to, source):
    get, put = op.source(source, op.words), op.destination(to)

    def run(warp):
        values = get(warp)
        put(warp, [sum(1 << lane for lane in warp.active if values[lane] == value) for value in values])

    return run


@instruction("SHFL", "IDX")
def shuffle(op, in_range, to, source, lane, last):
    if (in_range, last) != ("PT", "0x1f"):
        raise Fault("SHFL is known only across the whole warp")
    get, lanes, put = op.source(source), op.source(lane), op.destination(to)

    def run(warp):
        if any(lanes(warp)[own] not in warp.active for own in warp.active):
            raise Fault("SHFL reads a lane that is not active")
        put(warp, [get(warp)[other % LANES] for other in lanes(warp)])

    return run


@instruction("POPC")
def count_ones(op, to, source):
    return op.compute(int.bit_count, op.sources(source), op.destination(to))


@instruction("LEPC")
def own_address(op, to, address=None):
    put = op.destination(to, 2)
    return lambda warp: put(warp, [int(address, 0) if address else warp.pc] * LANES)


def memory_operand(op, text):
    """The space, and the getter of the addresses."""
    space = {"L": "local", "G": "global"}.get(op.name[2:], "generic" if len(op.name) == 2 else "global")
    return space, op.address(text, 1 if space == "local" else 2)


@instruction("LD LDG LDL", "E 64 128 STRONG SYS CONSTANT LU")
def load(op, to, address):
    (space, addresses), put, words = memory_operand(op, address), op.destination(to, op.words), op.words

    def run(warp):
        at, values = addresses(warp), [0] * LANES
        for lane in warp.active:
            values[lane] = warp.memory.load(space, lane, at[lane], words)
        put(warp, values)

    return run


@instruction("ST STG STL", "E 64 128 STRONG SYS")
def store(op, address, source):
    (space, addresses), get, words = memory_operand(op, address), op.source(source, op.words), op.words

    def run(warp):
        at, values = addresses(warp), get(warp)
        for lane in warp.active:
            warp.memory.store(space, lane, at[lane], words, values[lane])

    return run


ATOMICS = {
    "ADD": operator.add,
    "OR": operator.or_,
    "EXCH": lambda old, new: new,
    "CAS": lambda old, expected, new: new if old == expected else old,
}


@instruction("ATOMG RED REDG", "E ADD OR EXCH CAS 64 STRONG SYS")
def atomic(op, *operands):
    to, address, *given = operands[1:] if op.name == "ATOMG" else ("RZ", *operands)
    (change,) = (ATOMICS[m] for m in op.modifiers & ATOMICS.keys())
    addresses, put = op.address(address, 2), op.destination(to, op.words)
    sources = [op.source(text, op.words) for text in given]

    def run(warp):
        at, old = addresses(warp), [0] * LANES
        for lane in warp.active:
            old[lane] = warp.memory.load("global", lane, at[lane], op.words)
            new = change(old[lane], *(get(warp)[lane] for get in sources))
            warp.memory.store("global", lane, at[lane], op.words, new)
        put(warp, old)

    return run


@instruction("BRA CALL RET BRX BRXU", "U REL ABS NOINC NODEC")
def transfer(op, *operands):
    conditions, operands = split_predicates(operands)
    tests = op.sources(*conditions)
    op.guards = set(op.reads)
    op.target = operands[0] if operands[0][0] in "RU" else None
    get = op.source(op.target or "RZ", 2)
    number = int(operands[-1], 0) if operands[-1] != op.target else 0

    def run(warp):
        base = number + (warp.pc + 16 if op.name.startswith("BRX") else 0)
        values, taken = get(warp), [lane for lane in warp.active if all(t(warp)[lane] for t in tests)]
        warp.transfer(op, {lane: (base + values[lane]) % 2**64 for lane in taken})

    return run


@instruction("EXIT")
def leave(op):
    return lambda warp: warp.transfer(op, dict.fromkeys(warp.active))


@instruction("BPT", "TRAP")
def trap(op, _):
    return lambda warp: warp.trap()
