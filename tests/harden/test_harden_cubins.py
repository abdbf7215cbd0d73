"""Hardening one cubin: its manifest, and what `scan` believes of the copy."""

import subprocess
from pathlib import Path

import pytest
from interpreter.cubin import WORD, Cubin
from scan_harness import BAD_INPUT, INCOMPLETE, LEAF, PASSED, TRANSFERS, sha256

UNDO = ".warpguard.undo"
RELEASED = sorted(Path(__file__).with_name("data").glob("*.cubin"))


def outcomes(scanned):
    return [site["outcome"] for site in scanned.of_images("sites")[0]]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


def section_start(data, name):
    return data.index(Cubin(data).named[name].data)


def test_scan_confirms_each_check(scan, harden, cubin):
    before, after = scan(cubin), scan(harden(cubin).copy)
    assert "protectable" in outcomes(before)
    assert outcomes(after) == [each.replace("protectable", "protected") for each in outcomes(before)]
    assert (after.status, after.sites) == (PASSED, before.sites)
    assert (before.of_images("hardened"), after.of_images("hardened")) == ([False], [True])


def test_the_full_profile_leaves_nothing_to_proofs(scan, harden, cubin):
    assert "proven" in outcomes(scan(cubin))
    assert set(outcomes(scan(harden(cubin, "--profile", "full").copy))) == {"protected", "fixed-edge"}


def test_the_manifest_describes_the_two_files_and_each_patch(scan, harden, cubin):
    done = harden(cubin)
    manifest, old, new = done.manifest, cubin.read_bytes(), done.copy.read_bytes()
    (image,) = manifest["images"]
    assert (manifest["schema"], manifest["verdict"]) == ("warpguard.manifest/1", "pass")
    assert manifest["input"] == {"file": str(cubin), "sha256": sha256(old), "size": len(old)}
    assert manifest["output"] == {"file": str(done.copy), "sha256": sha256(new), "size": len(new)}
    assert (image["input_sha256"], image["output_sha256"]) == (sha256(old), sha256(new))
    assert [site["outcome"] for site in image["sites"]] == outcomes(scan(done.copy))
    assert all(site["patch"] for site in image["sites"] if site["outcome"] == "protected")

    listed = {(at["section"], at["offset"]): at["patch"] for at in image["sites"] + image["entries"]}
    for (name, offset), patch in ((place, patch) for place, patch in listed.items() if patch):
        before, after = Cubin(old).named[name].data, Cubin(new).named[name].data
        assert before[offset : offset + WORD][::-1].hex() == patch["original"]
        assert after[offset : offset + WORD][::-1].hex() == patch["replacement"]
        assert len(before) <= patch["stub_offset"] < patch["stub_offset"] + patch["stub_size"] <= len(after)


def test_each_copy_has_its_own_key(harden, cubin):
    first, second = (Cubin(harden(cubin, name=name).copy.read_bytes()) for name in "ab")
    assert [section.data for section in first.code] != [section.data for section in second.code]


def test_a_change_to_a_check_or_to_the_recipe_is_noticed(scan, harden, cubin, tmp_path):
    done = harden(cubin)
    data = done.copy.read_bytes()
    site = next(site for site in done.manifest["images"][0]["sites"] if site["outcome"] == "protected")
    code, patch = section_start(data, site["section"]), site["patch"]
    stub = range(code + patch["stub_offset"], code + patch["stub_offset"] + patch["stub_size"], WORD)
    undo = section_start(data, UNDO)
    unpatched = bytearray(data)
    unpatched[code + site["offset"] : code + site["offset"] + WORD] = bytes.fromhex(patch["original"])[::-1]
    places = [*(at + 4 for at in stub), undo, undo + 4, undo + 24]
    for where, changed in {"the site": unpatched, **{at: flipped(data, at) for at in places}}.items():
        (tmp_path / "changed").write_bytes(changed)
        scanned = scan(tmp_path / "changed")
        assert (scanned.status, scanned.of_images("hardened")) == (INCOMPLETE, [False]), where
        assert set(outcomes(scanned)) == {"unsupported", "fixed-edge"}
    assert "has changed since" in harden(tmp_path / "changed", status=BAD_INPUT, name="again").stderr


def test_hardening_a_copy_starts_from_the_original(scan, harden, cubin):
    full = harden(cubin, "--profile", "full", name="full").copy
    again, once = harden(full, name="again").copy, harden(cubin, name="once").copy
    assert outcomes(scan(again)) == outcomes(scan(once))
    assert [s.size for s in Cubin(again.read_bytes()).code] == [s.size for s in Cubin(once.read_bytes()).code]


def test_a_cubin_with_nothing_to_check_is_copied(harden, compile_cuda):
    leaf = compile_cuda("leaf.cubin", LEAF, "-cubin", "-arch=sm_90")
    done = harden(leaf)
    assert done.copy.read_bytes() == leaf.read_bytes()
    assert "checks added to 0 of 1 cubins" in done.stderr


def test_a_site_that_cannot_be_checked_makes_it_incomplete(scan, harden, cubin, tmp_path):
    data = cubin.read_bytes()
    (jump,) = (site for site in scan(cubin).of_images("sites")[0] if site["kind"] == "indirect_jump")
    attribute = data.index(b"\x04\x34\x18\x00" + jump["offset"].to_bytes(4, "little"))
    (tmp_path / "unknown").write_bytes(data[: attribute + 1] + b"\xf0" + data[attribute + 2 :])
    done = harden(tmp_path / "unknown", status=INCOMPLETE)
    assert "Incomplete" in done.stderr
    assert done.manifest["verdict"] == "incomplete"
    assert scan(done.copy).status == INCOMPLETE


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_copy_from_an_earlier_release_is_still_confirmed(scan, path):
    """These are `harden --profile full` of fixtures/released.cu. Never make them again."""
    scanned = scan(path)
    assert (scanned.status, scanned.of_images("hardened")) == (PASSED, [True])
    checked = {site["kind"] for site in scanned.of_images("sites")[0] if site["outcome"] == "protected"}
    assert checked == {"return", "indirect_call", "indirect_jump"}


def test_copies_from_an_earlier_release_are_kept():
    assert len(RELEASED) >= 4


def test_an_object_is_refused(harden, compile_cuda):
    part = compile_cuda("part.cubin", TRANSFERS, "-cubin", "-rdc=true", "-arch=sm_90")
    done = harden(part, status=INCOMPLETE)
    assert "still to be linked" in done.stderr
    assert not done.copy.exists()


@pytest.mark.parametrize("eighth", range(8))
def test_a_cut_cubin_is_an_error_and_an_old_copy_stays(harden, cubin, tmp_path, eighth):
    data = cubin.read_bytes()
    (tmp_path / "cut").write_bytes(data[: len(data) * eighth // 8])
    (tmp_path / "copy").write_text("old")
    done = harden(tmp_path / "cut", status=BAD_INPUT)
    assert f"{tmp_path}/cut: " in done.stderr
    assert done.copy.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "cut"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in", "name the copy with -o"),
        ("-o out", "give one file"),
        ("in -o in", "the input"),
        ("in -o link", "the input"),
        ("in -o out --manifest in", "the input"),
        ("in -o out --manifest out", "--manifest"),
        ("in -o /dev/null", "--manifest"),
        ("in -o none/out", "none/out"),
        ("none -o out", "none"),
        ("in -o out --profile most", "most"),
        ("in -o out --arch ninety", "ninety"),
    ],
)
def test_mistakes_are_named_and_change_nothing(warpguard, cubin, tmp_path, arguments, cause):
    (tmp_path / "in").write_bytes(cubin.read_bytes())
    (tmp_path / "link").symlink_to("in")
    command = [warpguard, "harden", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr) == (BAD_INPUT, True), done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "link"]
    assert (tmp_path / "in").read_bytes() == cubin.read_bytes()
