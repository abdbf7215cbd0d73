"""Checks stalls and barriers along the path that a warp takes.

The hardware has no interlocks. A fixed-latency result needs a count of cycles; a queued instruction owns
its registers until its barrier is waited on. We follow every instruction, but trust the compiler: only a
hazard with one of `ours`, an instruction that the rewriter made, is a fault.
"""

from collections import namedtuple

from . import Fault

RESULT_DELAY, GUARD_DELAY, BARRIER_DELAY = 6, 13, 2
NO_BARRIER = 7
MEMORY = {"LD", "LDG", "LDL", "ST", "STG", "STL", "ATOMG", "RED", "REDG"}
QUEUED = MEMORY | {"LDC", "LDCU", "S2R", "S2UR", "MATCH", "SHFL", "POPC"}

Claim = namedtuple("Claim", "registers writes barriers ours name text")


class Hazard(Fault):
    pass


class Timing:
    def __init__(self):
        self.now = 0
        self.written = {}  # by register: the cycle, and whether by ours
        self.raised = {}  # by barrier, the same
        self.claims = ()

    def issue(self, instruction, op, ours, inherited):
        """The compiler timed the `inherited` guards, for the instruction that this one replaces."""
        stall, write_barrier, read_barrier, wait = instruction.schedule
        if wait:
            self.wait({b for b in range(6) if wait >> b & 1}, ours)
        self.check_claims(op, ours)
        self.check_delays(op, ours, inherited)
        barriers = {write_barrier, read_barrier} - {NO_BARRIER}
        self.raised.update(dict.fromkeys(barriers, (self.now, ours)))
        if op.name in QUEUED or (barriers and not ours):
            self.claim(op.writes, True, {write_barrier}, ours, op.name, instruction.text)
            self.claim({r for r in op.reads if r[0] == "R"}, False, barriers, ours, op.name, instruction.text)
        else:
            self.written.update(dict.fromkeys(op.writes, (self.now, ours)))
        self.now += max(stall, 1)

    def claim(self, registers, *rest):
        if registers:
            self.claims += (Claim(registers, *rest),)

    def wait(self, barriers, ours):
        for barrier in barriers & self.raised.keys():
            cycle, by_ours = self.raised[barrier]
            if (ours or by_ours) and self.now - cycle < BARRIER_DELAY:
                raise Hazard(f"barrier {barrier} is waited on before it shows as busy")
        # The compiler counts on a queue's order: a barrier also covers what went in before it.
        kept, read_queues, write_queues = [], set(), set()
        for claim in reversed(self.claims):
            queue = "memory" if claim.name in MEMORY else claim.name
            if claim.barriers & barriers:
                read_queues.add(queue)
                write_queues.update([claim.name] if claim.writes and queue == "memory" else [])
            elif claim.ours or not (claim.name in write_queues if claim.writes else queue in read_queues):
                kept.append(claim)
        self.claims = tuple(reversed(kept))

    def check_claims(self, op, ours):
        for claim in self.claims:
            if clash := claim.registers & (op.reads | op.writes if claim.writes else op.writes):
                if ours or claim.ours:
                    raise Hazard(f"{min(clash)} still belongs to `{claim.text}`")
                self.claims = tuple(other for other in self.claims if other is not claim)

    def check_delays(self, op, ours, inherited):
        for name in op.reads & self.written.keys():
            cycle, by_ours = self.written[name]
            early = name in op.guards or (name[0] == "P" and op.name in ("VOTE", "P2R"))
            trusted = not by_ours and (not ours or name in inherited)
            if not trusted and self.now - cycle < (GUARD_DELAY if early else RESULT_DELAY):
                raise Hazard(f"{name} is read {self.now - cycle} cycles after it is written")

    def leave(self):
        """Control goes back to the program, which knows nothing of our barriers."""
        for claim in self.claims:
            if claim.ours:
                raise Hazard(f"`{claim.text}` is pending when the program goes on")
