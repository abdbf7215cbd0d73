"""What `harden` writes passes nvdisasm, computes as before, and traps with no ring to write to."""

import subprocess

import pytest

from support.harness.faults import FORWARD_FAULTS, overwrite_return
from support.harness.sass import ALL_SMS, BUILDS, finish, output, to_probe, violations
from support.interpreter.cubin import WORD, Cubin
from support.interpreter.image import load, run_cached

RETURNING = ["relayed", "crowded", "linear", "recursion", "crowded_recursion"]


@pytest.fixture(scope="session")
def harden(warpguard, tools):
    def copy_of(cubin):
        tools.input.write_bytes(cubin.data)
        command = [warpguard, "harden", "--profile", "full", tools.input, "-o", tools.output]
        subprocess.run(command, check=True, capture_output=True)
        return Cubin(tools.output.read_bytes())

    return copy_of


@pytest.fixture(scope="session")
def hardened(tools, harden, program):
    """Launches a kernel of the program's hardened copy."""
    (image,) = load([harden(program.cubin)], program.sm, tools.nvdisasm, tools.cache_dir)
    return lambda kernel: program.launch_image(image, kernel)


@pytest.mark.parametrize("sm", ALL_SMS)
def test_nvdisasm_reads_it(tools, harden, sm, tmp_path):
    cubin = tools.compile_programs(sm, list(BUILDS)[sm % len(BUILDS)])
    assert "BPT.TRAP" in run_cached(tools.nvdisasm, tmp_path, harden(cubin).data)


def test_a_diverted_return_traps(program, hardened):
    for kernel in RETURNING:
        warp = to_probe(hardened(kernel))
        assert output(finish(warp.fork())) == output(program.native(kernel))
        lane = warp.active[-1]
        old = program.at_probe(kernel).pending[lane][0]
        overwrite_return(program, warp, [lane], old, old + WORD)
        warp.run()
        assert (warp.trapped, violations(warp)) == (True, 0), kernel
        assert all(transfer.targets.get(lane) != old + WORD for transfer in warp.transfers)


def test_a_diverted_call_or_jump_traps(program, hardened):
    for name, (kernel, inject) in FORWARD_FAULTS.items():
        warp = hardened(kernel) if "vtable" in name or "uniform" in name else to_probe(hardened(kernel))
        assert output(finish(warp.fork())) == output(program.native(kernel))
        inject(program, warp)
        warp.run()
        assert (warp.trapped, violations(warp)) == (True, 0), name
