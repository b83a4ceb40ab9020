"""Every backend and option, on the real library."""

import pytest
from driving import case_file, line, poolcheck

from poolcheck import Case, UsageError
from poolcheck.adapters.paddle_call import paddle_call
from poolcheck.adapters.program import Program
from poolcheck.adapters.spec import parse_spec
from poolcheck.adapters.torch_call import torch_call

PLAIN = [
    {"op": "max", "input_shape": [1, 8, 5, 6], "kernel": [3, 2], "stride": 2, "pads": [1, 0, 1, 0]},
    {"op": "avg", "input_shape": [2, 4, 7], "kernel": 3, "stride": 3, "spelling": "scalars"},
    {"op": "avg", "input_shape": [1, 1, 3, 4, 5], "kernel": [1, 2, 3], "gradient": True},
]
INDICES = PLAIN[0] | {"return_indices": True}
QUANTIZED = PLAIN[1] | {"dtype": "int8", "quantization": {"scale": 0.5, "zero_point": 3}}
# What each is given besides, or instead of, the plain cases.
SPECS = {
    "torch@api=module,device=cpu": [*PLAIN, INDICES, INDICES | {"spelling": "positional"}],
    "paddle@api=layer,device=cpu": [*PLAIN, INDICES, PLAIN[0] | {"layout": "channels_last"}],
    "paddle@onednn=on": PLAIN,
    "paddle@api=compat": PLAIN[1:],
    "paddle@mode=static": [*PLAIN, PLAIN[0] | {"spelling": "nested_pads"}],
    "onnxruntime@opset=7,optimization=none": PLAIN,
    "onnxruntime@storage_order=1,provider=CPUExecutionProvider": [*PLAIN, INDICES],
    "onnxruntime@quantized=qlinear": [QUANTIZED],
    "onnx-reference@opset=19": PLAIN,
    "ncnn@packing=off": PLAIN,
    "ncnn@storage=bf16": [PLAIN[0] | {"dtype": "bfloat16"}],
}


@pytest.mark.parametrize("spec", SPECS)
def test_plain_cases_pass(tmp_path, spec):
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, *SPECS[spec]), "-b", spec)
    assert ran.outcomes == ["pass"] * len(SPECS[spec]), ran.out


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*SPECS, "torch", "paddle", "onnxruntime", "ncnn"])
def test_a_quick_run_passes_ten_cases(tmp_path, spec):
    ran = poolcheck(tmp_path, "run", "-b", spec, "--profile=quick", "--suite=search", "--no-shrink")
    assert ran.counts["pass"] >= 10


def test_paddle_says_that_it_has_no_dilation(tmp_path):
    cases = case_file(tmp_path, line("max", [1, 2, 3], 2, dilation=2))
    ran = poolcheck(tmp_path, "replay", cases, "-b", "paddle")
    assert (ran.outcomes, "no dilation" in ran.out) == (["unsupported"], True)


@pytest.mark.slow
def test_a_static_graph_is_excused_only_a_type_that_has_no_pooling_kernel(tmp_path):
    types = "int64", "int8", "float16"
    cases = case_file(tmp_path, *(line("max", [1], 1, dtype=name) for name in types))
    ran = poolcheck(tmp_path, "replay", cases, "-b", "paddle@mode=static")
    assert ran.outcomes == ["unsupported", "unsupported", "fail"]


@pytest.mark.parametrize(
    ("fields", "torch", "paddle"),
    [
        ({}, "kernel_size=[2, 2], stride=[2, 2], padding=[1, 1]", "padding=[1, 1]"),
        ({"spelling": "scalars"}, "kernel_size=2, stride=2, padding=1", "padding=1,"),
        ({"spelling": "defaults_omitted"}, "[2, 2], padding=[1, 1])", "[2, 2], padding=[1, 1])"),
        ({"spelling": "positional"}, "(x, [2, 2], [2, 2], [1, 1], [1, 1], ", "[1, 1], False"),
        ({"spelling": "flat_pads"}, "padding=[1, 1],", "padding=[1, 1, 1, 1]"),
        ({"spelling": "nested_pads"}, "padding=[1, 1],", "[[0, 0], [0, 0], [1, 1], [1, 1]]"),
        ({"spelling": "positional", "dilation": 2}, "[1, 1], [2, 2], F", "dilation=[2, 2]"),
    ],
)
def test_the_spelling_of_a_call(fields, torch, paddle):
    square = {"op": "max", "input_shape": [1, 1, 4, 4], "kernel": 2, "stride": 2, "pads": 1}
    case = Case.from_dict(square | fields)
    for due, call in (
        (torch, torch_call(case, "functional")),
        (paddle, paddle_call(case, "functional")),
    ):
        assert due in Program(call=call.on("x"), values=call.values).printed()[0]


def test_a_spec_has_one_identity_however_it_is_typed():
    assert parse_spec(" Torch@ API=Functional ").identity == "torch"
    assert parse_spec("ncnn@storage=bf16,packing=off").identity == "ncnn@packing=off,storage=bf16"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onnxruntim", "Did you mean 'onnxruntime'"),
        ("torch@mod=compile", "Did you mean 'mode'"),
        ("torch@mode=compiled", "Did you mean 'compile'"),
        ("onnxruntime@opset=six", "opset must be a whole number"),
        ("torch@api", "needs a value"),
        ("torch@api=module,api=module", "twice"),
        ("torch@python=/no/such/python", "no interpreter"),
        ("missing.py:pool", "no file"),
        ("mine.py", "file.py:object"),
    ],
)
def test_a_bad_spec_says_what_to_type(text, message):
    with pytest.raises(UsageError, match=message):
        parse_spec(text)
