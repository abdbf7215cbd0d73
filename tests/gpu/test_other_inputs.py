"""A model that was learned with no options passes inputs that it has not seen, and stays small."""

import shutil

import pytest
from test_frameworks import command_of, settings

from support.harness.gpu import expect, expect_pass

MOST_MODEL_BYTES = 25_000_000
# A shape is a batch and the tokens of a prompt. The others run from 1x1500 to 48x5.
OTHER_REQUESTS = [f"{1 + 47 * n // 49}x{round(1500 * (5 / 1500) ** (n / 49))}" for n in range(50)]
SHAPES = {
    "generation": (["1x16", "4x128", "16x512"], OTHER_REQUESTS),
    "images": (["1", "8", "64"], [str(batch) for batch in range(2, 52)]),
    "training": (["8x64", "16x64", "16x128"], ["1x5", "3x77", "48x1500", "32x256", "7x1024"]),
}


@pytest.mark.parametrize("step", SHAPES)
def test_three_shapes_serve_for_others(gpu, attestation, native_output, step, tmp_path):
    command = command_of(f"torch {step}")

    def environment(name, shapes):
        return {**settings(tmp_path / name), "SHAPES": " ".join(shapes)}

    learned, others = SHAPES[step]
    model = attestation.learn(command, host=[], environment=environment("learn", learned))
    size = sum(path.stat().st_size for path in model.path.rglob("*") if path.is_file())
    assert size <= MOST_MODEL_BYTES
    # Inductor tunes a kernel to the first shape that it meets, so results depend on what is in its cache.
    shutil.copytree(tmp_path / "learn", tmp_path / "native")
    outcome = attestation.attest(model, "check", command, environment=environment("learn", others))
    expect_pass(outcome, native_output(command, environment("native", others)))
    rule = "generated" if step == "training" else "trusted"
    expect(outcome.report["allowed_by"][rule] > 0, f"no launch was allowed as {rule}", outcome)


@pytest.mark.parametrize(("program", "build"), [("device_sort", "rdc")])
def test_a_sort_that_launches_from_the_device_passes_on_other_data(attestation, binary, native_output):
    model = attestation.learn([binary, "1"])
    for seed in "1234":
        outcome = attestation.attest(model, "check", [binary, seed])
        expect_pass(outcome, native_output([binary, seed]))
        expect(outcome.report["allowed_by"]["open"] > 0, "no grid was left open", outcome)
