"""Sets the clock by which `warpguard` keeps its deadlines, through programs/fake_clock.c.

A test that needs a timeout to pass sets a long one and leaps over it. One that needs a short, fixed patience
not to run out holds the clock. Either way it does not matter when each process gets the CPU."""

import contextlib
import ctypes
import mmap
import os
import time


class Clock:
    """Only one process at a time may set it."""

    def __init__(self, path):
        self.path = path
        with open(path, "a+b") as file:
            file.truncate(8)
            self.setting = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 8))

    def variables(self, environment):
        """What `warpguard` needs in order to go by this clock, beside an environment with the fake driver."""
        return {
            "LD_PRELOAD": os.path.join(environment["LD_LIBRARY_PATH"], "libfake_clock.so"),
            "FAKE_CLOCK": str(self.path),
            "ASAN_OPTIONS": environment.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def leap(self, seconds):
        self.setting.value += 2 * int(seconds * 1e9)

    def leap_until(self, seconds, condition):
        """Gives the condition's value. A message that was on its way at a leap begins a silence anew, so
        the clock leaps again now and then."""
        for patience in (2, 4, 8, 16, 32, 64):
            self.leap(seconds)
            end = time.monotonic() + patience
            while time.monotonic() < end:
                if found := condition():
                    return found
                time.sleep(0.02)
        raise AssertionError("it never happened")

    def hold(self):
        self.setting.value += 2 * time.monotonic_ns() + 1

    @contextlib.contextmanager
    def held(self):
        self.hold()
        try:
            yield
        finally:
            self.setting.value -= 2 * time.monotonic_ns() + 1


def hurry(seconds=0.25):
    """For a workload that waits for something that its agent does by the time."""
    Clock(os.environ["FAKE_CLOCK"]).leap(seconds)
