"""The EAR token, as PyJWT reads it."""

import base64
import json
import shutil
import socket
import time
from pathlib import Path

import jwt
import pytest

from support.harness.serve import END, eventually, policy_of

GOOD, BAD, NONE = "affirming", "contraindicated", "none"


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode(site, token, key="verifier", **options):
    return jwt.decode(token, (site.folder / f"{key}.pub").read_text(), algorithms=["EdDSA"], **options)


def statuses(site, outcome):
    claims = decode(site, outcome.token)
    assert claims["warpguard.verdict"] == outcome.report["verdict"]
    return tuple(claims["submods"][part]["ear.status"] for part in ("host", "launches", "gpu"))


def test_the_claims(site, server):
    began = int(time.time())
    outcome = site.attest(server, site.steps("once"), "--name", 'démo "1"').expect("pass", 0)
    claims = decode(site, outcome.token)
    policy = f"policy:warpguard/sha256:{policy_of(site)}"
    verifier = {"developer": "WarpGuard", "build": site.must("--version").strip()}

    def part(status):
        dotted = {"ear.status": status, "ear.appraisal-policy-id": policy}
        return {**dotted, "ear_status": status, "ear_appraisal_policy_ids": [policy]}

    judged_until, coverage = claims["warpguard.judged_until"], claims["warpguard.coverage"]
    assert began <= judged_until <= claims["iat"] <= time.time()
    assert sum(coverage.pop("kernels").values()) == 1
    assert claims == {
        "eat_profile": "tag:github.com,2023:veraison/ear",
        "iat": claims["iat"],
        "exp": judged_until + 300,
        "jti": site.results()[0]["id"],
        "sub": outcome.report["signer"],
        "eat_nonce": base64url(bytes.fromhex(outcome.report["nonce"])[:32]),
        "ear.verifier-id": verifier,
        "ear_verifier_id": verifier,
        "submods": {"host": part(NONE), "launches": part(GOOD), "gpu": part(GOOD)},
        "warpguard.verdict": "pass",
        "warpguard.name": 'démo "1"',
        "warpguard.hostname": socket.gethostname(),
        "warpguard.model": policy_of(site),
        "warpguard.level": "check",
        "warpguard.mode": "detect",
        "warpguard.ended": True,
        "warpguard.judged_until": judged_until,
        "warpguard.coverage": {
            "processes": 1,
            "launches": 1,
            "generated_launches": 0,
            "host_modules": 0,
            "gaps": 0,
        },
        "warpguard.violations": None,
        "warpguard.host": None,
    }


def test_a_token_can_name_the_profile_of_the_ietf(site):
    token = site.attest(site.serve("--token-profile", "ietf"), site.steps("once")).token
    assert decode(site, token)["eat_profile"] == "tag:ietf.org,2026:rats/ear#04"


def test_a_running_command_has_a_token_and_never_an_earlier_runs(site, server):
    earlier = site.attest(server, site.steps("once")).token
    (site.folder / "kept.jwt").write_text(earlier)
    prover = site.start(server, ["sh", "-c", "cat kept.jwt; echo; cat"], "--token", "kept.jwt")
    assert earlier not in prover.process.stdout.readline()
    eventually((site.folder / "kept.jwt").exists)
    claims = decode(site, (site.folder / "kept.jwt").read_text())
    assert (claims["jti"], claims["warpguard.ended"]) == (site.results()[1]["id"], False)
    assert claims["exp"] == claims["warpguard.judged_until"] + 30
    assert (site.folder / "kept.jwt").stat().st_mode & 0o777 == 0o600


def test_a_file_that_holds_no_token_is_not_lost(site, server):
    (site.folder / "notes").write_text("mine")
    site.start(server, ["cat"], "--token", "notes")
    eventually(lambda: next(site.folder.glob("notes.*.old"), None))
    assert [path.read_text() for path in site.folder.glob("notes.*.old")] == ["mine"]


def test_the_header_names_the_verifiers_key(site):
    fingerprint = site.must("keygen", "-o", "second").split()[-1]
    outcome = site.attest(site.serve("--key", "second.key"), site.steps("once"), trust="second.pub")
    assert jwt.get_unverified_header(outcome.token) == {"alg": "EdDSA", "typ": "JWT", "kid": fingerprint}


def test_a_changed_token_and_another_key_are_rejected(site, server):
    token = site.attest(server, site.steps("deep")).expect("violation", 86).token
    header, _, signature = token.split(".")
    changed = base64url(json.dumps({**decode(site, token), "warpguard.verdict": "pass"}).encode())
    with pytest.raises(jwt.InvalidSignatureError):
        decode(site, f"{header}.{changed}.{signature}")
    with pytest.raises(jwt.InvalidSignatureError):
        decode(site, token, key="prover")


def test_a_token_expires(site):
    token = site.attest(site.serve("--token-lifetime", "100"), site.steps("once")).token
    claims = decode(site, token)
    assert claims["exp"] == claims["warpguard.judged_until"] + 100
    with pytest.raises(jwt.ExpiredSignatureError):
        decode(site, token, leeway=-101, options={"verify_iat": False})


def test_the_part_at_fault_is_named_and_no_other_is_affirmed(site, server):
    for source, wanted in [
        ("launch(plain, blocks=2)", (NONE, BAD, NONE)),
        ("launch(function(module(), 'dispatch'), divert)", (NONE, NONE, BAD)),
        ("launch(unseen())", (NONE, NONE, NONE)),
    ]:
        assert statuses(site, site.attest(server, site.script(source))) == wanted, source


def test_a_session_with_no_evidence_affirms_nothing(site, server):
    client = site.client(server)
    client.hello(policy_of(site))
    client.send(END)
    client.report()
    claims = decode(site, site.result(site.results()[0]["id"])["token"])
    assert (claims["warpguard.verdict"], claims["warpguard.level"]) == ("incomplete", None)
    assert {part["ear.status"] for part in claims["submods"].values()} == {NONE}


def test_a_part_of_which_nothing_was_seen_is_not_affirmed(site, server):
    for command in (["true"], site.script("pass")):
        assert statuses(site, site.attest(server, command).expect("pass", 0)) == (NONE, NONE, NONE)


def test_a_gpu_whose_kernels_were_all_excluded_is_not_affirmed(site, server):
    for pattern, gpu in (".", NONE), ("no_such_kernel", GOOD):
        outcome = site.attest(
            server, site.steps("once"), "--level", "function", "--kernel-name-exclude", pattern
        )
        assert statuses(site, outcome.expect("pass", 0)) == (NONE, GOOD, gpu)


def test_a_traced_program_that_launches_has_every_part_affirmed(site):
    site.learn(site.steps("once"), host=())
    assert statuses(site, site.attest(site.serve(), site.steps("once"), host=())) == (GOOD, GOOD, GOOD)


def test_a_host_that_ran_untraced_is_not_affirmed(site):
    site.learn(["true"], host=())
    path = site.folder / "model" / "policy.json"
    path.write_text(path.read_text().replace('"program": true', '"program": false'))
    site.learn(site.steps("once"), host=())
    outcome = site.attest(site.serve(), ["true"], host=()).expect("pass", 0)
    assert statuses(site, outcome) == (NONE, NONE, NONE)
    assert decode(site, outcome.token)["warpguard.host"]["untraced"] == {"count": 1, "names": ["true"]}


def test_the_token_names_what_the_host_did_not_judge_and_a_changed_library_is_refused(site):
    built, library = Path(site.environment["LD_LIBRARY_PATH"]), site.folder / "libanswer.so"
    shutil.copy(built / "libhost_library.so", library)
    command = [built / "host_program", f"start={built / 'static_program'}", f"load={library}"]
    site.learn(command, host=())
    server = site.serve()
    outcome = site.attest(server, [*command, f"load={built / 'libother_host_library.so'}"], host=())
    claim = decode(site, outcome.expect("pass", 0).token)["warpguard.host"]
    assert {key: each["names"] for key, each in claim.items()} == {
        "untraced": ["static_program"],
        "unmeasured": [],
        "unfollowed": ["static_program"],
        "unknown_libraries": ["libother_host_library.so"],
        "varying_libraries": [],
        "rewritten_libraries": [],
        "interpreters": [],
    }
    shutil.copy(built / "libother_host_library.so", library)
    assert statuses(site, site.attest(server, command, host=()).expect("violation", 86)) == (BAD, NONE, NONE)


def test_the_host_has_its_own_part(site):
    built, program = Path(site.environment["LD_LIBRARY_PATH"]), site.folder / "program"
    shutil.copy(built / "host_program", program)
    site.learn([program], host=())
    server = site.serve()
    assert statuses(site, site.attest(server, [program], host=())) == (GOOD, NONE, NONE)
    shutil.copy(built / "other_host_program", program)
    assert statuses(site, site.attest(server, [program], host=())) == (BAD, NONE, NONE)
