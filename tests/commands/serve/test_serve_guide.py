"""The commands of docs/guides/service.md, of its systemd unit and of its Deployment run as they are written,
with their addresses moved to free ports of loopback. Neither systemd nor a cluster runs them here."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from support.harness.confinement import needs_root
from support.harness.serve import METRICS, PACKAGING, PATIENCE, eventually
from support.paths import FAKE_DRIVER, ROOT

UNIT = PACKAGING / "systemd" / "warpguard-attested.service"
DEPLOYMENT = yaml.safe_load((PACKAGING / "kubernetes" / "service.yaml").read_text())
APP = """import ctypes, os
from fake_cuda import *
scorer = ctypes.CDLL(os.path.dirname(__file__) + "/scorer/libscorer.so")
def app(request, respond):
    if request["PATH_INFO"] == "/crash":
        ctypes.string_at(0)
    context(); launch(function(module()))
    respond("200 OK", [])
    return [b"answer %d from user %d\\n" % (scorer.answer(), os.getuid())]
"""


def build_scorer(folder, answer):
    folder.mkdir(parents=True)
    source = f"int answer(void) {{ return {answer}; }}"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libscorer.so"]
    subprocess.run(command, input=source, text=True, check=True)
    return folder / "libscorer.so"


@pytest.fixture
def shell(open_folder, warpguard, required_tool, tmp_path):
    """shell(script) starts bash in a folder that holds release-1. pip finds only version 2 of `scorer`."""
    required_tool("curl"), required_tool("/usr/bin/gunicorn")
    build_scorer(open_folder / "release-1/scorer", 1)
    (open_folder / "release-1/app.py").write_text(APP)
    shutil.copy(FAKE_DRIVER / "fake_cuda.py", open_folder / "release-1")
    with zipfile.ZipFile(tmp_path / "scorer-2-py3-none-any.whl", "w") as wheel:
        wheel.write(build_scorer(tmp_path / "scorer", 2), "scorer/libscorer.so")
        wheel.writestr("scorer-2.dist-info/METADATA", "Metadata-Version: 2.1\nName: scorer\nVersion: 2\n")
        wheel.writestr("scorer-2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("scorer-2.dist-info/RECORD", "")
    environment = {
        "PATH": f"{warpguard.parent}:{Path(sys.executable).parent}:/usr/bin:/bin",
        "LD_LIBRARY_PATH": str(open_folder),
        "IMAGES": str(open_folder),
        # A worker that is told to stop as it is forked misses that, and would be waited for.
        "GUNICORN_CMD_ARGS": "--graceful-timeout 2",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
    }
    started = []

    def start(script, **variables):
        options = {"cwd": open_folder, "env": {**environment, **variables}, "start_new_session": True}
        started.append(
            subprocess.Popen(["bash", "-ec", script], stdout=subprocess.PIPE, text=True, **options)
        )
        return started[-1]

    yield start
    for process in started:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def output_of(process):
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0, output
    return output


def guide_steps(site):
    """The guide's blocks of commands."""
    text = (ROOT / "docs/guides/service.md").read_text()
    moved = {address: site.reserve_address() for address in set(re.findall(r"127\.0\.0\.1:\d+", text))}
    text = re.sub(r"127\.0\.0\.1:\d+", lambda address: moved[address[0]], text)
    return re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)


def ask(shell, address, path="/"):
    curl = shell(f"curl -s {address}{path}")
    return curl.communicate(timeout=PATIENCE)[0]


@needs_root
def test_the_guide(shell, site, open_folder):
    after = """
        warpguard results list --store results.db --format json > listed.json
        PYTHONPATH=release-1 warpguard attest --model models/web-2 --cache-dir cache --report old.json -- \
            /usr/bin/python3 -c 'import app' || test $? = 86
    """
    output = output_of(
        shell("exec 2>&1\ntrap 'kill $(jobs -p) || true' EXIT\n" + "".join(guide_steps(site)) + after)
    )
    assert re.findall(r"answer (\d) from user 33", output) == list("11122"), output
    sessions = json.loads((open_folder / "listed.json").read_text())["sessions"]
    assert [(each["name"], each["verdict"]) for each in sessions] == [("web", "pass")] * 3
    assert len({each["prover"] for each in sessions}) == 2
    assert (open_folder / "web.jwt").read_text().count(".") == 2
    (violation,) = json.loads((open_folder / "old.json").read_text())["violations"]
    assert (violation["class"], "libscorer.so" in json.dumps(violation)) == ("A", True)


@pytest.fixture
def verifier(shell, site, open_folder):
    """A verifier with the model that the guide's first step learns."""
    output_of(shell(guide_steps(site)[0]))
    for name in ("prover.key", "verifier.pub"):
        shutil.copy(site.folder / name, open_folder)
    return site.serve(*METRICS, model=open_folder / "models")


@needs_root
def test_the_unit_gets_ready_counts_a_crashed_worker_and_stops(shell, site, verifier, open_folder):
    address = site.reserve_address()
    settings = dict(re.findall(r"^(\w+)=(.*)$", UNIT.read_text().replace("127.0.0.1:8000", address), re.M))
    options = re.sub(r"127\.0\.0\.1:\d+", verifier.address, guide_steps(site)[2].split("start()")[0])
    script = f"{options.replace('web-a', 'prover')}exec env $(cat service.env) {settings['ExecStart']}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(open_folder / "notify"))
        manager.settimeout(PATIENCE)
        service = shell("ulimit -c 0\n" + script, NOTIFY_SOCKET=manager.getsockname())
        assert manager.recv(100).startswith(b"READY=1")
    ask(shell, address, "/crash")
    eventually(lambda: "\nwarpguard_workers_crashed_total 1\n" in verifier.get("/metrics")[1])
    subprocess.run(settings["ExecReload"], shell=True, env={"MAINPID": str(service.pid)}, check=True)
    eventually(lambda: "answer 1" in ask(shell, address))
    service.terminate()
    output_of(service)
    events = [json.loads(line) for line in (open_folder / "web.events").read_text().splitlines()]
    assert [each["signal"] for each in events if each["event"] == "crash"] == [signal.SIGSEGV]
    assert (events[-1]["verdict"], events[-1]["crashes"]) == ("pass", 1)


@needs_root
def test_the_deployment_gets_ready_with_its_capabilities(shell, site, verifier, open_folder, build_dir):
    pod, address = DEPLOYMENT["spec"]["template"]["spec"], site.reserve_address()
    (install,), (web, verdict) = pod["initContainers"], pod["containers"]
    places = {
        "/var/cache/warpguard": "empty",
        "/etc/warpguard/(key/|trust/|)": "",
        r"(?<![\w/])/warpguard": str(open_folder / "copy"),
        "/opt/warpguard": str(build_dir),
        "warpguard-verifier:7433": verifier.address,
        "0.0.0.0:8000": address,
    }

    def moved(text):
        for old, new in places.items():
            text = re.sub(old, new, text)
        return text

    def is_ready():
        probe = shell(
            moved(verdict["readinessProbe"]["exec"]["command"][-1]), STORE=str(site.folder / "results.db")
        )
        return probe.wait(PATIENCE) == 0

    output_of(shell("mkdir -m 777 copy empty; " + moved(install["command"][-1])))
    assert not is_ready()
    kept = "".join(f",+{name.lower()}" for name in web["securityContext"]["capabilities"]["add"])
    line = moved(" ".join(web["command"] + web["args"]))
    variables = {each["name"]: moved(each["value"]) for each in web["env"]}
    service = shell(
        f"exec setpriv --nnp --bounding-set=-all{kept} {line}", PYTHONPATH="release-1", **variables
    )
    eventually(lambda: ask(shell, address) == "answer 1 from user 65532\n")
    eventually(is_ready)
    service.terminate()
    output_of(service)


@pytest.mark.parametrize("version", ["1.31", "1.37"])
def test_the_deployment_fits_the_schemas(version):
    kubernetes_validate.validate(DEPLOYMENT, version, strict=True)
