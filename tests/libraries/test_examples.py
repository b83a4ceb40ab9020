"""The MNN plug-in, and the Triton kernel under Triton's interpreter."""

import os

import pytest
from driving import ROOT, case_file, line, poolcheck, run_script

TRITON = ROOT / "examples/triton_pool.py"
INTERPRETED = os.environ | {"TRITON_INTERPRET": "1"}


@pytest.mark.mnn
def test_the_plug_in_is_listed_run_explained_reproduced_and_gated(tmp_path):
    assert "mnn" in poolcheck(tmp_path, "backends").out
    run = ["run", "-b", "mnn", "--profile", "quick", "--op", "max"]
    ran = poolcheck(tmp_path, *run)
    (floor,) = (finding for finding in ran.failing if finding["rule"] == "starts-from-finite")

    poolcheck(tmp_path, "repro", "report.json", "--out", "bugs")
    script = tmp_path / f"bugs/{floor['id']}.py"
    assert "poolcheck" not in script.read_text()
    assert "AssertionError" in run_script(script).stderr

    poolcheck(tmp_path, *run, "--baseline", "known.toml", "--update-baseline")
    assert poolcheck(tmp_path, *run, "--baseline", "known.toml", "--seed", 1).status == 0


@pytest.mark.triton
def test_the_triton_kernel_passes(tmp_path):
    run = ["run", "-b", f"torch@setup={TRITON}", "--profile", "quick"]
    ran = poolcheck(tmp_path, *run, env=INTERPRETED)
    assert ran.status == 0, ran.out
    assert ran.report["backends"][0]["overrides"]["max_pool2d CPU"] >= ran.counts["pass"] > 300


@pytest.mark.triton
def test_a_kernel_that_pads_with_zeros_is_caught(tmp_path):
    broken = tmp_path / "broken.py"
    broken.write_text(TRITON.read_text().replace('other=float("-inf")', "other=0"))
    case = line("max", [-1, -2], [1, 2], pads=[0, 1, 0, 1]) | {"input_shape": [1, 1, 1, 2]}
    cases = case_file(tmp_path, case)
    ran = poolcheck(tmp_path, "replay", cases, "-b", f"torch@setup={broken}", env=INTERPRETED)
    assert [finding["kind"] for finding in ran.failing] == ["value"]
