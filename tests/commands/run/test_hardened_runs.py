"""`run` and `attest` know a hardened image, and put their own checks or probes in place of its checks."""

import json
import subprocess

import pytest

from support.paths import STORED

WARNING = "hardened code runs without its own checks"


@pytest.fixture
def copy(warpguard, images, tmp_path):
    subprocess.run([warpguard, "harden", images / "sm_90.cubin", "-o", tmp_path / "copy"], check=True)
    return tmp_path / "copy"


def launching(path, body="None"):
    return f"context(); launch(function(module('{path}'), 'dispatch'), {body})"


def test_run_binds_it_to_a_ring_as_it_does_the_original(run, copy):
    original = run(launching("sm_90.cubin"))
    outcome = run(launching(copy, "say_ring")).expect("pass", 1)
    assert (outcome.kernels, outcome.stdout) == ({("dispatch", "protected"): 1}, "ring\n")
    assert [each.events_of("image")[0]["hardened"] for each in (original, outcome)] == [False, True]
    assert len(outcome.loaded[0]) == len(original.loaded[0])
    assert WARNING not in outcome.stderr


@pytest.mark.parametrize("build", ["whole", "linked"])
def test_run_replaces_the_checks_of_an_earlier_recipe(run, build):
    def loading(recipe):
        path = STORED / "hardened" / f"recipe-{recipe}-sm_90-{build}.cubin"
        return run(f"context(); launch(function(module('{path}'), 'released'), say_ring)").expect("pass", 1)

    earlier, newest = loading(1), loading(3)
    assert (earlier.kernels, earlier.stdout) == ({("released", "protected"): 1}, "ring\n")
    assert earlier.events_of("image")[0]["hardened"]
    assert len(earlier.loaded[0]) == len(newest.loaded[0])


def test_detect_says_that_nothing_is_stopped(run, copy):
    outcome = run(f"{launching(copy)}\n{launching(copy)}", "--mode", "detect").expect("pass", 2)
    assert outcome.stderr.count(WARNING) == 1


def test_the_originals_model_fits_the_copy(learn, judge, copy):
    assert WARNING not in learn(launching("sm_90.cubin")).stderr
    judge(launching(copy)).expect("pass", 1)
    assert WARNING in learn(launching(copy)).stderr


def test_adding_the_copy_gives_the_originals_graphs(warpguard, images, copy, tmp_path):
    packs = []
    for i, path in enumerate([images / "sm_90.cubin", copy]):
        subprocess.run([warpguard, "learn", "-o", tmp_path / str(i), "--add", path], check=True)
        (module,) = json.loads((tmp_path / str(i) / "policy.json").read_text())["modules"]
        packs += [image["pack"] for image in module["images"]]
    assert packs == [packs[0]] * 2


def test_a_changed_copy_is_not_covered(run, copy):
    data = bytearray(copy.read_bytes())
    data[data.index(bytes.fromhex("28b52ffd"))] ^= 1  # the undo section's zstd frame
    copy.write_bytes(data)
    outcome = run(launching(copy)).expect("incomplete", 1)
    assert "its code has changed since" in outcome.report["kernels"][0]["reason"]
