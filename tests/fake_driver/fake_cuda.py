"""What these tests' workloads import: the fake driver, reached through dlsym() as Python programs do."""

import ctypes
import os
from ctypes import POINTER, Structure, byref, c_size_t, c_uint, c_uint32, c_uint64, c_void_p
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
KERNEL_NODE, CHILD_NODE, CONDITIONAL_NODE = 0, 4, 13
kept = []


class Record(Structure):
    _fields_ = (
        ("site", c_uint32),
        ("image", c_uint32),
        ("lanes", c_uint32),
        ("block", c_uint32 * 3),
        ("thread", c_uint32 * 3),
        ("block_size", c_uint32 * 2),
        ("context", c_uint32),
        ("observed", c_uint64),
        ("rest", c_uint64 * 9),
    )


class Ring(Structure):
    _fields_ = (
        ("violations", c_uint64),
        ("unused", c_uint64 * 15),
        ("records", Record * 1024),
        ("counters", c_uint64 * 16 * 1024),
    )

    def fail_check(self, site, image=1):
        """Does what a failed check does. A process's first image has the number 1."""
        record = self.records[min(self.violations, 1023)]
        self.violations += 1
        record.image, record.lanes, record.observed = image, 0x00080000, 0xDEAD0
        record.block[0], record.thread[0], record.block_size[:] = 3, 51, (64, 1)
        record.site = site


class KernelNode(Structure):
    _fields_ = (
        ("function", c_void_p),
        ("shape", c_uint * 7),
        ("arguments", c_void_p * 2),
        ("kernel", c_void_p),
        ("context", c_void_p),
    )


class NodeParams(Structure):
    _fields_ = (("type", c_uint), ("reserved", c_uint * 3), ("words", c_void_p * 30))


def call(name, *arguments):
    result = getattr(cuda, name)(*arguments)
    assert result == 0, f"{name} gave {result}"


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def image(name):
    kept.append(ctypes.create_string_buffer(Path(os.environ["IMAGES"], name).read_bytes()))
    return kept[-1]


def path(name):
    return os.fsencode(Path(os.environ["IMAGES"], name))


def context(device=0):
    return make("cuCtxCreate_v2", 0, device)


def module(name="sm_90.cubin"):
    return make("cuModuleLoadData", image(name))


def library(name="sm_90.cubin"):
    return make("cuLibraryLoadData", image(name), None, None, 0, None, None, 0)


def function(owner, name="plain"):
    return make("cuModuleGetFunction", owner, name.encode())


def kernel(owner, name="plain"):
    return make("cuLibraryGetKernel", owner, name.encode())


def unseen(name="plain"):
    return function(make("fake_load_behind_the_back", image("sm_90.cubin")), name)


def launch(handle, body=None, stream=None, blocks=1, through=None):
    """`body` is the kernel: it gets the ring, or None if none is registered."""
    callback = ctypes.CFUNCTYPE(None, POINTER(Ring))(lambda ring: body(ring.contents if ring else None))
    arguments = (c_void_p * 32)(ctypes.cast(callback, c_void_p)) if body else None
    return (through or cuda.cuLaunchKernel)(handle, blocks, 1, 1, 1, 1, 1, 0, stream, arguments, None)


def say_ring(ring):
    print("ring" if ring else "no ring", flush=True)


def node_params(kind, handle):
    params = NodeParams(kind)
    params.words[0] = handle
    return params


def add_node(graph, kind, handle):
    return make("cuGraphAddNode", graph, None, c_size_t(0), byref(node_params(kind, handle)))


def add_conditional(graph):
    params = NodeParams(CONDITIONAL_NODE)
    params.words[1] = 1 << 32  # an IF, with one body
    make("cuGraphAddNode", graph, None, c_size_t(0), byref(params))
    return c_void_p(c_void_p.from_address(params.words[2]).value)


def graph_of(*functions):
    graph = make("cuGraphCreate", 0)
    return graph, [add_node(graph, KERNEL_NODE, each) for each in functions]


def instantiate(graph, flags=0):
    return make("cuGraphInstantiateWithFlags", graph, c_uint64(flags))


def set_stack_limit(size):
    call("cuCtxSetLimit", 0, c_size_t(size))


def say_stack_limits():
    """The one that the program sees, and the real one."""
    print(make("cuCtxGetLimit", 0).value, make("fake_real_stack_limit").value)
