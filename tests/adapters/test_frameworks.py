"""The known divergences of the real frameworks, and the scripts that reproduce them."""

import json
from itertools import dropwhile

import pytest
from driving import DATA, ROOT, case_file, line, poolcheck, run_script

# The outputs were observed, and the outcomes are model-labelled.
ROWS = list(map(json.loads, (DATA / "divergences.jsonl").read_text().splitlines()))


# A script takes seconds to import its framework, so CI runs one for each backend.
BACKENDS = [
    pytest.param(name, scripts, marks=[pytest.mark.slow] * (scripts is None))
    for name in dict.fromkeys(row["backend"] for row in ROWS)
    for scripts in ([None] if name in ("torch-onnx", "pnnx") else [1, None])
]


@pytest.mark.parametrize(("backend", "scripts"), BACKENDS)
def test_each_divergence_gets_its_outcome_and_its_script_fails(tmp_path, backend, scripts):
    rows = [row for row in ROWS if row["backend"] == backend]
    cases = case_file(tmp_path, *(row["case"] for row in rows))
    ran = poolcheck(tmp_path, "replay", cases, "-b", backend)
    got = {result["name"]: result["outcome"] for result in ran.report["results"]}
    assert got == {row["case"]["name"]: row["outcome"] for row in rows}
    assert ran.status == 1

    assert poolcheck(tmp_path, "repro", "report.json", "--out", "bugs").status == 0
    for finding in ran.failing[:scripts]:
        script = tmp_path / f"bugs/{finding['id']}.py"
        # pnnx's script holds three programs: torch, the converter and ncnn.
        is_long = backend == "pnnx" or "mmap" in script.read_text()  # It fences its input.
        under_title = dropwhile(lambda row: row.startswith("#"), script.read_text().splitlines())
        assert len(list(under_title)) <= (59 if is_long else 39)
        assert "poolcheck" not in script.read_text()
        done = run_script(script)
        if finding["kind"] == "crash":
            assert done.returncode < 0
        elif finding["kind"] == "rejects-valid":
            assert finding["detail"].partition(":")[0] in done.stderr
        else:
            assert done.returncode < 0 or "AssertionError" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("name", "kind", "rule"),
    [
        ("paddle-ceil-extra-window", "shape", "keeps-last-window"),
        ("ncnn-ceil-divisor", "value", "counts-overhang"),
    ],
)
def test_a_porting_hazard_fails_under_the_torch_dialect(tmp_path, name, kind, rule):
    (row,) = (row for row in ROWS if row["case"]["name"] == name)
    cases = case_file(tmp_path, row["case"])
    ran = poolcheck(tmp_path, "replay", cases, "-b", row["backend"], "--dialect", "torch")
    assert [(finding["kind"], finding["rule"]) for finding in ran.failing] == [(kind, rule)]


@pytest.mark.slow
def test_a_negative_size_from_paddle_is_reported_in_paddles_words(tmp_path):
    case = {"op": "max", "input_shape": [0, 2, 1], "kernel": 3, "auto_pad": "SAME_UPPER"}
    cases = case_file(tmp_path, case | {"return_indices": True, "gradient": True})
    ran = poolcheck(tmp_path, "replay", cases, "-b", "paddle", "--no-shrink")
    assert [f["detail"] for f in ran.failing] == ["ValueError: negative dimensions are not allowed"]


@pytest.mark.slow
def test_torchs_known_faults_stay_known_in_other_forms(tmp_path):
    lowest = {"op": "max", "input_shape": [1, 1, 2, 1, 1], "kernel": 1, "dtype": "int32"}
    lowest |= {"input": [5, -(2**31)], "layout": "channels_last", "return_indices": True}
    empty = line("max", [1], 3, stride=3, dilation=2, pads=1, ceil_mode=True, gradient=True)
    cases = case_file(tmp_path, lowest, empty | {"input_shape": [1, 2, 1], "input": [1, 2]})
    ran = poolcheck(
        tmp_path, "replay", cases, "-b", "torch", "--baseline", ROOT / "baselines/pinned.toml"
    )
    assert (ran.status, ran.outcomes) == (0, ["fail", "fail"])


@pytest.mark.slow
def test_the_kernels_pass_every_upstream_case_and_every_known_witness(tmp_path):
    ran = poolcheck(tmp_path, "run", "-b", "kernels", "--suite=upstream", "--suite=regressions")
    witnesses = len((ROOT / "suites/regressions.jsonl").read_text().splitlines())
    assert ran.counts == {"pass": 388 + witnesses, "fail": 0, "unspecified": 0, "unsupported": 0}


@pytest.mark.slow
def test_a_run_shows_faults_hazards_and_coverage(tmp_path):
    ran = poolcheck(tmp_path, "run", "-b", "onnxruntime", "-b", "ncnn", "--profile", "quick")
    found = {(finding["backend"], finding["rule"]) for finding in ran.failing}
    assert ("onnxruntime", "same-ignores-dilation") in found
    assert ("ncnn", "counts-pads") in found
    assert any("last ceil window" in hazard["rule"] for hazard in ran.report["hazards"])
    runtime, ncnn = (backend["coverage"] for backend in ran.report["backends"])
    assert (runtime["dilation"] > 0, ncnn["dilation"], ncnn["overhang"] > 0) == (True, 0, True)
    assert "cause: SAME padding is computed from the undilated kernel" in ran.out


@pytest.mark.slow
def test_the_faults_that_hide_among_onnx_references_others_are_findings(tmp_path):
    ran = poolcheck(tmp_path, "run", "-b", "onnx-reference", "-j1")
    assert {"same-lower-floored", "ceil-pads-twice"} <= {f["rule"] for f in ran.failing}
