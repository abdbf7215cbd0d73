"""Options that come from the environment."""

import json

import pytest


@pytest.mark.parametrize("ending", ["", "\r"], ids=["clean", "from-crlf"])
def test_attest_needs_no_option_on_its_command_line(lab, ending):
    lab.learn(lab.script("launch(plain)"))
    for name in ("own", "other"):
        lab.tool("keygen", "-o", name)
    variables = {
        "WARPGUARD_MODEL": "model",
        "WARPGUARD_HOST": "off",
        "WARPGUARD_CACHE_DIR": "cache",
        "WARPGUARD_REPORT": "a:b.json",
        "WARPGUARD_ERROR_EXITCODE": "7",
        "WARPGUARD_KEY": "own.key",
        "WARPGUARD_TRUST": "other.pub:own.pub",
        "WARPGUARD_RECORD_ARGUMENTS": "true",
        "WARPGUARD_LEVEL": "",
    }
    lab.run.environment.update({name: value + ending for name, value in variables.items()})
    command = lab.run.python(lab.script("launch(plain, blocks=2)"))
    done = lab.tool("attest", "--", *command)
    report = json.loads((lab.folder / "a:b.json").read_text())
    assert (done.returncode, report["level"], report["command"]) == (7, "check", command), done.stderr


def test_the_command_line_wins_and_the_command_inherits_neither(run):
    variables = {"WARPGUARD_MODE": "no mode", "WARPGUARD_PROFILE": "full", "WARPGUARD_STRICT": "0"}
    outcome = run(["env"], "--mode", "detect", **variables).expect("pass", 0)
    assert (outcome.report["mode"], outcome.report["profile"]) == ("detect", "full")
    assert not variables.keys() & {line.split("=")[0] for line in outcome.stdout.splitlines()}


def test_the_runtimes_own_variables_are_no_options(run):
    """They would be taken for options by a warpguard that the command starts."""
    lines = run(["env"], "--host", "on").stdout.splitlines()
    added = {line.split("=")[0] for line in lines if line.startswith("WARPGUARD_")} - run.environment.keys()
    assert added == {"WARPGUARD_SOCKET", "WARPGUARD_WAY", "WARPGUARD_TRACER"}


@pytest.mark.parametrize(
    ("verb", "name", "value", "words"),
    [
        ("run", "WARPGUARD_MODE", "stop", "--mode takes 'enforce' or 'detect', not 'stop'"),
        ("run", "WARPGUARD_STRICT", "perhaps", "--strict takes 1, true, 0 or false"),
        ("serve", "WARPGUARD_LISTEN", "nowhere", "--listen"),
    ],
)
def test_a_bad_value_names_its_variable(lab, verb, name, value, words):
    lab.run.environment[name] = value
    done = lab.tool(verb)
    assert (done.returncode, f"{name}: {words}" in done.stderr) == (2, True), done.stderr
