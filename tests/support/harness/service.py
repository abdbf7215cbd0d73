"""An attested service that does what its test tells it."""

import time

import jwt

from support.harness.serve import eventually

# Runs each line that it is given, and answers with an empty one.
SERVICE = """
    dispatch = function(module(), "dispatch")
    print(flush=True)
    for line in sys.stdin:
        exec(line)
        print(flush=True)
"""
CLEAN, DIVERTED, MISSHAPEN = "launch(plain)", "launch(dispatch, divert)", "launch(plain, blocks=2)"


class Service:
    def __init__(self, site, server, *options, clock=None):
        self.site, command = site, site.script(SERVICE)
        self.prover = site.start(server, command, "--token-interval", "1", *options, clock=clock).started()
        self.finish = self.prover.finish

    def do(self, line):
        self.prover.process.stdin.write(line + "\n")
        self.prover.process.stdin.flush()
        self.prover.started()
        return self

    def claims(self):
        """Those of the token that lies in the file, also if it has expired."""
        token, key = self.prover.token(), (self.site.folder / "verifier.pub").read_text()
        return jwt.decode(token, key, algorithms=["EdDSA"], options={"verify_exp": False}) if token else {}

    def says(self, text):
        eventually(lambda: text in self.prover.stderr())

    def judged(self):
        """Waits for a token that covers all that has happened, and gives its claims."""
        launched = time.time()
        return eventually(
            lambda: ((claims := self.claims()).get("warpguard.judged_until") or 0) > launched and claims
        )


def kill(server):
    server.process.kill()
    server.process.wait()
