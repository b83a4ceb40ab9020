"""Huge arguments, views and tensors that do not fit, through the command line."""

import json

import pytest
from driving import DATA, backend_file, case_file, poolcheck

from poolcheck import Case, UsageError
from poolcheck.adapters.option_sets import under_each_option
from poolcheck.adapters.registry import BUILT_IN
from poolcheck.adapters.spec import parse_spec
from poolcheck.oracles import expected
from poolcheck.suites.blocks import Block

HOSTILE_CALLS = list(map(json.loads, (DATA / "hostile-calls.jsonl").read_text().splitlines()))
LINE = {"op": "max", "input_shape": [1, 1, 3]}
WIDE_STRIDE = LINE | {"kernel": 2, "stride": 40_000}
ALL_PADDING = LINE | {"kernel": 2**30 + 1, "pads": 2**29}


def outcomes(folder, backend, cases):
    (folder / "cases.json").write_text(json.dumps(cases))
    ran = poolcheck(folder, "replay", "cases.json", "-b", backend, "--no-shrink", "--jobs=1")
    return [result["outcome"] for result in ran.report["results"]]


@pytest.mark.parametrize("backend", ["torch", "onnxruntime"])
def test_each_hostile_call_gets_its_outcome(tmp_path, backend):
    lines = [line for line in HOSTILE_CALLS if line["backend"] == backend]
    got = outcomes(tmp_path, backend, [line["case"] for line in lines])
    assert got == [line["outcome"] for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "limit", "want"),
    [
        ("raise ValueError('too wide')", None, ["fail", "fail"]),
        ("raise ValueError('too wide')", 2**31 - 1, ["fail", "fail"]),
        ("raise ValueError('too wide')", 32767, ["unsupported", "unsupported"]),
        ("return x[..., :1] * 0", None, ["fail", "fail"]),
        ("return plain.forward(case, x)", 2**31 - 1, ["pass", "fail"]),
    ],
)
def test_a_huge_argument_of_the_users_own_is_no_excuse(tmp_path, body, limit, want):
    spec = backend_file(tmp_path, f"def pool(case, x):\n    {body}\npool.limit = {limit}\n")
    assert outcomes(tmp_path, spec, [WIDE_STRIDE, ALL_PADDING]) == want


def test_views_reach_only_a_backend_that_names_them(tmp_path):
    source = """
class Pool:
    supports = {"layout": ["contiguous", "sliced"], "gradient_layout": ["contiguous", "expanded"]}
    def forward(self, case, x):
        assert x.flags.c_contiguous == (case.layout == "contiguous")
        return plain.forward(case, x)
    def backward(self, case, x, g):
        assert g.strides[0] == 0
        return plain.backward(case, x, g)
pool = Pool()
"""
    case = {"op": "avg", "input_shape": [2, 2, 5], "kernel": 2}
    cases = [case | {"layout": "sliced"}, case | {"layout": "expanded"}]
    cases.append(case | {"gradient": True, "gradient_layout": "expanded"})
    got = outcomes(tmp_path, backend_file(tmp_path, source), cases)
    assert got == ["pass", "unsupported", "pass"]


def test_the_oracle_counts_the_taps_of_a_huge_window():
    window = {"input": [2, 4, 6], "kernel": 2**63 - 1, "stride": 2**63 - 1, "pads": 2**62 - 1}
    assert expected(Case.from_dict(LINE | window)).values.item() == 6
    assert expected(Case.from_dict(LINE | window | {"op": "avg"})).values.item() == 4


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mismatch": {"tensor": "gradient", "axis": 0, "size": 0}}, "needs"),
        ({"gradient": True, "mismatch": {"tensor": "indices", "axis": 2, "size": 2}}, "right size"),
        ({"gradient_layout": "sliced"}, "needs"),
        ({"op": "max_unpool", "stray_index": 2}, "outside"),
        ({"input_shape": [2, 1, 2], "input": [1, 2, 3, 4], "layout": "expanded"}, "equal samples"),
        ({"stride": 2**63}, "past the limit"),
    ],
)
def test_a_field_that_does_not_fit_is_named(fields, message):
    with pytest.raises(UsageError, match=message):
        Case.from_dict(LINE | {"kernel": 2} | fields)


# The backend `onnx` is nothing without a user's function.
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "onnx"])
def test_every_option_set_can_be_had(name):
    spec = parse_spec(name)
    assert len(under_each_option([spec])) == len(spec.adapter().option_sets)


def test_all_options_keeps_what_the_user_chose(tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(LINE | {"kernel": 2}))
    arguments = "-b", "onnxruntime@opset=13", "--all-options", "--suite=case.json", "--jobs=1"
    specs = [each["spec"] for each in poolcheck(tmp_path, "run", *arguments).report["backends"]]
    assert "onnxruntime@opset=13,optimization=none" in specs
    assert all(spec.startswith("onnxruntime@opset=13") for spec in specs)


def test_a_drawn_case_shows_the_read_past_a_short_list(tmp_path):
    block = Block.named("lists quantized max 0", parse_spec("torch").adapter().offer())
    cases = case_file(tmp_path, *(case.to_dict() for case in block.cases()))
    ran = poolcheck(tmp_path, "replay", cases, "-b", "torch")
    assert [finding["id"] for finding in ran.failing] == ["torch-reads-past-a-short-list"]
