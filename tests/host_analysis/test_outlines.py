"""What the tables alone say of an address."""

import ctypes
import re
from pathlib import Path

import pytest
from graph_harness import binutil, listing, output, symbols


def describe(tool, path, *addresses):
    return [line.split() for line in output(tool, path, *addresses).splitlines()]


@pytest.mark.parametrize(
    "command",
    [
        "x86_64-linux-gnu-gcc",
        "x86_64-linux-gnu-gcc -fcf-protection -Wl,-z,ibtplt,--hash-style=sysv,-z,noseparate-code",
        "clang --target=x86_64-linux-gnu -fuse-ld=lld",
        "aarch64-linux-gnu-gcc",
    ],
)
def test_a_stripped_library(tool, build, tmp_path, command):
    path = build("shapes.c", f"{command} -O2 -shared -fPIC")
    output(binutil("strip", path), path, "-o", tmp_path / "stripped")
    at = {name: address for name, (address, _) in symbols(path).items()}
    stub = next(
        int(m[1], 16) for i in listing(path).values() if (m := re.search(r"(\w+) <puts@plt>", i.text))
    )
    asked = {
        at["main"]: ["function", "main"],
        at["main"] + 4: ["inside"],
        at["taken_by_resolver"]: ["function", "resolved"],
        at["_fini"]: ["uncharted", "resolved"],
        stub: ["function", "resolved"],
        stub + 4: ["inside"],
        at["in_data"]: ["no_code"],
        at["__GNU_EH_FRAME_HDR" if "__GNU_EH_FRAME_HDR" in at else "__FRAME_END__"]: ["no_code"],
        1 << 40: ["no_code"],
    }
    assert describe(tool, tmp_path / "stripped", *asked) == list(asked.values())


def test_libc_names_the_function_that_an_ifunc_chose(tool):
    libc = ctypes.CDLL("libc.so.6")
    first = next(line for line in Path("/proc/self/maps").read_text().splitlines() if "/libc.so" in line)
    base = int(first.split("-")[0], 16)
    for name in ["strlen", "memcpy", "qsort"]:
        address = ctypes.cast(libc[name], ctypes.c_void_p).value - base
        ((kind, *names),) = describe(tool, first.split()[-1], address)
        assert kind == "function"
        assert name in names


def test_the_vdso(tool, tmp_path):
    found = re.search(r"^(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text(), re.M)
    if not found:
        pytest.skip("this kernel maps no vDSO")
    begin, end = (int(text, 16) for text in found.groups())
    path = tmp_path / "vdso"
    path.write_bytes(ctypes.string_at(begin, end - begin))
    name, (address, _) = next(s for s in symbols(path, "-D").items() if "_clock_gettime" in s[0])
    ((kind, *names),) = describe(tool, path, address)
    assert kind == "function"
    assert name.split("@")[0] in names
