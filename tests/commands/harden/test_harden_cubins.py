"""Hardening one cubin: its manifest, and what `scan` believes of the copy."""

import struct
import subprocess

import pytest

from support.harness.scan import BAD_INPUT, INCOMPLETE, LEAF, PASSED, TRANSFERS, sha256
from support.interpreter.cubin import WORD, Cubin
from support.paths import STORED

UNDO, RECIPE_SIZE = ".warpguard.undo", 24
# `harden --profile full` of fixtures/released.cu, by each version of the recipe. Never make them again.
DATA = STORED / "hardened"
EARLIER, NEWEST = (sorted(DATA.glob(f"recipe-{version}-*.cubin")) for version in ("[12]", 3))
DYNAMIC = {"return", "indirect_call", "indirect_jump"}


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


def sites_with(scanned, outcome):
    return [site for site in scanned.of_images("sites")[0] if site["outcome"] == outcome]


@pytest.mark.parametrize("path", NEWEST, ids=lambda path: path.stem)
def test_a_stored_copy_of_the_newest_recipe_is_confirmed(scan, path):
    """If this fails, the recipe needs a new version."""
    scanned = scan(path)
    assert (scanned.status, scanned.of_images("hardened")) == (PASSED, [True])
    assert {site["kind"] for site in sites_with(scanned, "protected")} == DYNAMIC


@pytest.mark.parametrize("path", EARLIER, ids=lambda path: path.stem)
def test_a_copy_of_an_earlier_recipe_is_to_be_hardened_again(warpguard, scan, harden, path):
    scanned = scan(path)
    assert (scanned.status, scanned.of_images("hardened")) == (PASSED, [False])
    assert set(outcomes(scanned)) == {"protectable", "proven", "fixed-edge"}
    assert {site["kind"] for site in sites_with(scanned, "protectable")} == DYNAMIC
    assert all("harden it again" in site["reason"] for site in sites_with(scanned, "protectable"))
    assert (
        "harden them again"
        in subprocess.run([warpguard, "scan", path], capture_output=True, text=True).stdout
    )

    again = harden(path, "--profile", "full").copy
    assert scan(again).of_images("hardened") == [True]
    newest = Cubin(path.with_name("recipe-3-" + path.name.split("-", 2)[2]).read_bytes())
    assert [s.size for s in Cubin(again.read_bytes()).code] == [s.size for s in newest.code]


@pytest.mark.parametrize("path", EARLIER, ids=lambda path: path.stem)
def test_an_earlier_copy_is_not_undone_to_other_code_than_its_own(scan, required_tool, path, tmp_path):
    def zstd(data, *options):
        command = [required_tool("zstd"), "-c", f"--stream-size={len(data)}", *options]
        return subprocess.run(command, input=data, check=True, capture_output=True).stdout

    def outcomes_if_it_gives(original):
        """The new section lies at the end of the file."""
        contents = undo.data[:RECIPE_SIZE] + zstd(original)
        moved = copy.with_bytes(
            copy.header_at(undo.index) + 24, struct.pack("<QQ", len(copy.data), len(contents))
        )
        (tmp_path / "copy").write_bytes(moved.data + contents)
        return set(outcomes(scan(tmp_path / "copy")))

    copy = Cubin(path.read_bytes())
    undo = copy.named[UNDO]
    (tmp_path / "prefix").write_bytes(copy.data[64 : undo.offset])
    original = zstd(undo.data[RECIPE_SIZE:], "-d", f"--patch-from={tmp_path / 'prefix'}")
    assert "protectable" in outcomes_if_it_gives(original)
    sections = Cubin(original).named
    for name in (".text.released", ".nv.global.init"):
        assert outcomes_if_it_gives(flipped(original, sections[name].offset + 2)) == {
            "unsupported",
            "fixed-edge",
        }


def test_copies_of_each_recipe_are_kept():
    assert (len(EARLIER), len(NEWEST)) == (8, 4)


def test_an_object_is_refused(harden, compile_cuda):
    part = compile_cuda("part.cubin", TRANSFERS, "-cubin", "-rdc=true", "-arch=sm_90")
    done = harden(part, status=INCOMPLETE)
    assert "still to be linked" in done.stderr
    assert not done.copy.exists()


def test_a_section_that_reaches_past_the_end_of_the_names_is_not_torn(harden, cubin, tmp_path):
    data, parsed = bytearray(cubin.read_bytes()), Cubin(cubin.read_bytes())
    names = parsed.named[".shstrtab"]
    header = struct.unpack_from("<Q", data, 40)[0] + 64 * parsed.named[".debug_frame"].index
    struct.pack_into("<QQ", data, header + 24, names.offset + names.size - WORD, 2 * WORD)
    (tmp_path / "overlapping").write_bytes(data)
    done = harden(tmp_path / "overlapping", "--profile=full", status=BAD_INPUT)
    assert "section .debug_frame overlaps one that must grow" in done.stderr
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
