"""What these tests' workloads import: the fake driver, reached through dlsym() as Python programs do."""

import ctypes
import os
import time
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
        ("expected", c_uint64),
        ("rest", c_uint64 * 8),
    )


class Ring(Structure):
    _fields_ = (
        ("violations", c_uint64),
        ("unused", c_uint64 * 7),
        ("secret", c_uint32),
        ("released", c_uint32),
        ("gap", c_uint32 * 6),
        ("seal", c_uint32),
        ("spare", c_uint32 * 7),
        ("records", Record * 1024),
        ("counters", c_uint64 * 16 * 1024),
    )

    def fail_check(self, site, image=1, observed=0xDEAD0, expected=0):
        """Does what a failed check does. A process's first image has the number 1.

        The agent waits only briefly for a record that has been begun, so all is made ready first."""
        record = Record(image=image, lanes=0x00080000, observed=observed, expected=expected)
        record.block[0], record.thread[0], record.block_size[:] = 3, 51, (64, 1)
        records, index, count = self.records, min(self.violations, 1023), self.violations + 1
        slot = records[index]
        self.seal, self.violations, records[index], slot.site = 0, count, record, site
        return index

    def await_receipt(self, index):
        """Does what a failed check does next, if it is to go on."""
        while self.released <= index:
            self.seal = 0
            time.sleep(0.0002)

    def wipe(self):
        ctypes.memset(byref(self), 0, ctypes.sizeof(self))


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


def address(lookup, name, version, flags=0):
    """What a form of cuGetProcAddress() hands out."""
    found = c_void_p()
    assert lookup(name, byref(found), version, c_uint64(flags), None) == 0
    return ctypes.cast(found, cuda._FuncPtr)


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
    if body:
        kept.append(callback)  # a stream that is held runs it later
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


class Attribute(Structure):
    _fields_ = (("id", c_uint), ("unused", c_uint), ("value", c_uint * 16))


class Config(Structure):
    _fields_ = (("shape", c_uint * 7), ("stream", c_void_p), ("attributes", c_void_p), ("count", c_uint))


class LaunchSlot(Structure):
    _fields_ = (
        ("filled", c_uint64),
        ("number", c_uint64),
        ("subject", c_uint64),
        ("kind", c_uint32),
        ("thread", c_uint32),
        ("site", c_uint32),
        ("kernel", c_uint32),
        ("hint", c_uint32),
        ("shape", c_uint32 * 10),
    )


CLUSTER, PREFERRED_CLUSTER, DEVICE_UPDATABLE = 4, 11, 13
CRASHED, NEVER_ENDS = 700, 600


def launch_ex(handle, shape, *clusters, padding=0):
    attributes = (Attribute * (padding + len(clusters)))(
        *[Attribute()] * padding, *[Attribute(CLUSTER, 0, each) for each in clusters]
    )
    config = Config(shape, None, ctypes.addressof(attributes), len(attributes))
    call("cuLaunchKernelEx", byref(config), handle, None, None)
    return config


def set_cluster(handle, width, on_kernel=False):
    for attribute, size in enumerate((width, min(width, 1), min(width, 1)), 11):
        if on_kernel:
            call("cuKernelSetAttribute", attribute, size, handle, 0)
        else:
            call("cuFuncSetAttribute", handle, attribute, size)


def kernel_params(handle, blocks, arguments=None):
    return KernelNode(handle, (blocks, 1, 1, 32, 1, 1, 0), (arguments and ctypes.addressof(arguments), None))


def any_params(handle, blocks):
    params = NodeParams(KERNEL_NODE)
    ctypes.memmove(params.words, byref(kernel_params(handle, blocks)), ctypes.sizeof(KernelNode))
    return params


def add_kernel(graph, handle, blocks, *after):
    params = any_params(handle, blocks)
    return make("cuGraphAddNode", graph, (c_void_p * 4)(*after), c_size_t(len(after)), byref(params))


def set_attribute(node, which, *values):
    call("cuGraphKernelNodeSetAttribute", node, which, (c_uint * 16)(*values))


def mapping(name):
    """The address and the permissions of the agent's memory of that name."""
    line = next(line for line in Path("/proc/self/maps").read_text().splitlines() if name in line)
    return int(line.split("-")[0], 16), line.split()[1]


def launch_records():
    """What the runtime has written to the launch ring, in its first lap."""
    address = mapping("warpguard-recording")[0]
    return (LaunchSlot * c_uint64.from_address(address).value).from_address(address + 128)


def say_launches():
    """Each record's kind; for a launch, its grid's width, and its cluster's if it has one."""
    kinds = ["", "standing ", "cancelled ", "settled", "faulted"]
    words = [
        kinds[each.kind] + (f"{each.shape[0]}/{each.shape[6]}".removesuffix("/1") if each.kind < 3 else "")
        for each in launch_records()
    ]
    print(", ".join(words), flush=True)


def trace_memory():
    """The size of the traces' registered memory, and the counters if the current device can reach them."""
    host, size = c_void_p(), c_size_t()
    call("fake_trace_memory", byref(host), byref(size))
    counters = make("fake_device_memory").value
    return size.value, counters and (ctypes.c_ubyte * 4096).from_address(counters)
