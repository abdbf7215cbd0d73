"""What months do to a service's outputs: logs are rotated, their readers stall, and disks fill."""

import json
import os
import resource
import signal

import pytest

from support.harness.serve import PATIENCE, eventually
from support.harness.service import CLEAN, DIVERTED, MISSHAPEN, Service, kill


def violations(events):
    return [event["class"] for event in events if event["event"] == "violation"]


@pytest.mark.parametrize("returns", [True, False])
def test_a_violation_is_an_event_at_once_and_once_with_no_verifier(site, server, returns):
    service = Service(site, server, "--verifier-wait", str(PATIENCE * returns))
    service.do(MISSHAPEN).judged()
    kill(server)
    service.says("lost the verifier")
    service.do(DIVERTED)
    eventually(lambda: violations(service.prover.events()) == ["E", "B"])
    if returns:
        site.serve(listen=server.address)
    assert violations(service.finish().expect("violation", 86).events) == ["E", "B"]


@pytest.mark.parametrize(
    "rotate",
    [lambda path: path.rename(f"{path}.1"), os.unlink, lambda path: os.truncate(path, 0)],
    ids=["moved", "removed", "emptied"],
)
def test_events_go_on_at_their_path_after_a_rotation(site, server, rotate):
    service = Service(site, server, "--record-arguments").do(CLEAN)
    service.judged()
    path = service.prover.stem.with_suffix(".events")
    rotate(path)
    events = service.do(DIVERTED).finish().expect("violation", 86).events
    assert (violations(events), events[0]["event"] != "start") == (["B"], True)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("ending", [".events", ".jwt"])
def test_a_link_that_takes_an_outputs_place_is_not_followed(site, server, ending, link):
    service = Service(site, server).do(CLEAN)
    service.judged()
    other = site.folder / "other"
    other.write_text("not ours\n")
    link(other, site.folder / "link")
    (site.folder / "link").rename(service.prover.stem.with_suffix(ending))
    service.do(DIVERTED).prover.process.communicate(timeout=PATIENCE)
    assert (service.prover.process.returncode, other.read_text()) == (86, "not ours\n")


def test_events_that_have_nowhere_to_go_fail_the_run(site, server):
    (site.folder / "logs").mkdir()
    script = site.script("import shutil; shutil.rmtree('logs')")
    done = site.tool("run", "--events", "logs/events", "--cache-dir", "cache", "--", *script)
    assert (done.returncode, "not all events could be written" in done.stderr) == (125, True), done.stderr


def test_a_pass_does_not_stay_in_a_file_that_cannot_be_replaced(site, server):
    service = Service(site, server).do(CLEAN)
    assert service.judged()["warpguard.verdict"] == "pass"
    resource.prlimit(service.prover.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    service.do(DIVERTED)
    eventually(lambda: not service.prover.token())
    resource.prlimit(service.prover.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(lambda: service.claims().get("warpguard.verdict") == "violation")


def test_a_pass_does_not_stay_if_the_last_token_cannot_be_written(site, server):
    service = Service(site, server, "--token-interval", "3600")
    eventually(service.prover.token)
    resource.prlimit(service.prover.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    service.prover.process.communicate(timeout=PATIENCE)
    assert (service.prover.process.returncode, service.prover.token()) == (125, "")


@pytest.fixture(params=[".err", ".events"])
def ending(request):
    return request.param


@pytest.fixture
def reader(site, server, ending):
    """The end from which to read the next prover's output of that ending, which is a full pipe."""
    pipe = site.folder / f"prover{len(site.processes)}{ending}"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as reader:
        while reader.write(b"\n" * 4096):
            pass
        yield reader


@pytest.mark.usefixtures("reader")
def test_a_stalled_reader_holds_up_no_report_and_a_signal_ends_the_wait(site, server):
    prover = Service(site, server).do(DIVERTED).prover
    prover.process.stdin.close()
    eventually(prover.stem.with_suffix(".json").exists)
    prover.process.terminate()
    assert prover.process.wait(PATIENCE) == 86


def test_a_stalled_reader_holds_up_no_token_and_no_signal_and_loses_no_line(site, server, ending, reader):
    service = Service(site, server).do(CLEAN)
    service.judged()
    kill(server)
    site.serve(listen=server.address)
    assert service.do("import os; os.system('true')").judged()["warpguard.verdict"] == "pass"
    assert service.do(DIVERTED).judged()["warpguard.verdict"] == "violation"
    service.prover.process.send_signal(signal.SIGTERM)
    eventually(lambda: service.claims()["warpguard.ended"])
    text = bytearray()
    last = b"warpguard: violation: " if ending == ".err" else b'"event": "end"'
    eventually(lambda: text.extend(reader.read(1 << 20) or b"") or last in text)
    assert service.prover.process.wait(PATIENCE) == 86
    assert b"lost the verifier" in text
    if ending == ".events":
        assert violations(map(json.loads, text.strip().splitlines())) == ["B"]
    else:
        assert text.count(b"violation (class B)") == 1
