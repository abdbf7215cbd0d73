"""What the tests of confined processes share."""

import os
import resource

import pytest

# Another process takes all descriptors from this one, so that the runtime cannot prepare for it.
STARVE = """os.system(f"prlimit --nofile=0:0 --pid {os.getpid()}")"""
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user or its root")

# socket, connect, sendmsg, recvmsg and socketpair
CALLS = {"x86_64": (41, 42, 46, 47, 53), "aarch64": (198, 203, 211, 212, 199)}
# flock, getrandom, mprotect and clone3
NEEDED = {"x86_64": (73, 318, 10, 435), "aarch64": (32, 278, 226, 435)}
KILLS, REFUSES = 0x80000000, 0x50001


def filter_source(count, action, setter="ctypes.CDLL(None).prctl", calls=CALLS):
    """Python that sets a filter with this action for the first `count` of the calls."""
    return f"""
import platform, struct
calls = {calls}[platform.machine()][:{count}]
tests = [step for call in calls for step in [(0x15, 0, 1, call), (6, 0, 0, {action})]]
steps = [(0x20, 0, 0, 0), *tests, (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
program = struct.pack('HP', len(steps), ctypes.addressof(code))
if ctypes.CDLL(None).prctl(38, 1, 0, 0, 0) or {setter}(22, 2, program):
    exit(print('not allowed'))
"""


def file_limit(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}
