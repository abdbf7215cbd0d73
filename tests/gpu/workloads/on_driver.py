"""Usage: on_driver.py FATBIN CAP... Prints no_room's registers under each JIT cap; 0 is none."""

import sys
from ctypes import CDLL, byref, c_int, c_uint, c_uint64, c_void_p
from pathlib import Path

JIT_MAX_REGISTERS, ATTRIBUTE_REGISTERS = 0, 4
cuda = CDLL("libcuda.so.1")


def call(name, *arguments):
    if result := getattr(cuda, name)(*arguments):
        sys.exit(f"{name} gave {result}")


context, module, function, registers = c_void_p(), c_void_p(), c_void_p(), c_int()
image = Path(sys.argv[1]).read_bytes()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", byref(context), 0)
call("cuCtxSetCurrent", context)
for cap in map(int, sys.argv[2:]):
    options = (int(cap > 0), byref(c_uint(JIT_MAX_REGISTERS)), byref(c_uint64(cap)))
    call("cuModuleLoadDataEx", byref(module), image, *options)
    call("cuModuleGetFunction", byref(function), module, b"_Z6kernelPjb")
    call("cuFuncGetAttribute", byref(registers), ATTRIBUTE_REGISTERS, function)
    print(registers.value)
