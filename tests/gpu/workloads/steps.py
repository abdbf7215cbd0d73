"""Runs the steps that the command line names, and prints a digest of each array that they yield."""

import hashlib
import sys

import numpy


def run(steps, to_numpy):
    by_name = {step.__name__: step for step in steps}
    for name in sys.argv[1:]:
        for label, array in by_name[name]():
            host = numpy.ascontiguousarray(to_numpy(array))
            if not numpy.isfinite(host).all() or not host.any():
                sys.exit(f"{name} {label}: all zero or not finite, so its digest would show little")
            print(name, label, hashlib.sha256(host.tobytes()).hexdigest()[:16], flush=True)
