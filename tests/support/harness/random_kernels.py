"""Seeded CUDA programs of branches, loops, jumps, calls and exits, in which each lane goes its own way."""

import random

HEAD = """#include "io.cuh"

#define STIR(n) asm volatile("mad.lo.u32 %0, %0, 0x2c9277b5, " #n ";" : "+r"(x))
#define FUNCTION(name) DEVICE unsigned name(volatile Io *io, unsigned x, unsigned depth)
#define JUMP(index) \\
\tasm volatile("{\\nways: .branchtargets a, b, c, d;\\nbrx.idx %1, ways;\\n" \\
\t             "a: add.u32 %0, %0, 9;\\nbra done;\\nb: xor.b32 %0, %0, 85;\\nbra done;\\n" \\
\t             "c: not.b32 %0, %0;\\nd: mul.lo.u32 %0, %0, 11;\\ndone:\\n}" : "+r"(x) : "r"(index))
"""
FUNCTIONS, IN_TABLE = 5, 2


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def bits(self, mask):
        return f"(x >> {self.random.randrange(8, 28)} & {mask})"

    def condition(self):
        return self.random.choice(
            [self.bits(1), self.bits(7), f"!{self.bits(3)}", "depth & 1", "threadIdx.x & 4"]
        )

    def block(self, function, nesting):
        count = self.random.randint(1, 2) if nesting else 4
        return "{\n" + "".join(self.statement(function, nesting) for _ in range(count)) + "}\n"

    def statement(self, function, nesting):
        """A function calls those before it, and itself. The kernel comes after them all."""
        counter = f"i{nesting}"
        makers = [
            lambda: (
                f"if (!{self.bits(15)}) "
                + ("return x;\n" if function < FUNCTIONS else "return (void)(OUT = x);\n")
            ),
        ]
        if function == FUNCTIONS:  # the interpreter cannot place a linked function's jump table
            makers += [lambda: f"JUMP({self.bits(3)});\n"]
        if nesting < 2:
            makers += [
                lambda: f"if ({self.condition()}) {self.block(function, nesting + 1)}",
                lambda: (
                    f"if ({self.condition()}) {self.block(function, nesting + 1)}"
                    f"else {self.block(function, nesting + 1)}"
                ),
                lambda: (
                    f"#pragma unroll 1\nfor (unsigned {counter} = {self.bits(3)}; {counter}; {counter}--) "
                    + self.block(function, nesting + 1)
                ),
            ]
        if function:
            makers += [lambda: f"x += f{self.random.randrange(function)}(io, x, depth & 1);\n"]
        if function >= IN_TABLE:
            makers += [lambda: f"x ^= table[{self.bits(IN_TABLE - 1)}](io, x, 0);\n"]
        if function < FUNCTIONS and not nesting:
            makers += [lambda: f"if (depth) x = f{function}(io, x, depth - 1) * 3 ^ x;\n"]
        return f"STIR({self.random.randrange(1000)});\n" + self.random.choice(makers)()


def source_of(seed):
    """An odd seed's kernel holds more values than there are registers."""
    writer = Writer(seed)
    hold, release = ("HOLD;\n", "RELEASE;\n") if seed % 2 else ("", "")
    parts = [HEAD]
    for function in range(FUNCTIONS):
        if function == IN_TABLE:
            parts.append(
                "__device__ unsigned (*volatile table[])(volatile Io *, unsigned, unsigned) = {f0, f1};\n"
            )
        parts.append(f"FUNCTION(f{function})\n{{\n{writer.block(function, 0)}return x;\n}}\n")
    body = writer.block(FUNCTIONS, 0) + f"x += f{FUNCTIONS - 1}(io, x, depth);\n"
    parts.append(
        f"KERNEL(wander)\n{{\nunsigned x = IN, depth = uniform - 1;\n{hold}{body}{release}OUT = x;\n}}\n"
    )
    return "\n".join(parts)
