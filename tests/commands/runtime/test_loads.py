"""What the driver is given for each kind of image, and what is reported when it cannot be covered."""

import hashlib
import os
import subprocess

import pytest

from support.paths import FAKE_DRIVER, KERNELS

NO_PTXAS = {"WARPGUARD_PTXAS": "/nonexistent"}
LOAD_PTX = "context(); launch(function(module('kernels.ptx'), 'dispatch'))"
WRAP = "wrapper = (c_uint64 * 3)(0x466243B1 | {} << 32, ctypes.addressof(image('{}')), 0)\ncontext()\n"


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def reason(outcome):
    (kernel,) = outcome.report["kernels"]
    assert kernel["outcome"] == "fallback"
    assert kernel["kernel"] in outcome.stderr
    return kernel["reason"]


@pytest.mark.parametrize(
    "handle",
    [
        "function(make('cuModuleLoad', path('sm_90.cubin')), name)",
        "function(make('cuModuleLoad', path('both.fatbin')), name)",
        "function(module(), name)",
        "function(make('cuModuleLoadDataEx', image('sm_90.cubin'), 0, None, None), name)",
        "function(make('cuModuleLoadFatBinary', image('both.fatbin')), name)",
        "function(make('cuModuleLoadData', wrapper), name)",
        "kernel(library('cubin_and_ptx.fatbin'), name)",
        "kernel(make('cuLibraryLoadFromFile', path('sm_90.cubin'), None, None, 0, None, None, 0), name)",
        "make('cuKernelGetFunction', kernel(library(), name))",
        "function(make('cuLibraryGetModule', library()), name)",
    ],
)
def test_each_load_call_gives_the_driver_a_rewritten_cubin(run, images, handle):
    outcome = run(WRAP.format(2, "both.fatbin") + f"name = 'dispatch'; launch({handle}, say_ring)")
    assert outcome.expect("pass", 1).kernels == {("dispatch", "protected"): 1}
    assert outcome.stdout == "ring\n"
    (loaded,) = outcome.loaded
    assert loaded.startswith(b"\x7fELF")
    assert hashlib.sha256(loaded).hexdigest() != outcome.events_of("image")[0]["sha256"]
    assert outcome.events_of("image")[0]["arch"] == "sm_90"


def test_an_image_with_nothing_to_check_runs_as_it_is_with_no_ring(run, images):
    outcome = run("context(); launch(function(module()), say_ring)", "--kernel-name-exclude", "^(disp|templ)")
    assert outcome.expect("pass", 1).loaded == [(images / "sm_90.cubin").read_bytes()]
    assert outcome.stdout == "no ring\n"


@pytest.mark.limit
def test_an_image_is_analysed_once_and_bound_to_each_process(run, images):
    outcome = run("""
        children = []
        for _ in range(3):
            children = [*children, child] if (child := os.fork()) else []
        context(); launch(function(module(), 'dispatch'))
        for child in children:
            os.waitpid(child, 0)
    """)
    assert outcome.expect("pass", 8).report["images"] == {"loaded": 8, "analysed": 1, "rewritten": 8}
    assert {event["sha256"] for event in outcome.events_of("image")} == {digest(images / "sm_90.cubin")}


def test_each_load_has_its_own_key(run):
    outcome = run(
        "context(); module('recursive.cubin')\nos.wait() if os.fork() else module('recursive.cubin')"
    )
    assert len(set(outcome.expect("pass", 0).loaded)) == 2


def test_devices_of_two_kinds_get_a_cubin_each(run, cuobjdump, tmp_path):
    source = """
        handle = kernel(library('both.fatbin'), 'dispatch')
        for device in range(3):
            context(device); launch(handle, say_ring)
        module('both.fatbin')
    """
    outcome = run(source, FAKE_SMS="86,90,80").expect("pass", 3)
    assert outcome.stdout == "ring\n" * 3
    assert [event["arch"] for event in outcome.events_of("image")] == ["sm_80", "sm_90", "sm_80"]
    (tmp_path / "x.fatbin").write_bytes(outcome.loaded[0])
    listing = subprocess.check_output([cuobjdump, "-lelf", tmp_path / "x.fatbin"], text=True)
    assert [line.split(".")[-2] for line in listing.splitlines()] == ["sm_80", "sm_90"]


@pytest.mark.usefixtures("ptxas")
@pytest.mark.parametrize(
    ("name", "variables"),
    [("kernels.ptx", {}), ("ptx.fatbin", {}), ("cubin_and_ptx.fatbin", {"CUDA_FORCE_PTX_JIT": 1})],
)
def test_ptx_is_compiled_for_the_device(run, name, variables):
    outcome = run(f"context(); launch(function(module('{name}'), 'dispatch'))", **variables)
    assert outcome.expect("pass", 1).kernels == {("dispatch", "protected"): 1}
    assert [(event["arch"], event["from_ptx"]) for event in outcome.events_of("image")] == [("sm_90", True)]


def test_jit_options_reach_ptxas_and_are_answered(run, spy):
    source = """
        import struct
        log, errors = ctypes.create_string_buffer(40), ctypes.create_string_buffer(b'stale', 40)
        given = {0: 32, 7: 2, 12: 1, 13: 1, 14: 1, 2: 0, 3: ctypes.addressof(log), 4: 40,
                 5: ctypes.addressof(errors), 6: 40}
        values = (c_uint64 * 10)(*given.values())
        context(); make('cuModuleLoadDataEx', image('kernels.ptx'), 10, (c_uint * 10)(*given), values)
        print(log.value[:10], values[7], errors.value, values[9], struct.unpack_from('f', values, 40)[0] > 0)
    """
    assert run(source, **spy[0]).expect("pass", 0).stdout == "b'ptxas info' 39 b'' 0 True\n"
    assert spy[1]()[0].endswith(
        "-arch=sm_90 --maxrregcount=32 --opt-level=2 --def-load-cache=cg --generate-line-info --verbose"
    )


@pytest.mark.limit
@pytest.mark.parametrize("damage", ["none", "flipped", "cut", "empty", "writable by all"])
def test_compiled_ptx_is_cached_and_a_bad_entry_rebuilt(run, spy, tmp_path, damage):
    first = run(LOAD_PTX, **spy[0]).expect("pass", 1)
    (entry,) = (tmp_path / "cache").glob("*.wgptx")
    good = entry.read_bytes()
    flipped = good[:999] + bytes([good[999] ^ 1]) + good[1000:]
    entry.write_bytes({"flipped": flipped, "cut": good[:-9], "empty": b""}.get(damage, good))
    entry.chmod(0o666 if damage == "writable by all" else 0o600)
    second = run(LOAD_PTX, **spy[0]).expect("pass", 1)
    assert len(spy[1]()) == (1 if damage == "none" else 2)
    assert first.events_of("image")[0]["sha256"] == second.events_of("image")[0]["sha256"]
    assert entry.read_bytes() == good


@pytest.mark.usefixtures("ptxas")
def test_a_cache_that_cannot_be_written_only_warns(run, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert "warning: compiled PTX cannot be cached" in run(LOAD_PTX).expect("pass", 1).stderr


@pytest.mark.usefixtures("ptxas")
def test_the_oldest_entries_leave_a_full_cache_and_other_files_stay(run, tmp_path):
    (tmp_path / "cache").mkdir()
    files = [tmp_path / "cache" / name for name in ("mine", f"{1:064}.wgptx", f"{2:064}.wgptx")]
    for age, file in enumerate(files):
        file.touch()
        os.truncate(file, 3 << 30)  # a hole
        os.utime(file, (age, age))
    run(LOAD_PTX).expect("pass", 1)
    assert [file.exists() for file in files] == [True, False, True]
    assert len(list((tmp_path / "cache").iterdir())) == 4


@pytest.mark.parametrize("package", ["nvidia/cuda_nvcc", "nvidia/cu13", "triton/backends/nvidia"])
@pytest.mark.parametrize("route", ["command", "PATH", "PYTHONPATH", "HOME"])
def test_the_ptxas_of_a_python_package_is_found(run, tmp_path, package, route):
    """No ptxas knows this PTX, so each that is found gets its turn."""
    prefix = tmp_path / "a [b]" / ".local"
    packages = prefix / "lib" / "python3.12" / "site-packages"
    for script, text in (
        (packages / package / "bin" / "ptxas", f"echo > '{tmp_path}/called'; exit 1"),
        (prefix / "bin" / "python", 'exec "$@"'),
    ):
        script.parent.mkdir(parents=True)
        script.write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)
    routes = {
        "PATH": prefix / "bin",
        "PYTHONPATH": f"{FAKE_DRIVER}:{packages}",
        "HOME": prefix.parent,
    }
    command = run.python("context(); make('cuModuleLoadData', b'.version 99.0\\n.target sm_80\\n')")
    if route == "command":
        run([prefix / "bin" / "python", *command])
    else:
        run(command, **{route: routes[route]})
    assert (tmp_path / "called").exists()


def test_without_ptxas_the_ptx_is_loaded_as_it_is(run, images):
    outcome = run(LOAD_PTX, **NO_PTXAS).expect("incomplete", 1)
    assert "no ptxas was found" in reason(outcome)
    assert outcome.loaded == [(images / "kernels.ptx").read_bytes()]


@pytest.mark.parametrize(
    ("source", "variables", "cause"),
    [
        (LOAD_PTX, {"WARPGUARD_PTXAS": "/bin/false"}, "did not compile"),
        (LOAD_PTX, {"CUDA_DISABLE_PTX_JIT": 1}, "CUDA_DISABLE_PTX_JIT"),
        (
            WRAP.format(2, "ptx.fatbin") + "launch(function(make('cuModuleLoadData', wrapper)))",
            {},
            "must link",
        ),
        ("context(); launch(function(module('lto.fatbin'), ''))", {}, "LTO"),
        (
            "context(); launch(function(module('sm_100.cubin')))",
            {"FAKE_SMS": 103},
            "may rebuild it for sm_103",
        ),
        ("context(); launch(function(module('sm_80.cubin')))", {}, "no code that we know to fit sm_90"),
        ("context(); launch(function(module()))", {"FAKE_REFUSE": 1}, "refused its rewritten image"),
        (
            "bytes = image('sm_90.cubin'); bytes[49] = 61\n"
            "context(); launch(function(make('cuModuleLoadData', bytes)))",
            {"FAKE_SMS": 61},
            "cannot be analysed",
        ),
    ],
)
def test_what_cannot_be_covered_is_named(run, source, variables, cause):
    assert cause in reason(run(source, **variables).expect("incomplete", 1))


def test_an_exact_cubin_is_covered_from_sm_100(run):
    run("context(); launch(function(module('sm_100.cubin'), 'dispatch'))", FAKE_SMS=100).expect("pass", 1)


def test_an_uncovered_image_matters_only_if_it_runs(run):
    source = "context(); assert launch(function(module('kernels.ptx')), blocks=0) == 1"
    assert len(run(source, **NO_PTXAS).expect("pass", 0).events_of("fallback")) == 1


def test_bad_images_get_the_drivers_own_error(run):
    outcome = run("""
        handle = byref(c_void_p())
        print(cuda.cuModuleLoadData(handle, image('sm_90.cubin')))
        context()
        far, long = image('sm_90.cubin'), image('both.fatbin')
        far[40:48] = long[8:16] = (1 << 30).to_bytes(8, 'little')
        print(*(cuda.cuModuleLoadData(handle, each) for each in (far, long, b'junk', b'', None)))
        print(cuda.cuModuleLoad(handle, b'/nonexistent'), cuda.cuModuleLoad(handle, b'/dev/null'))
    """)
    assert outcome.expect("pass", 0).stdout == "201\n200 200 200 200 1\n301 200\n"


@pytest.mark.limit
def test_memory_stays_flat_as_images_come_and_go(run):
    source = """
        del os.environ['FAKE_DUMP']
        agent = Path(f'/proc/{os.getppid()}/stat').read_text().split()[3]
        def usage():
            return [(int((each / 'statm').read_text().split()[1]) * 4, len(os.listdir(each / 'fd')))
                    for each in (Path('/proc/self'), Path('/proc', agent))]
        context()
        bytes = image('sm_90.cubin')
        for turn in range(3000):
            before = usage() if turn == 1000 else turn and before
            bytes[len(bytes) - 9:-1] = turn.to_bytes(8, 'little')  # an alignment that nobody reads
            loaded = make('cuModuleLoadData', bytes)
            call('cuLaunch', function(loaded, 'dispatch'))
            call('cuModuleUnload', loaded)
        print(*(new - old for a, b in zip(before, usage()) for old, new in zip(a, b)))
    """
    outcome = run(source, ASAN_OPTIONS="quarantine_size_mb=1").expect("pass", 3000)
    assert outcome.report["images"]["analysed"] == 3000
    own_kib, own_fds, agent_kib, agent_fds = map(int, outcome.stdout.split())
    assert (own_fds, agent_fds < 8) == (0, True)
    assert max(own_kib, agent_kib) < 8000, "2,000 images are 30 MB"


@pytest.mark.parametrize(("variant", "verdict"), [(1, "pass"), (2, "incomplete")])
def test_a_kernel_that_can_launch_children_answers_for_its_image(run, compile_cuda, variant, verdict):
    source = KERNELS
    part = compile_cuda("wild.o", source, "-dc", "-arch=sm_90", f"-DWILD={variant}")
    linked = compile_cuda("wild.cubin", part, "-dlink", "-cubin", "-arch=sm_90")
    launch = f"context(); launch(function(module('{linked}'), '{{}}'))"
    assert run(launch.format("wild")).expect("incomplete", 1).kernels == {("wild", "unsupported"): 1}
    run(launch.format("parent")).expect(verdict, 1)
