"""`learn --targets seen`. The kernels run in the interpreter, with the probes and checks that the agent made.

Handler n gives 10 x + n, so `first` prints 11 + n, and `second` 21 + n.
"""

import json
import shutil
import subprocess
from functools import partial

import jsonschema
import pytest

from support.harness.swaps import swaps_of
from support.paths import DOCS

SEEN = ("--targets", "seen")
DETECT = ("--mode", "detect")
CLEAN, CLEAN_OUTPUT = ("first:0,1", "jump:0,2"), "first 11 12\njump 30 32\n"
SWAPPED, SWAPPED_OUTPUT = ("first:0,2", "jump:1"), "first 11 13\njump 31\n"
ADVICE = "The compiler allows this target, but no learned run took it."

each_build = pytest.mark.parametrize("build", ["whole", "linked"])
pytestmark = pytest.mark.usefixtures("nvdisasm")


@pytest.fixture
def swaps(compile_cuda, cache_dir, build):
    return swaps_of(compile_cuda, cache_dir, build)


@pytest.fixture(scope="module")
def learned():
    return {}


@pytest.fixture
def narrowed(lab, swaps, build, learned):
    """A lab whose model has seen the clean run."""
    if build not in learned:
        outcome = lab.learn(swaps(*CLEAN), *SEEN).expect("pass", 2)
        assert outcome.stdout == CLEAN_OUTPUT
        assert "2 indirect transfers narrowed to 4 targets; 1 never ran" in outcome.stderr
        learned[build] = lab.model.rename(lab.folder / "learned")
    shutil.copytree(learned[build], lab.model)
    return lab


def rules(lab):
    return json.loads(lab.policy())["targets"]


def sets(lab):
    """Each rule's function, with its targets."""
    return sorted((rule["at"].split("+")[0], rule.get("to", [])) for rule in rules(lab))


def set_of(lab, function):
    (names,) = [names for name, names in sets(lab) if name == function]
    return names


def edit(lab, function, **members):
    policy = json.loads(lab.policy())
    next(rule for rule in policy["targets"] if rule["at"].startswith(function)).update(members)
    (lab.model / "policy.json").write_text(json.dumps(policy))


def under_model(lab, command, *options):
    return lab.run(command, "--model", lab.model, *options)


def unseen(outcome):
    return [violation["unseen"]["to"] for violation in outcome.report["violations"]]


def launching(swaps, *kernels):
    """Launches kernels, which then do nothing."""
    return f"""
        context(); loaded = module('{swaps()[2]}')
        for name in {kernels}:
            cuda.cuLaunchKernel(function(loaded, name), 1, 1, 1, 32, 1, 1, 0, None, None, None)
    """


@each_build
def test_a_swap_takes_effect_and_passes_unless_the_model_narrows(lab, swaps):
    native = subprocess.run(swaps(*SWAPPED), env=lab.run.environment, capture_output=True, text=True)
    assert native.stdout == SWAPPED_OUTPUT
    lab.learn(launching(swaps, "first", "jump"))
    assert "targets" not in json.loads(lab.policy())
    assert under_model(lab, swaps(*SWAPPED)).expect("pass", 2).stdout == SWAPPED_OUTPUT


@each_build
def test_run_stops_a_swap_and_passes_its_clean_twin(narrowed, swaps):
    """The cache has the wide checks first, and the narrowed ones for the second run."""
    assert narrowed.run(launching(swaps, "first")).report["cache"]["misses"] == 1
    clean = under_model(narrowed, swaps(*CLEAN, "first:0:3")).expect("pass", 3)
    assert (clean.stdout, clean.report["cache"]["hits"]) == (CLEAN_OUTPUT + "first 113\n", 0)
    stopped = under_model(narrowed, swaps(*SWAPPED)).expect("violation", 1, 86)
    (violation,) = stopped.report["violations"]
    assert (stopped.stdout, stopped.report["cache"]["hits"]) == ("", 1)
    assert [violation[key] for key in ("class", "expected", "observed", "lanes", "stopped")] == [
        "B",
        "one of 2 targets (seen)",
        "handler_2+0x0",
        0xAAAAAAAA,
        True,
    ]
    assert ADVICE in stopped.stderr
    listing = narrowed.tool("cache", "list", "--cache-dir", "cache").stdout
    assert listing.count("targets=seen") == 1


@each_build
@pytest.mark.parametrize("level", ["check", "function", "block"])
def test_attest_and_verify_report_swaps_alone_and_accept_allows_them(narrowed, swaps, level):
    outcome = narrowed.attest_and_verify(swaps(*CLEAN, *SWAPPED), "--level", level).expect("violation", 4, 86)
    call, jump = outcome.report["violations"]
    assert (outcome.stdout, outcome.report["gaps"]) == (CLEAN_OUTPUT + SWAPPED_OUTPUT, [])
    assert (call["kind"], call["observed"], call["lanes"]) == ("indirect_call", "handler_2+0x0", 0xAAAAAAAA)
    assert (jump["kind"], jump["unseen"]["to"]) == ("indirect_jump", [jump["observed"]])
    assert ADVICE in outcome.stderr

    done = narrowed.tool("policy", "accept", "model", "report.json")
    assert (done.returncode, "may go to handler_2\n" in done.stdout) == (0, True)
    assert set_of(narrowed, "apply") == ["handler_0", "handler_1", "handler_2"]
    assert narrowed.tool("policy", "check", "model").returncode == 0
    assert "0 accepted, 2 allowed already" in narrowed.tool("policy", "accept", "model", "report.json").stdout
    if level != "check":
        assert narrowed.verify()[0] == 0


@pytest.mark.parametrize("build", ["whole"])
@pytest.mark.parametrize("generated", [False, True])
def test_a_traced_swap_is_reported_though_its_kernel_never_ends(narrowed, swaps, generated):
    policy = json.loads(narrowed.policy()) | {"generated": {"allow": generated}}
    (narrowed.model / "policy.json").write_text(json.dumps(policy))
    narrowed.run.environment["CUT_SHORT"] = "1"
    clean, swapped = (narrowed.attest(swaps(step), "--level", "function") for step in ("jump:0", "jump:1"))
    assert (clean.report["verdict"], swapped.report["verdict"]) == ("incomplete", "violation")
    assert len(unseen(swapped)) == 1


@pytest.mark.parametrize("build", ["linked"])
def test_attest_can_stop_a_swap(narrowed, swaps):
    outcome = narrowed.attest_and_verify(swaps("jump:1"), "--mode", "enforce").expect("violation", 1, 86)
    assert (outcome.stdout, outcome.report["violations"][0]["stopped"]) == ("", True)
    assert narrowed.tool("verify", "--model", "model", "--report", "r.html", "evidence").returncode == 1
    assert ADVICE in (narrowed.folder / "r.html").read_text()


@each_build
def test_the_verifier_passes_no_set_that_is_wider_than_its_models(narrowed, swaps):
    command, narrow = launching(swaps, "first"), narrowed.policy()
    narrowed.attest_and_verify(command).expect("pass", 1)
    edit(narrowed, "apply", to="any")
    assert narrowed.verify()[0] == 0
    for wider in "any", ["handler_0", "handler_1", "handler_3"]:
        edit(narrowed, "apply", to=wider)
        narrowed.attest(command, "--save", narrowed.evidence).expect("pass", 1)
        (narrowed.model / "policy.json").write_text(narrow)
        status, report = narrowed.verify()
        assert (status, "a target that this model has not seen" in report["gaps"][0]["reason"]) == (3, True)


@each_build
def test_learning_again_widens_the_sets_with_no_option(narrowed, swaps, build):
    """Only a linked image has one `apply` for both kernels."""
    edit(narrowed, "jump", to="any", comment="data picks it")
    shutil.copytree(narrowed.model, narrowed.folder / "before")
    steps = ("first:2:1", "second:3", "jump:1")
    narrowed.learn(swaps(*steps)).expect("pass", 3)
    first = ["handler_0", "handler_1", "handler_2"]
    applies = [[*first, "handler_3"]] if build == "linked" else [first, ["handler_3"]]
    assert sets(narrowed) == [
        *(("apply", names) for names in applies),
        ("first", ["handler_1"]),
        ("jump", "any"),
    ]
    assert "data picks it" in narrowed.policy()
    diff = narrowed.tool("policy", "diff", "before", "model").stdout
    assert all(text in diff for text in ("may go to handler_2", "never ran, and keeps the compiler's"))
    outcome = narrowed.attest(swaps(*steps, "second:0"))
    assert (outcome.report["gaps"], unseen(outcome)) == ([], [] if build == "linked" else [["handler_0"]])


@pytest.mark.parametrize("build", ["whole"])
def test_an_edited_list_holds_even_if_it_is_empty(narrowed, swaps):
    edit(narrowed, "apply", to=["handler_3"])
    edit(narrowed, "first", to=[])
    outcome = under_model(narrowed, swaps("first:3", "first:0", "first:3:1"), *DETECT)
    assert unseen(outcome) == [["handler_0"], ["handler_1"]]


def test_a_linked_image_names_six_unseen_targets_and_doubts_the_rest(lab, compile_cuda, cache_dir):
    swaps = swaps_of(compile_cuda, cache_dir, "linked", "-DMANY")
    lab.learn(swaps("second:0"), *SEEN)
    outcome = under_model(lab, swaps(*(f"second:{n}" for n in range(1, 9))), *DETECT)
    found = unseen(outcome)
    assert all(names in ([], [f"handler_{n}"]) for n, names in enumerate(found, 1))
    assert (len(found), found.count([])) == (8, 2)
    done = lab.tool("policy", "accept", "model", "report.json")
    assert (done.returncode, "6 accepted, 0 allowed already, 2 not accepted" in done.stdout) == (1, True)


@pytest.mark.parametrize("build", ["whole"])
def test_an_illegal_target_is_not_called_unseen(narrowed, swaps):
    (gone,) = [rule for rule in rules(narrowed) if rule["at"].startswith("apply")]
    sites = json.loads(narrowed.tool("scan", "--format", "json", swaps()[2]).stdout)["images"][0]["sites"]
    number = next(
        n
        for n, site in enumerate(sites, 1)
        if (site["section"], site["function"], site["kind"]) == (gone["section"], "apply", "indirect_call")
    )
    command = (
        f"context(); launch(function(module('{swaps()[2]}'), 'first'), lambda r: r.fail_check({number}))"
    )
    outcome = under_model(narrowed, command, *DETECT)
    (violation,) = [each for each in outcome.report["violations"] if each["class"] == "B"]
    assert (violation["expected"], "unseen" in violation) == ("one of 2 targets (seen)", False)
    assert "compiler allows" not in outcome.stderr


@pytest.mark.parametrize("build", ["whole"])
def test_the_policy_is_checked_and_its_digest_is_of_its_meaning(narrowed, swaps):
    check, text = partial(narrowed.tool, "policy", "check", "model"), narrowed.policy()
    jsonschema.validate(json.loads(text), json.loads((DOCS / "policy.schema.json").read_text()))
    summary = check().stdout
    assert "2 indirect transfers narrowed to 4 targets, 1 never ran" in summary
    edit(narrowed, "apply", to=["handler_1", "handler_0", "handler_1"], comment="reviewed")
    assert check().stdout == summary
    edit(narrowed, "apply", to=["handler_1"])
    assert check().stdout.split()[-1] != summary.split()[-1]
    jump = next(rule for rule in rules(narrowed) if rule["at"].startswith("jump"))
    for members, cause in [
        ({"to": ["handler_1(unsigned)"]}, 'no target that the compiler allows, as "handler_1" is'),
        ({"to": "handler_1"}, '"to" takes a list'),
        ({"to": [1]}, '"to" takes text'),
        ({"code": "12"}, '"code" takes 8 hexadecimal digits'),
        ({"at": "apply+0x7770"}, "no kernel of the model has this site"),
        (jump, "an earlier rule has the same"),
    ]:
        (narrowed.model / "policy.json").write_text(text)
        edit(narrowed, "apply", **members)
        assert (check().returncode, cause in check().stderr) == (2, True)


@pytest.mark.parametrize("build", ["whole"])
def test_a_model_that_narrows_goes_on_doing_so(lab, swaps):
    lab.learn("context()", *SEEN)
    assert rules(lab) == []
    for options, cause in [
        (("--targets", "static", "--", "true"), "it was learned with --targets seen"),
        ((*SEEN, "--add", swaps()[2]), "--targets seen needs a command"),
    ]:
        done = lab.tool("learn", "-o", "model", *options)
        assert (done.returncode, cause in done.stderr) == (2, True)
    lab.host = ()
    lab.learn(lab.steps("once")).expect("pass", 1)
    lab.attest(lab.steps("once")).expect("pass", 1)
