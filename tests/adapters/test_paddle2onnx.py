import sys

import pytest
from driving import ROOT, case_file, poolcheck, run_script, slow_after
from option_effects import PADDLE2ONNX_EFFECTS, assert_in_effect

pytestmark = pytest.mark.paddle2onnx

PLANE = {"input_shape": [1, 2, 12, 15], "kernel": [7, 8], "stride": [2, 3]}


@pytest.mark.parametrize(
    "spec", slow_after(1, ["paddle2onnx", f"paddle2onnx@opset=11,python={sys.executable}"])
)
def test_plain_cases_pass(tmp_path, spec):
    cases = case_file(
        tmp_path,
        PLANE | {"op": "max", "pads": 2},
        PLANE | {"op": "avg", "auto_pad": "SAME_UPPER"},
        {"op": "global_avg", "input_shape": [1, 3, 4, 4]},
    )
    assert poolcheck(tmp_path, "replay", cases, "-b", spec).outcomes == ["pass"] * 3


@pytest.mark.parametrize("effect", PADDLE2ONNX_EFFECTS, ids=lambda effect: effect.spec)
def test_the_model_shows_the_option(effect, tmp_path):
    assert_in_effect(effect, tmp_path)


def test_a_silent_change_of_meaning_fails_and_is_reproduced(tmp_path):
    case = {"op": "avg", "input_shape": [1, 1, 1, 2], "kernel": 1, "stride": [1, 2]}
    cases = case_file(tmp_path, case | {"ceil_mode": True})
    (finding,) = poolcheck(tmp_path, "replay", cases, "-b", "paddle2onnx").failing
    poolcheck(tmp_path, "repro", "report.json", "--out", ".")
    assert "AssertionError" in run_script(tmp_path / f"{finding['id']}.py").stderr


@pytest.mark.slow
def test_the_baseline_is_green(tmp_path):
    baseline = ROOT / "baselines/paddle2onnx.toml"
    ran = poolcheck(tmp_path, "run", "-b", "paddle2onnx", "--baseline", baseline)
    assert (ran.status, ran.counts["pass"] >= 10) == (0, True), ran.out
