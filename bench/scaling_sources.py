"""PTX and C that grow in one way each, for scaling.py."""

PTX_START = ".version 7.8\n.target sm_90\n.address_size 64\n"
REGISTERS = ".reg .b64 a, t; .reg .b32 x, y; .reg .pred p;"
STORE = "st.volatile.global.u32 [a], x;"
LOAD = "ld.volatile.global.u32 x, [a];"


def kernel(name: str, body: str) -> str:
    start = f"{REGISTERS} ld.param.u64 a, [words]; {LOAD}"
    return f".visible .entry {name}(.param .u64 words) {{ {start}\n{body}\n{STORE} ret; }}\n"


def signature(name: str) -> str:
    return f".visible .func (.reg .b32 out) {name}(.reg .b32 in)"


def function(name: str, body: str) -> str:
    return f"{signature(name)} {{ {REGISTERS} mov.b32 x, in; {body} mov.b32 out, x; ret; }}\n"


def call(name: str) -> str:
    return f"call (x), {name}, (x);"


def indirect_call(slot: int) -> str:
    prototype = "form: .callprototype (.reg .b32 _) _ (.reg .b32 _);"
    return f"{{ ld.volatile.global.u64 t, [table+{8 * slot}]; {prototype} call (x), t, (x), form; }}\n"


def leaves(count: int) -> str:
    return "".join(function(f"f{i}", f"mad.lo.u32 x, x, x, {i};") for i in range(count))


def table(count: int) -> str:
    names = ", ".join(f"f{i}" for i in range(count))
    return leaves(count) + f".visible .global .u64 table[{count}] = {{{names}}};\n"


def plain_kernels(count: int) -> str:
    return "".join(kernel(f"k{i}", f"add.u32 x, x, {i};") for i in range(count))


def kernels(count: int) -> str:
    return table(2) + "".join(kernel(f"k{i}", f"add.u32 x, x, {i}; {indirect_call(0)}") for i in range(count))


def functions(count: int) -> str:
    return leaves(count) + kernel("k0", "\n".join(call(f"f{i}") for i in range(count)))


def call_chain(count: int) -> str:
    links = (function(f"g{i + 1}", f"{call(f'g{i}')} mul.lo.u32 x, x, x;") for i in range(count))
    return table(2) + function("g0", indirect_call(0)) + "".join(links) + kernel("k0", call(f"g{count}"))


def call_cycle(count: int) -> str:
    def link(i: int) -> str:
        onward = call(f"g{(i + 1) % count}")
        return function(f"g{i}", f"setp.eq.u32 p, x, {i}; @p bra done; {onward} mul.lo.u32 x, x, x; done:")

    declared = "".join(f"{signature(f'g{i}')};\n" for i in range(count))
    return declared + "".join(map(link, range(count))) + kernel("k0", call("g0"))


def sites(count: int) -> str:
    return table(2) + kernel("k0", indirect_call(0) * count)


def targets(count: int) -> str:
    return table(count) + kernel("k0", indirect_call(0))


def blocks(count: int) -> str:
    """Each is a loop, and a jump goes back from the last to the first."""
    loops = "".join(f"b{i}: {LOAD} setp.eq.u32 p, x, {i}; @p bra b{i};\n" for i in range(count))
    return table(2) + kernel("k0", f"{loops} {indirect_call(0)} setp.eq.u32 p, x, 0; @p bra b0;")


def jump_cases(count: int) -> str:
    labels = ", ".join(f"c{i}" for i in range(count))
    cases = "".join(f"c{i}: st.volatile.global.u32 [a+{4 * i}], x; bra done;\n" for i in range(count))
    return kernel("k0", f"cases: .branchtargets {labels}; brx.idx x, cases;\n{cases} done:")


def host_functions(count: int) -> str:
    bodies = "".join(f"static int f{i}(int x) {{ return x + {i}; }}\n" for i in range(count))
    names = ", ".join(f"f{i}" for i in range(count))
    loop = f"for (int i = 0; i < {count}; i++) x ^= table[i](1);"
    return f"{bodies} int (*table[])(int) = {{{names}}}; volatile int x; int main(void) {{ {loop} }}\n"


def host_cases(count: int) -> str:
    cases = "".join(f"case {i}: f({i}); break;\n" for i in range(count))
    loop = f"for (int i = 0; i < {count}; i++) switch (i) {{ {cases} }}"
    return f"volatile int x; void f(int i) {{ x = i; }} int main(void) {{ {loop} }}\n"


def host_calls(count: int) -> str:
    loop = f"for (int i = 0; i < {count}; i++) f(i);"
    return f"volatile int x; void g(int i) {{ x = i; }} void (*f)(int) = g; int main(void) {{ {loop} }}\n"


def host_depth(count: int) -> str:
    return f"int f(int i) {{ return i ? f(i - 1) : 0; }} int main(void) {{ return f({count}); }}\n"
