"""Starts verifiers on loopback, and provers with the fake driver."""

import contextlib
import hashlib
import http.client
import json
import os
import re
import signal
import socket
import ssl
import struct
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from support.fake_driver.fake_clock import Clock
from support.paths import ROOT

BEAT, HELLO, EVIDENCE, END, WELCOME, REFUSAL, RULING, DENY_ALL, TEXT, EVENTS = range(1, 11)
SUMMARY, REPORT, TOKEN, RESULT, ASK, CHALLENGE, STORED = range(11, 18)
PATIENCE = 120  # seconds: reached only when a test fails
PACKAGING = ROOT / "packaging"
METRICS = ("--metrics", "127.0.0.1:0")
PATIENT = str(PATIENCE * 1000)
SILENCE = 600  # seconds: a timeout that passes only when a clock leaps
SILENCE_MS = str(SILENCE * 1000)
STOPS = ("--on-verifier-loss", "stop")
WAITS = "launch(plain); call('cuCtxSynchronize'); print(flush=True); sys.stdin.read()"


def eventually(condition):
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return found


def stall(process):
    """Returns once every thread has stopped."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def endpoint_of(address):
    host, port = address.rsplit(":", 1)
    return host.strip("[]"), int(port)


def policy_of(site, model="model"):
    """The digest of a policy that is as `learn` wrote it."""
    return hashlib.sha256((site.folder / model / "policy.json").read_bytes()).hexdigest()


def hello_of(policy, version=1, level=None, session=""):
    start = struct.pack("<I", version) + bytes.fromhex(policy)
    if level is None:
        return start
    return start + struct.pack("<IIII32s512x", level, PATIENCE * 1000, 10, 1, session.encode())


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    report: dict
    events: list
    token: str

    def expect(self, verdict, status):
        assert (self.report["verdict"], self.status) == (verdict, status), self.stderr
        assert (self.events[-1]["event"], self.events[-1]["verdict"]) == ("end", verdict)
        return self


@dataclass
class Prover:
    process: subprocess.Popen
    stem: Path

    def started(self):
        """Waits for the command's first line."""
        assert self.process.stdout.readline() == "\n", self.stderr()
        return self

    def stderr(self):
        return self.stem.with_suffix(".err").read_text()

    def events(self):
        return [json.loads(line) for line in self.stem.with_suffix(".events").read_text().split("\n")[:-1]]

    def token(self):
        """The one that lies in the file now, if any."""
        with contextlib.suppress(FileNotFoundError):
            return self.stem.with_suffix(".jwt").read_text()
        return ""

    def wait(self):
        """The command's stdin stays open, so one that reads it has to be ended by the agent."""
        self.process.wait(PATIENCE)
        return self.finish()

    def finish(self):
        stdout, _ = self.process.communicate(timeout=PATIENCE)
        report = json.loads(self.stem.with_suffix(".json").read_text())
        token = self.stem.with_suffix(".jwt").read_text()
        return Outcome(self.process.returncode, stdout, self.stderr(), report, self.events(), token)


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    log_path: Path
    metrics_address: str = ""

    @property
    def endpoint(self):
        return endpoint_of(self.address)

    def log(self):
        return self.log_path.read_text()

    def logged(self, text):
        """Waits for a line with this text, and gives it."""
        return eventually(lambda: next((line for line in self.log().splitlines() if text in line), None))

    def get(self, path):
        """Gives the status and the body."""
        with contextlib.closing(http.client.HTTPConnection(self.metrics_address, timeout=PATIENCE)) as web:
            web.request("GET", path)
            response = web.getresponse()
            return response.status, response.read().decode()

    def reload(self):
        """Gives the line that tells how it went."""
        before = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        return eventually(lambda: re.search(".*reloaded.*\n", self.log()[before:]))[0]

    def peak_kib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0])


class Site:
    def __init__(self, warpguard, folder, environment):
        self.warpguard, self.folder, self.environment = warpguard, folder, environment
        self.processes, self.servers, self.closing = [], [], contextlib.ExitStack()

    def close(self):
        """A server that still runs must end cleanly, which under a sanitizer means with no leak."""
        self.closing.close()
        running = [server for server in self.servers if server.process.poll() is None]
        for process in self.processes:
            is_server = any(process is server.process for server in running)
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGTERM if is_server else signal.SIGKILL)
        for process in self.processes:
            with process:
                process.wait(PATIENCE)
        for server in running:
            assert server.process.returncode == 0, server.log()

    def steps(self, *steps):
        launcher = Path(self.environment["LD_LIBRARY_PATH"]) / "launcher"
        return [launcher, Path(self.environment["IMAGES"]) / "sm_90.cubin", *steps]

    @staticmethod
    def script(source):
        start = "import sys\nfrom fake_warps import *\nfrom fake_cuda import *\n"
        return [
            sys.executable,
            "-c",
            start + "context(); plain = function(module())\n" + textwrap.dedent(source),
        ]

    def tool(self, *arguments):
        return subprocess.run(
            [self.warpguard, *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def must(self, *arguments):
        done = self.tool(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def learn(self, command, model="model", host=("--host", "off")):
        """The model is exact, so that a launch with another grid is a violation."""
        self.must(
            "learn", "-o", model, "--generalize", "exact", *host, "--cache-dir", "cache", "--", *command
        )

    def new_clock(self):
        """For `clock=` in serve() and start()."""
        return Clock(self.folder / f"clock{len(self.processes)}")

    def reserve_address(self):
        """Until the site closes, the kernel gives this port only to one who names it."""
        holder = self.closing.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def spawn(self, arguments, stderr, stdin=subprocess.PIPE, clock=None):
        with stderr.open("w") as stream:
            process = subprocess.Popen(
                [self.warpguard, *arguments],
                cwd=self.folder,
                env=self.environment | (clock.variables(self.environment) if clock else {}),
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stream,
                text=True,
            )
        self.processes.append(process)
        return process

    def serve(self, *options, listen=None, model="model", store="results.db", clock=None):
        listen = listen or self.reserve_address()
        files = ["--model", model, "--key", "verifier.key", "--trust", "prover.pub", "--store", store]
        return self.serve_as(["serve", "--listen", listen, *files, "--timeout", PATIENT, *options], clock)

    def serve_as(self, arguments, clock=None):
        log = self.folder / f"server{len(self.processes)}.log"
        process = self.spawn(arguments, log, clock=clock)
        lines = [process.stdout.readline() for _ in range(1 + ("--metrics" in arguments))]
        assert lines[0].startswith("listening on "), log.read_text()
        address, *metrics_address = (line.split()[-1] for line in lines)
        self.servers.append(Server(process, address, log, *metrics_address))
        return self.servers[-1]

    def results(self, *options, store="results.db"):
        listed = json.loads(self.must("results", "list", "--store", store, "--format", "json", *options))
        assert listed["schema"] == "warpguard.results/1"
        return listed["sessions"]

    def result(self, session, store="results.db"):
        return json.loads(self.must("results", "show", "--store", store, session))

    def start(self, server, command, *options, trust="verifier.pub", host=("--host", "off"), **more):
        stem = self.folder / f"prover{len(self.processes)}"
        link = ["--verifier", server.address, "--verifier-timeout", PATIENT, "--trust", trust]
        files = ["--report", f"{stem}.json", "--events", f"{stem}.events", "--token", f"{stem}.jwt"]
        rest = ["--model", "model", "--key", "prover.key", "--cache-dir", "cache", *host, *options]
        arguments = ["attest", *link, *files, *rest, "--", *command]
        return Prover(self.spawn(arguments, stem.with_suffix(".err"), **more), stem)

    def attest(self, server, command, *options, **more):
        return self.start(server, command, *options, **more).finish()

    def connect(self, server):
        return self.closing.enter_context(socket.create_connection(server.endpoint, PATIENCE))

    def tls(self, key="prover"):
        """A client's settings, with OpenSSL's own certificate for the key."""
        making = [
            "openssl",
            "req",
            "-new",
            "-x509",
            "-key",
            f"{key}.key",
            "-subj",
            "/CN=test",
            "-out",
            "cert",
        ]
        subprocess.run(making, cwd=self.folder, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.load_cert_chain(self.folder / "cert", self.folder / f"{key}.key")
        return context

    def client(self, server, key="prover"):
        return Client(self.closing.enter_context(self.tls(key).wrap_socket(self.connect(server))))

    def proxy(self, server, **options):
        return self.closing.enter_context(contextlib.closing(Proxy(server, **options)))


class Client:
    """Speaks the protocol by hand."""

    def __init__(self, connection):
        self.connection = connection

    def send(self, kind, body=b""):
        for at in range(0, len(body) or 1, 1 << 16):
            piece = body[at : at + (1 << 16)]
            self.connection.sendall(struct.pack("<II", kind, len(piece)) + piece)

    def read(self, size):
        data = b""
        while len(data) < size:
            piece = self.connection.recv(size - len(data))
            assert piece, "the server hung up"
            data += piece
        return data

    def receive(self):
        kind, size = struct.unpack("<II", self.read(8))
        return kind, self.read(size)

    def hello(self, policy, version=1, level=None, session=""):
        self.send(HELLO, hello_of(policy, version, level, session))
        return self.receive()

    def report(self):
        text = b""
        while (message := self.receive())[0] != RESULT:
            text += message[1] if message[0] == REPORT else b""
        return json.loads(text)


class Proxy:
    """Carries one connection to a server, and records what the prover sent."""

    def __init__(self, server, piece=1 << 16, pause=0.0):
        self.server, self.piece, self.pause = server, piece, pause
        self.recording = b""
        self.taken, self.delivered = [0, 0], [0, 0]  # pieces, from the server and from the prover
        self.flowing = threading.Event()  # from the prover to the server
        self.flowing.set()
        self.listener = socket.create_server(("127.0.0.1", 0))
        # A small window and small segments keep the kernel from holding much.
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.carry, daemon=True).start()

    def close(self):
        self.flowing.set()
        self.listener.close()

    def await_traffic(self):
        """Waits until each side has been given something that had not reached us before."""
        before = list(self.taken)
        eventually(lambda: all(now > then for now, then in zip(self.delivered, before, strict=True)))

    def carry(self):
        with self.listener.accept()[0] as prover, socket.create_connection(self.server.endpoint) as server:
            back = threading.Thread(target=self.pump, args=(server, prover, False), daemon=True)
            back.start()
            self.pump(prover, server, True)
            back.join()

    def pump(self, source, target, from_prover):
        with contextlib.suppress(OSError):
            while data := source.recv(self.piece):
                self.taken[from_prover] += 1
                if from_prover:
                    self.recording += data
                    self.flowing.wait()
                target.sendall(data)
                self.delivered[from_prover] += 1
                time.sleep(self.pause)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)
