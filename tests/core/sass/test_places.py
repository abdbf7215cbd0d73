"""The table of places, by which an attested image tells where its code was loaded."""

import pytest

from support.harness.sass import ALL_SMS, BUILDS
from support.harness.trace import kernels_of
from support.interpreter.cubin import Cubin
from support.interpreter.image import Image, load, run_cached

TABLE, ENTRY_SIZE = "__warpguard_places", 16
SURVEYED_SM = 90


def attested(tools, cubin):
    kernels_of(tools, cubin, "check")
    return Cubin(tools.output.read_bytes())


def table_of(cubin):
    (symbol,) = (each for each in cubin.symbols if each.name == TABLE)
    return symbol


def places_in(warp):
    """The section and the offset that each entry gives, but for the empty ones."""
    table = table_of(warp.image.cubin)
    data = warp.memory.read(warp.image.address_of(table), table.size)
    entries = [
        int.from_bytes(data[at : at + ENTRY_SIZE], "little") for at in range(0, table.size, ENTRY_SIZE)
    ]
    return {Image.locate(entry) for entry in entries if entry}


def test_the_driver_places_each_section_with_stubs_and_each_linked_function(tools, program):
    cubin = attested(tools, program.cubin)
    (image,) = load([cubin], program.sm, tools.nvdisasm, tools.cache_dir)
    kernels = {kernel.section for kernel in cubin.kernels.values()}
    grown = {each.index for each in program.cubin.code if cubin.sections[each.index].size > each.size}
    wanted = {each.index for each in cubin.code if each.index in grown or each.index not in kernels}
    assert grown
    found = places_in(program.launch_image(image, next(iter(cubin.kernels))))
    assert found == {(index, 0) for index in (wanted | kernels if program.sm == SURVEYED_SM else wanted)}


@pytest.mark.parametrize(("sm", "kernels", "is_read"), [(90, 100, True), (90, 130, False), (80, 1, False)])
def test_kernels_with_no_check_are_read_in_a_small_image_and_keep_their_code(
    tools, compile_cuda, tmp_path, sm, kernels, is_read
):
    source = tmp_path / "plain.cu"
    source.write_text("".join(f"__global__ void k{i}(int *p) {{ *p = {i}; }}\n" for i in range(kernels)))
    cubin = Cubin(compile_cuda("plain.cubin", source, "-cubin", f"-arch=sm_{sm}").read_bytes())
    new = attested(tools, cubin)
    assert [each.size for each in new.symbols if each.name == TABLE] == [kernels * ENTRY_SIZE] * is_read
    assert [each.data for each in new.code] == [each.data for each in cubin.code]


@pytest.mark.parametrize("sm", ALL_SMS)
def test_the_programs_data_and_symbols_stay_as_they_are(tools, sm):
    cubin = tools.compile_programs(sm, list(BUILDS)[ALL_SMS.index(sm) % len(BUILDS)])
    new = attested(tools, cubin)
    assert [s._replace(size=0) for s in cubin.symbols] == [s._replace(size=0) for s in new.symbols[:-1]]
    for section in cubin.sections:
        if section.name.startswith((".nv.constant", ".nv.global")):
            assert new.named[section.name].data[: section.size] == section.data
            assert section.index != table_of(new).section or table_of(new).value >= section.size + 256
    assert run_cached(tools.nvdisasm, tools.cache_dir, new.data).count(TABLE)
