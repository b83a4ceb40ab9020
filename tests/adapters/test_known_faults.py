"""The baselines of the engines and converters hold, and a run finds their faults unaided."""

import json
import re
import tomllib

import pytest
from driving import DATA, ROOT, case_file, poolcheck, run_script

from poolcheck import Case
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause, holds

pytestmark = pytest.mark.slow

KNOWN = {}
for name in "engines", "converters", "compile", "options":
    for entry in tomllib.loads((ROOT / f"baselines/{name}.toml").read_text())["known"]:
        if entry["backend"].startswith("openvino"):  # Its own environment tests it.
            continue
        KNOWN.setdefault((name, entry["backend"]), []).append(entry)
ROWS = list(map(json.loads, (DATA / "divergences.jsonl").read_text().splitlines()))
DRAWN = "--suite=search", "--suite=grid", "--suite=invalid"


@pytest.mark.parametrize(("name", "backend"), KNOWN)
def test_each_known_fault_shows_with_the_framework_alone(tmp_path, name, backend):
    entries, baseline = KNOWN[name, backend], ROOT / f"baselines/{name}.toml"
    witnesses = case_file(tmp_path, *(entry["witness"] for entry in entries))
    ran = poolcheck(tmp_path, "replay", witnesses, "-b", backend, "--baseline", baseline)
    assert ran.outcomes == ["fail"] * len(entries)
    poolcheck(tmp_path, "repro", "report.json", "--out", "bugs")
    details = {finding["id"]: finding["detail"] for finding in ran.failing}
    for entry in entries:
        script = tmp_path / f"bugs/{entry['id']}.py"
        assert "poolcheck" not in script.read_text()
        done = run_script(script)
        assert done.returncode, entry["id"]
        # A slip in our script gives such an error, but so may the Python that a converter writes.
        slips = set(re.findall("NameError|SyntaxError|ImportError", done.stderr))
        assert all(slip in details[entry["id"]] for slip in slips), done.stderr


@pytest.mark.baselines
@pytest.mark.parametrize(("name", "backend"), KNOWN)
def test_the_baseline_is_green_on_another_seed(tmp_path, name, backend):
    baseline = ROOT / f"baselines/{name}.toml"
    ran = poolcheck(tmp_path, "run", "-b", backend, "--baseline", baseline, "--seed=17")
    assert (ran.status, ran.counts["fail"] > 0) == (0, True), ran.out


@pytest.mark.parametrize(
    "backend",
    ["torch", "torch@engine=qnnpack", "torch@tensor=mkldnn", "onnxruntime", "onnx-reference"],
)
def test_the_drawn_suites_find_each_observed_fault(tmp_path, backend):
    found = poolcheck(tmp_path, "run", "-b", backend, "--seed=1", *DRAWN).failing
    for row in ROWS:
        if (row["backend"], row["outcome"]) == (backend, "fail"):
            present = features(Case.from_dict(row["case"]))
            is_refusal = row.get("got") == "error"
            assert any(
                holds(tuple(map(Clause.parse, finding["region"])), present)
                for finding in found
                if not is_refusal or "rejects-valid" in finding["kinds"]
            ), row["case"]["name"]
