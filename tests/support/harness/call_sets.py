"""The set of each indirect call, by the interpreter's addresses, and the calls that a warp made."""

import subprocess
from collections import namedtuple

from support.harness.sass import IO
from support.interpreter.image import Image

CallSet = namedtuple("CallSet", "source targets")
NARROW_SOURCES = ("slot", "non-virtual")


def address_of(place):
    section, offset = map(int, place.split(":"))
    return Image.base(section) + offset


def call_sets(tools, cubin):
    tools.input.write_bytes(cubin.data)
    done = subprocess.run([tools.programs / "dump_sets", tools.input], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {
        address_of(site): CallSet(source, set(map(address_of, targets)))
        for site, source, *targets in map(str.split, done.stdout.splitlines())
    }


def show_constants(warp):
    """Code from -G reads __constant__ data at a generic address, whose window is at 0 here."""
    if section := warp.image.cubin.named.get(".nv.constant3"):
        warp.memory.map(0, section.size, warp.image.contents[section.index])


def calls_made(warp):
    """Each indirect call's site with each of its targets."""
    return {(t.site, target) for t in warp.transfers if t.name == "CALL" for target in t.targets.values()}


def address_in(image, name):
    return image.address_of(next(s for s in image.cubin.symbols if s.name == name))


def inherit_variables(warp, earlier):
    """Gives a warp the image's variables as an earlier launch left them."""
    data = [region for region in earlier.memory.regions if region.start < IO]
    words = earlier.memory.words.items()
    warp.memory.words |= {at: word for at, word in words if any(at in region for region in data)}


def copy_pointer(warp, source, to):
    warp.memory.store("global", 0, to, 2, warp.memory.load("global", 0, source, 2))
