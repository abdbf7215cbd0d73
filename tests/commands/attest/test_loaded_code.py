"""Loaded code is read back, and a change to it is of class C. The fake driver keeps a copy of each cubin."""

import ctypes
import json
import random
import struct
import subprocess

import pytest

from support.harness.attest import HURRY, classes
from support.harness.confinement import CALLS, KILLS, NEEDED, filter_source
from support.harness.sass import ALL_SMS
from support.interpreter.ptx import run_warp
from support.paths import FAKE_DRIVER, TESTS

PRIME = 2**61 - 1
WITH_SUPPORT = {"PYTHONPATH": f"{FAKE_DRIVER}:{TESTS}"}
PRELUDE = """
def write(code, name, at=4, bits=1):
    ctypes.c_ubyte.from_address(make('fake_loaded_address', code, name.encode()).value + at).value ^= bits
def readings():
    return c_uint64.from_address(mapping('warpguard-ring')[0] + READINGS).value
def await_reading():
    for _ in range(2):
        before = readings()
        while readings() == before: time.sleep(0.01)
def primary(): call('cuCtxPushCurrent_v2', make('cuDevicePrimaryCtxRetain', 0))
READINGS = -(-ctypes.sizeof(Ring) // 65536) * 65536 + 48
FAULT = int(os.environ.get('FAULT', 0))
"""
LINKED = "context(); code = module('linked.cubin'); f = function(code, 'dispatch'); launch(f)\n"
WRITE = "write(code, '_Z5twicei', bits=FAULT)\n"
# What follows the write. No reading at an interval is needed for any.
ENDINGS = {
    "exit": LINKED + WRITE,
    "_exit": LINKED + WRITE + "os._exit(0)",
    "exec": LINKED + WRITE + "os.execv('/bin/true', ['true'])",
    "unload": LINKED + WRITE + "call('cuModuleUnload', code)",
    "destroy": LINKED + WRITE + "call('cuCtxDestroy_v2', make('cuCtxGetCurrent'))",
    "reset": LINKED.replace("context()", "primary()") + WRITE + "call('cuDevicePrimaryCtxReset_v2', 0)",
    "library": "context(); code = library('linked.cubin'); launch(kernel(code, 'dispatch'))\n"
    + WRITE
    + "call('cuLibraryUnload', code)",
    "graph": "context(); code = module('linked.cubin')\n"
    "call('cuGraphLaunch', instantiate(graph_of(function(code, 'dispatch'))[0]), None)\n" + WRITE,
    "second context": "code = library('linked.cubin'); k = kernel(code, 'dispatch')\n"
    "context(); launch(k); context(); launch(k)\n" + WRITE,
    "green, then reset": "primary(); code = module('linked.cubin'); f = function(code, 'dispatch')\n"
    "call('cuCtxPushCurrent_v2', make('fake_green_context', 0)); launch(f)\n"
    + WRITE
    + "call('cuCtxSynchronize'); call('cuDevicePrimaryCtxReset_v2', 0)",
    "a filter against the network": f"context()\n{filter_source(5, KILLS)}\n"
    + LINKED.removeprefix("context(); ")
    + WRITE,
    "before the first launch": "context(); code = module('linked.cubin')\n"
    + WRITE
    + "launch(function(code, 'dispatch'))",
}


def learned(lab, source, **variables):
    """Learns the clean twin, and attests it."""
    source = PRELUDE + source
    assert lab.learn(source, **variables).status == 0
    clean = lab.attest_and_verify(source, **variables)
    assert (clean.status, clean.report["verdict"]) == (0, "pass"), clean.stderr
    return source, clean


def changes(outcome):
    assert (outcome.status, {*classes(outcome.report)}) == (86, {"C"}), outcome.stderr
    return [(each["kind"], each["kernel"]) for each in outcome.report["violations"]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_write_is_seen_however_soon_the_code_goes(lab, ending):
    source, clean = learned(lab, ENDINGS[ending])
    assert clean.report["loaded_code"]["misses"] == 0
    assert changes(lab.attest_and_verify(source, FAULT=1)) == [("change", "twice(int)")]


def test_the_report_says_what_changed_and_how_much_was_read(lab):
    source, clean = learned(lab, ENDINGS["exit"])
    read = clean.report["loaded_code"]
    assert (read["kernels"], read["functions"], read["first_miss"]) == (3, 6, None)
    assert read["readings"] >= 1
    assert read["bytes"] > 1024
    assert "; loaded code read back in 6 functions" in clean.stderr
    outcome = lab.attest(source, FAULT=1)
    (violation,) = outcome.report["violations"]
    assert (violation["site"], violation["symbol"], violation["launch"]) == (
        ".text._Z5twicei+0x0",
        "_Z5twicei",
        None,
    )
    assert "violation (class C): loaded code has changed in twice(int)\n" in outcome.stderr
    (lab.folder / "changed.json").write_text(json.dumps(outcome.report))
    refusal = lab.tool("policy", "accept", lab.model, "changed.json")
    assert "no policy allows a write to loaded code" in refusal.stdout + refusal.stderr
    lab.attest(source, "--save", lab.evidence, FAULT=1)
    lab.tool("verify", "--model", lab.model, "--report", "page.html", lab.evidence)
    assert "Class C: loaded code has changed" in (lab.folder / "page.html").read_text()


@pytest.mark.parametrize(
    ("symbol", "name"), [("dispatch", "dispatch"), ("$dispatch$_Z6squarei", "square(int)")]
)
def test_a_whole_programs_functions_are_told_apart(lab, symbol, name):
    source, _ = learned(
        lab,
        f"context(); m = module(); launch(function(m, 'dispatch'))\nwrite(m, '{symbol}', bits=FAULT)",
    )
    outcome = lab.attest(source, FAULT=1)
    assert changes(outcome) == [("change", name)]
    assert outcome.report["violations"][0]["observed"].endswith("the function")


def test_a_write_over_a_check_is_seen(lab):
    stub = "len(dict(code_of(image('linked.cubin').raw))['_Z5applyii']) * 16"
    source, _ = learned(
        lab, "from fake_warps import code_of\n" + LINKED + f"write(code, '_Z5applyii', {stub}, FAULT)"
    )
    outcome = lab.attest(source, FAULT=1)
    assert changes(outcome) == [("change", "apply(int, int)")]
    assert outcome.report["violations"][0]["observed"].endswith("WarpGuard's stubs")


RELOCATED = """
from support.interpreter.cubin import Cubin
cubin = Cubin(image('linked.cubin').raw)
section = cubin.named['.text._Z5applyii'].index
at = min(r.offset for r in cubin.relocations() if (r.section, r.type) == (section, 56))
"""


def test_a_relocated_field_is_held_to_its_first_reading(lab):
    source, _ = learned(
        lab, LINKED + RELOCATED + "await_reading(); write(code, '_Z5applyii', at + 4, FAULT)", **WITH_SUPPORT
    )
    assert changes(lab.attest(source, FAULT=1, **WITH_SUPPORT)) == [("change", "apply(int, int)")]


def test_the_rest_of_a_relocated_instruction_is_held_to_the_image(lab):
    early = "context(); code = module('linked.cubin'); write(code, '_Z5applyii', at + 2, FAULT)\n"
    source, _ = learned(lab, RELOCATED + early + "launch(function(code, 'dispatch'))", **WITH_SUPPORT)
    assert changes(lab.attest(source, FAULT=1, **WITH_SUPPORT)) == [("change", "apply(int, int)")]


def test_a_service_is_read_at_intervals_and_stopped_under_enforce(lab):
    source, _ = learned(lab, LINKED + "await_reading()\n" + WRITE + "time.sleep(600 * FAULT)")
    assert changes(lab.attest(source, "--mode", "enforce", FAULT=1)) == [("change", "twice(int)")]


def test_a_write_that_is_undone_later_stays_a_violation(lab):
    source, _ = learned(lab, LINKED + WRITE + "await_reading()\n" + WRITE)
    outcome = lab.attest(source, FAULT=1)
    assert (changes(outcome), outcome.report["violation_count"]) == ([("change", "twice(int)")], 2)


def test_each_epoch_asks_for_a_reading(lab):
    lab.own_clock()
    rings = f"""
bell = c_uint32.from_address(mapping('warpguard-ring')[0] + READINGS - 32)
before = bell.value
while bell.value < before + int(os.environ.get('EPOCHS', 0)): launch(f); {HURRY}
"""
    source, _ = learned(lab, LINKED + rings)
    assert lab.attest(source, "--save", lab.evidence, "--save-limit", "1", EPOCHS=2).status == 0
    assert lab.verify()[1]["epochs"]["judged"][-1]["last"] >= 1


def test_a_function_whose_address_is_taken_is_read_though_nothing_is_checked(lab, compile_cuda, tmp_path):
    (tmp_path / "taken.cu").write_text(
        "__device__ __noinline__ int twice(int x) { return 2 * x; }\n"
        "__device__ int (*pointer)(int) = twice;\n"
        'extern "C" __global__ void direct(int *out) { *out = twice(*out) + (pointer != nullptr); }\n'
    )
    cubin = compile_cuda("taken.cubin", tmp_path / "taken.cu", "-rdc=true", "-dlink", "-cubin", "-arch=sm_90")
    source, clean = learned(
        lab, f"context(); code = module('{cubin}'); launch(function(code, 'direct'))\n" + WRITE
    )
    assert clean.kernels == {("direct", "proven"): 1}
    assert changes(lab.attest(source, FAULT=1)) == [("change", "twice(int)")]


@pytest.mark.parametrize("at", [0, 16], ids=["its first instruction", "its second"])
def test_a_write_to_a_kernel_with_no_check_is_seen_before_it_has_run(lab, compile_cuda, tmp_path, at):
    (tmp_path / "two.cu").write_text(
        'extern "C" __global__ void first(int *out) { *out = 1; }\n'
        'extern "C" __global__ void second(int *out) { *out = 2; __threadfence_system(); out[1] = 3; }\n'
    )
    cubin = compile_cuda("two.cubin", tmp_path / "two.cu", "-cubin", "-arch=sm_90")
    source, clean = learned(
        lab,
        f"context(); code = module('{cubin}'); write(code, 'second', {at}, FAULT)\n"
        "launch(function(code, 'first'))",
    )
    assert clean.report["loaded_code"]["kernels"] == 2
    assert changes(lab.attest(source, FAULT=1)) == [("change", "second")]


@pytest.mark.parametrize("entry", ["bytes(16)", "bytes(range(16))"], ids=["cleared", "damaged"])
def test_a_write_that_hides_code_from_the_readings_does_not_pass(lab, entry):
    source, _ = learned(
        lab,
        "context(); code = module('linked.cubin')\n"
        f"ctypes.memmove(make('fake_loaded_address', code, b'__warpguard_places'), {entry}, 16 * FAULT)\n"
        "launch(function(code, 'dispatch'))",
    )
    outcome = lab.attest_and_verify(source, FAULT=1)
    assert outcome.report["verdict"] == "incomplete"
    assert "its address in __warpguard_places was overwritten" in outcome.stderr


def test_a_capture_survives_the_first_load_in_its_context(lab):
    source = """
context(); stream = make('cuStreamCreate', 0); call('cuStreamBeginCapture_v2', stream, 0)
launch(function(module('linked.cubin'), 'dispatch'), stream=stream)
graph = c_void_p(); call('cuStreamEndCapture', stream, byref(graph))
call('cuGraphLaunch', instantiate(graph), None)
"""
    assert learned(lab, source)[1].report["loaded_code"]["functions"] > 0


def test_readings_break_no_capture_and_wait_for_no_kernel(lab):
    source = (
        LINKED
        + """
call('fake_spin'); await_reading(); print(make('fake_is_spinning').value)
stream = make('cuStreamCreate', 0); call('cuStreamBeginCapture_v2', stream, 0)
launch(function(module('recursive.cubin'), 'recurse'), stream=stream)
await_reading(); call('cuModuleUnload', code)
call('cuStreamEndCapture', stream, byref(c_void_p())); call('cuCtxSynchronize')
"""
    )
    assert learned(lab, source)[1].stdout == "1\n"


GREEN = "green = make('fake_green_context', 0); call('cuCtxPushCurrent_v2', green)\n"
FILTERED = "the process's filter of system calls may not allow the driver to compile our reader"
FILTERS = [
    filter_source(6, KILLS, calls={name: (*CALLS[name], NEEDED[name][i]) for name in CALLS}) for i in range(4)
]
BUSY = "the GPU was too busy for a last reading"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (LINKED + "await_reading(); call('fake_fill_gpu')", BUSY),
        (
            LINKED + "s = make('cuStreamCreate', 0); call('cuStreamBeginCapture_v2', s, 0)\n"
            "call('cuModuleUnload', code); call('cuStreamEndCapture', s, byref(c_void_p()))",
            BUSY,
        ),
        (
            GREEN + LINKED.removeprefix("context(); ") + "call('cuGreenCtxDestroy', green)",
            "a context ended with no warning, and so had no last reading",
        ),
    ],
    ids=["no room", "an unload in a capture", "an unforeseen end"],
)
def test_a_last_reading_that_is_missed_is_counted_with_the_cause(lab, source, reason):
    outcome = lab.learn(PRELUDE + source).expect("pass", 1)
    read = outcome.report["loaded_code"]
    assert (read["misses"], read["first_miss"], read["functions"] > 0) == (1, reason, True)
    assert f"; some loaded code was not read back: {reason}" in outcome.stderr


@pytest.mark.parametrize(
    ("before", "variables", "reason"),
    [
        (
            "",
            {"FAKE_READER_ERROR": 223},
            "the driver cannot load the kernel that reads code (CUDA error 223)",
        ),
        ("if FAULT: call('fake_fill_gpu')", {}, BUSY),
        *((f"if FAULT: exec({each!r})", {}, FILTERED) for each in FILTERS),
    ],
    ids=["no compiler", "no room", "no flock", "no getrandom", "no mprotect", "no clone3"],
)
def test_a_write_to_code_that_is_never_read_does_not_pass(lab, before, variables, reason):
    source, _ = learned(lab, LINKED.replace("context(); ", f"context()\n{before}\n") + WRITE)
    outcome = lab.attest_and_verify(source, FAULT=1, **variables)
    assert (outcome.report["verdict"], outcome.report["workload_exit"]) == ("incomplete", 0)
    assert [gap["reason"] for gap in outcome.report["gaps"]] == [f"loaded code cannot be read back: {reason}"]


def test_a_context_that_is_slow_to_say_that_it_is_idle_is_read_at_its_end(lab):
    source, _ = learned(lab, ENDINGS["library"], FAKE_SLOW_EVENTS=60)
    assert changes(lab.attest(source, FAULT=1, FAKE_SLOW_EVENTS=60)) == [("change", "twice(int)")]


def test_a_reader_that_found_the_context_busy_is_loaded_after_the_programs_wait(lab):
    source, _ = learned(
        lab,
        "context(); call('fake_spin'); code = library('linked.cubin'); launch(kernel(code, 'dispatch'))\n"
        + WRITE
        + "call('cuCtxSynchronize'); await_reading()\nif FAULT: os.kill(os.getpid(), 9)",
    )
    assert lab.attest(source, FAULT=1).report["verdict"] == "violation"


def test_run_reads_nothing_back(lab, run):
    reader = lab.folder / "reader.ptx"
    run(LINKED, FAKE_READER=reader).expect("pass", 1)
    assert not reader.exists()


@pytest.fixture
def reader(lab):
    lab.learn(LINKED, FAKE_READER=lab.folder / "reader.ptx").expect("pass", 1)
    return lab.folder / "reader.ptx"


def test_the_reader_compiles_for_every_gpu_with_no_stack(reader, ptxas):
    for sm in ALL_SMS:
        line = [ptxas, "-v", f"-arch=sm_{sm}", reader, "-o", reader.with_suffix(".cubin")]
        log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        assert " 0 bytes stack frame" in log
        assert "smem" not in log


def polynomial(words, along, across):
    lanes = [[word for i, word in enumerate(words) if i // 4 % 32 == lane] for lane in range(32)]
    return (
        sum(
            word * pow(along, len(own) - 1 - i, PRIME) * pow(across, lane, PRIME)
            for lane, own in enumerate(lanes)
            for i, word in enumerate(own)
        )
        % PRIME
    )


@pytest.mark.parametrize("size", [16, 496, 528, 4096])
@pytest.mark.parametrize("kind", ["random", "greatest"])
def test_the_reader_and_the_host_take_the_same_sum_and_it_is_the_polynomial(reader, fake_dir, size, kind):
    draw = random.Random(size).getrandbits if kind == "random" else lambda bits: 2**bits - 2
    words, key = [draw(32) for _ in range(size // 4)], [draw(61), draw(61)]
    code = struct.pack(f"<{len(words)}I", *words)
    memory = bytearray(struct.pack("<8Q", 64, size, 0, 0, 64, 0, 0, 0) + code)
    for block in range(2):
        run_warp(reader.read_text(), block, memory, jobs=0, key_along=key[0], key_across=key[1])
    (on_gpu,) = struct.unpack_from("<Q", memory, 16)
    on_host = ctypes.c_uint64()
    ctypes.CDLL(fake_dir / "libcuda.so.1").fake_sum(
        ctypes.byref(on_host), struct.pack("<2Q", *key), code, size
    )
    assert (on_gpu, on_gpu % PRIME) == (on_host.value, polynomial(words, *key))
    assert memory[48:64] == code[:16]
