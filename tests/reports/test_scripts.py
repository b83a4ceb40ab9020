"""A script fails for the reason that it states, and passes once the fault is fixed."""

import ast
import runpy
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from driving import ROOT, backend_file, case_file, line, poolcheck, program, run_script
from hypothesis import given
from hypothesis import strategies as st

from poolcheck import Case
from poolcheck.adapters.spec import parse_spec
from poolcheck.arrays import inputs
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.reports import tidy
from poolcheck.reports.repro import write_reproductions
from poolcheck.reports.script import reproduction
from poolcheck.reports.script_inputs import Feeder
from poolcheck.reports.witness import Witness

INT8 = {"dtype": "int8", "quantization": {"scale": 0.5, "zero_point": 3}}
WIDE = {"op": "max", "input_shape": [1, 1, 90, 90], "kernel": 2, "pads": 1, "fill": "negative"}
# By kernel: a case that it gets wrong, and what the script then says.
FAULTS = {
    "keeps_last_window": (line("max", [1, 2], 1, stride=2, ceil_mode=True), r"want \(1, 1, 1\)"),
    "pads_with_zero": (WIDE, r"want -\d+, got 0"),
    "gradient_overwrites": (line("avg", [1, 2, 3], 2, gradient=True), "want 1.5, got 1"),
    "average_skips_nan": (line("avg", ["nan", 1], 2), "want nan, got 0.5"),
    "starts_from_lowest_float": (line("max", ["-inf"], 1), "want -inf, got -3.4"),
    "float64_through_float32": (line("avg", [0.1], 1, dtype="float64"), "want 0.1, got 0.1000"),
    "empty_window_names_cell_0": (line("max", [1], 1, pads=1, return_indices=True), "no cell"),
    "half_returns_float32": (line("max", [1], 1, dtype="float16"), "want float16, got float32"),
    "accepts_negative_pads": (line("max", [1, 2, 3], 1, pads=-1), "want an error"),
    "refuses_kernel_above_input": (line("max", [1], 2, pads=1), "larger"),
    "uses_input_as_scratch": ({"op": "global_avg", "input_shape": [1] * 5}, "changed x"),
    "racy_last_cell": (
        {"op": "adaptive_avg", "input_shape": [1, 1, 1], "output_size": 50},
        "different answers",
    ),
    "quantized:division_truncates": (line("avg", [5, 6, 6], 3, **INT8), "want 6, got 5"),
    "lp:lp_takes_no_absolute": (line("lp", [1, -3], 2, p=1), "want 4, got -2"),
    "lp:lp_gradient_loses_sign": (line("lp", [3, -4], 2, p=2, gradient=True), "want -0.8, got 0.8"),
    "unpool:unpool_adds": (line("max_unpool", [1, 5, 2], 2), "want 5, got 10"),
}


def kernel(name):
    family, _, name = name.rpartition(":")
    return f"{ROOT}/benchmarks/mutants{'_' * bool(family)}{family}.py:{name}"


@pytest.mark.parametrize("name", FAULTS)
def test_a_script_fails_until_the_fault_is_fixed(judged, tmp_path, capsys, name):
    case, complaint = FAULTS[name]
    report = judged(kernel(name), case)
    (script,) = write_reproductions(report, tmp_path)
    source = script.read_text()
    with pytest.raises((AssertionError, ValueError), match=complaint):
        runpy.run_path(str(script))
    assert not [n for n in ast.walk(ast.parse(source)) if str(getattr(n, "value", ""))[:1] == "/"]
    assert max(len(row) for row in source.splitlines() if "benchmarks" not in row) <= tidy.WIDTH
    script.write_text(source.replace(f":{name.rpartition(':')[2]}'", ":plain'"))
    runpy.run_path(str(script))
    assert capsys.readouterr().out.endswith("ok\n")


def test_a_crash_kills_the_script(judged, tmp_path):
    report = judged(kernel("accepts_negative_pads"), line("max", [1, 2, 3], 1, pads=-1))
    spec, (finding,) = kernel("stride_0_divides_by_zero"), report.findings
    report.backends[0].spec = report.backends[0].target = finding.backend = spec
    finding.kind, finding.case = "crash", Case.from_dict(line("max", [1], 1, stride=0))
    (script,) = write_reproductions(report, tmp_path)
    assert run_script(script).returncode < 0


def test_a_fault_of_state_makes_the_earlier_calls_first(judged, tmp_path):
    source = (
        "calls = []\n"
        "def pool(case, x):\n"
        "    calls.append(case.op)\n"
        "    return plain.forward(case, x) + (calls.count('avg') >= int(os.environ['AFTER']))"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AFTER", "0")
        report = judged(backend_file(tmp_path, source), line("max", [1], 1))
        patch.setenv("AFTER", "3")
        (alone,) = write_reproductions(report, tmp_path / "alone")
        runpy.run_path(str(alone))
        (finding,) = report.findings
        finding.earlier, finding.repeats = [Case.from_dict(line("avg", [7], 1))], 3
        (script,) = write_reproductions(report, tmp_path / "after")
        with pytest.raises(AssertionError, match="want 1, got 2"):
            runpy.run_path(str(script))
    assert "this call, 3 times over" in script.with_suffix(".md").read_text()


def test_a_script_from_the_page_needs_no_other_file(judged, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = judged(kernel("pads_with_zero"), WIDE)
    source, arrays = reproduction(Witness(report, report.findings[0]))
    assert not arrays
    with pytest.raises(AssertionError, match="got 0"):
        exec(source, {})


def test_a_large_input_that_has_no_formula_lies_beside_its_script(judged, tmp_path):
    pytest.importorskip("onnx")
    report = judged("onnx-reference", line("avg", ["nan", *range(5000)], 2))
    (script,) = write_reproductions(report, tmp_path)
    with pytest.raises(AssertionError, match="want nan, got 0"):
        runpy.run_path(str(script))
    assert "attach fault.npz" in script.with_suffix(".md").read_text()


@pytest.mark.parametrize("cells", [5, 40, 300, 5000])
@pytest.mark.parametrize("spec", ["torch", "kernels"])
def test_a_script_makes_the_very_input(spec, cells, tmp_path):
    feeder = Feeder(parse_spec(spec).adapter(), PORTABLE)
    for dtype in inputs.DTYPES:
        for fill in inputs.INTEGER_FILLS if dtype in inputs.INTEGER_DTYPES else inputs.FILLS:
            case = Case("global_max", (1, 1, cells), dtype, fill=fill).written_out()
            source = "\n".join(feeder.lines(case))
            # Mixed planes have no formula, so a large input of them lies beside the script.
            assert not feeder.filed or fill in inputs.MIXED_FILLS
            np.savez(tmp_path / "a.npz", **feeder.filed)
            feeder.filed.clear()
            names = {
                "np": np,
                "ml_dtypes": ml_dtypes,
                "Path": Path,
                "__file__": tmp_path / "a.py",
            }
            with warnings.catch_warnings(action="error"):
                exec(source, names)
            made, due = map(inputs.widened, (names["x"], case.values()))
            np.testing.assert_array_equal(made, due, f"{dtype} {fill}")


ARGUMENTS = st.recursive(
    st.integers() | st.text("a,()[]'\"#\\\n ", max_size=12),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab", max_size=9), inner),
    max_leaves=25,
)


@given(ARGUMENTS | st.text("ab \n'\\", max_size=300), st.booleans())
def test_wrapping_a_line_keeps_its_meaning(value, commented):
    exec("\n".join(tidy.wrapped(f"y = {value!r}" + "  # a remark" * commented)), names := {})
    assert names["y"] == value


def test_what_no_check_reads_is_left_out():
    lines = ["a = 1", "b = 2  # unread", "if a:", "    y = a", "declared = y"]
    assert tidy.without_unused(lines, {"y"}) == ["a = 1", "if a:", "    y = a"]
    setup = ["import os, re", "from m import a, b as c", "import os", "os.x = 1"]
    assert tidy.used_imports(setup, "c()") == ["import os", "from m import b as c", "os.x = 1"]


STRAY = """
import ctypes
from poolcheck import empty
def touch(array, at):
    if os.environ.get("MENDED"):
        return
    ctypes.c_float.from_address(array.ctypes.data + 4 * at).value = 1
class Pool:
    def forward(self, case, x):
        {forward}
        return plain.forward(case, x)
    def backward(self, case, x, grad_output):
        {backward}
        return plain.backward(case, x, grad_output)
pool = Pool()
"""


@pytest.mark.parametrize(
    ("forward", "backward"),
    [
        ("touch(x, -1)", ""),
        ("", "touch(empty(3), 3)"),
        ("", "touch(np.zeros(3, 'f4'), 3)"),
    ],
)
def test_a_script_brings_out_a_stray_access_that_a_plain_call_survives(
    made_up, tmp_path, monkeypatch, forward, backward
):
    program("cc")
    spec = backend_file(tmp_path, STRAY.format(forward=forward, backward=backward))
    case = Case.from_dict(line("max", [1, 2, 3], 1, gradient=True))
    detail = "it writes past the end of a buffer of 12 bytes"
    report = made_up({"backend": spec, "kind": "crash", "case": case, "detail": detail})
    (script,) = write_reproductions(report, tmp_path / "bugs")
    failed = run_script(script)
    assert failed.returncode < 0 or (failed.returncode and "it writes" in failed.stderr)
    monkeypatch.setenv("MENDED", "1")
    assert run_script(script).stdout == "ok\n"


@pytest.mark.parametrize(("side", "at"), [("before the start", -1), ("past the end", 3)])
def test_a_framework_s_script_fences_its_input_with_numpy_alone(made_up, tmp_path, side, at):
    detail = f"it reads {side} of a buffer of 12 bytes"
    case = Case.from_dict(line("max", [1, 2, 3], 1))
    report = made_up({"backend": "onnxruntime", "kind": "crash", "case": case, "detail": detail})
    (script,) = write_reproductions(report, tmp_path)
    source, fencing = script.read_text(), "    x = fenced(x)\n"
    assert "poolcheck" not in source and run_script(script).stdout == "ok\n"
    stray = f"    ctypes.c_float.from_address(x.ctypes.data + 4 * {at}).value\n"
    script.write_text(source.replace(fencing, fencing + stray))
    assert run_script(script).returncode < 0


def test_a_gradient_of_an_empty_output_is_asserted_to_be_zeros(tmp_path):
    source = """
import numpy as np
class pool:
    dialect = "tensorflow"  # It allows an empty output.
    def forward(self, case, x):
        return x[..., :0]
    def backward(self, case, x, grad_output):
        return np.full_like(x, {})
"""
    (tmp_path / "k.py").write_text(source.format("7.0"))
    cases = case_file(tmp_path, line("max", [1], 2, gradient=True))
    (finding,) = poolcheck(tmp_path, "replay", cases, "-b", "k.py:pool").failing
    poolcheck(tmp_path, "repro", "report.json", "--out", "bugs")
    script = tmp_path / f"bugs/{finding['id']}.py"
    assert "gradient is not all zeros" in run_script(script).stderr
    (tmp_path / "k.py").write_text(source.format(0))
    assert run_script(script).returncode == 0
