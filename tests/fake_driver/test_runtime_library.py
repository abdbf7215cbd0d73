"""The preloaded library itself: what it needs, what it exports, and whether it agrees with cuda.h."""

import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
STARTERS = (
    "execl execle execlp execv execve execveat execvp execvpe fexecve posix_spawn posix_spawnp system popen"
)
HOST_HOOKS = """__gmon_start__ _Fork pthread_cancel pthread_setcanceltype pthread_sigmask sigprocmask
    sigaction __sigaction signal bsd_signal ssignal sysv_signal __sysv_signal sigset sigignore siginterrupt"""


@pytest.fixture
def runtime(build_dir):
    return build_dir / "lib" / "libwarpguard-runtime.so"


def test_it_needs_glibc_alone(runtime):
    needed = re.findall(r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", runtime], text=True))
    assert "libc.so.6" in needed
    assert all(name.startswith(("libc.", "libdl.", "libpthread.", "ld-linux")) for name in needed)


def test_it_exports_only_what_it_interposes(runtime):
    names = subprocess.check_output(["nm", "-D", "--defined-only", "-j", runtime], text=True).split()
    assert {name for name in names if not re.match("cu[A-Z]", name)} == {
        "__asan_default_options",
        "_exit",
        "_Exit",
        "dlclose",
        "dlopen",
        "dlmopen",
        "dlsym",
        "dlvsym",
        "warpguard_runtime_mark",
        *STARTERS.split(),
        *HOST_HOOKS.split(),
    }


def test_our_declarations_agree_with_cuda_h(nvcc, tmp_path):
    flags = ["-x", "c", "-c", f"-I{HERE.parent.parent / 'src'}", "-Wno-deprecated-gpu-targets"]
    done = subprocess.run(
        [nvcc, *flags, HERE / "against_cuda_h.cu", "-o", tmp_path / "x.o"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


# Calls that are named like those that matter, and need no wrapper: they run no kernel and change no shape.
HARMLESS = """cuLaunchHostFunc cuFuncLoad cuFuncIsLoaded cuModuleGetLoadingMode cuGraphExecGetFlags
    cuFuncSetCacheConfig cuFuncSetSharedMemConfig cuKernelSetCacheConfig"""
MATTERS = r"Launch|Load|Unload|GraphExec|Instantiate|BeginCapture|(Func|Kernel)Set"
OTHER_NODES = r"cuGraphExec(Mem|Host|Event|External|Batch)"


def test_every_call_and_form_in_cuda_h_that_matters_has_a_wrapper(runtime, nvcc, tmp_path):
    (tmp_path / "x.c").write_text("#include <cuda.h>\n")
    command = [nvcc, "-E", "-Wno-deprecated-gpu-targets", tmp_path / "x.c"]
    text = "".join(
        subprocess.check_output([*command, *flags], text=True)
        for flags in ([], ["-D__CUDA_API_VERSION_INTERNAL"], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"])
    )
    theirs = set(re.findall(r"(?<!inline )CUresult +(cu\w+) *\(", text))
    names = subprocess.check_output(["nm", "-D", "--defined-only", "-j", runtime], text=True).split()
    ours = {name for name in names if name.startswith("cu")}

    def base(name):
        return re.sub(r"(_v\d)?(_pt..)?$", "", name)

    wanted = {base(name) for name in theirs if re.search(MATTERS, name) and not re.match(OTHER_NODES, name)}
    wanted = wanted - set(HARMLESS.split()) | {base(name) for name in ours}
    assert {name for name in theirs if base(name) in wanted} == ours
