import dataclasses
import json
import pickle

import numpy as np
import pytest
from hypothesis import given

from poolcheck import Case, UsageError
from poolcheck.suites.strategies import cases

PLAIN = {"op": "max", "input_shape": [1, 2, 4, 5], "kernel": [2, 3]}


def test_defaults_are_full_length_and_a_case_is_frozen():
    case = Case.from_dict(PLAIN | {"pads": 1})
    assert (case.stride, case.dilation, case.pads) == ((1, 1), (1, 1), (1, 1, 1, 1))
    assert (case.op, f"{case.auto_pad}", case.layout) == ("max", "NOTSET", "contiguous")
    assert case.to_dict()["stride"] == [1, 1]
    with pytest.raises(dataclasses.FrozenInstanceError):
        case.op = "avg"


@given(cases() | cases(ops=["lp", "global_lp", "max_unpool"]) | cases(quantized=True))
def test_a_case_survives_strict_json(case):
    for each in case, case.written_out():
        again = Case.from_dict(json.loads(json.dumps(each.to_dict(), allow_nan=False)))
        assert again.to_dict() == each.to_dict()
        assert again.values().tobytes() == each.values().tobytes()


def test_generated_input_and_names_never_change():
    case = Case.from_dict({"op": "max", "input_shape": [1, 1, 6], "kernel": 2})
    assert case.values().ravel().tolist() == [5, -6, 1, -4, -2, 3]
    assert case.name == "max1d-1b329d2f"


@pytest.mark.parametrize(
    ("layout", "strides"),
    [
        ("contiguous", (160, 80, 20, 4)),
        ("channels_last", (160, 4, 40, 8)),
        ("transposed", (160, 80, 4, 16)),
    ],
)
def test_the_layout_sets_the_strides_and_not_the_values(layout, strides):
    x = Case.from_dict(PLAIN | {"layout": layout}).array()
    assert (x.strides, x.flags.writeable) == (strides, True)
    assert np.array_equal(x, Case.from_dict(PLAIN).array())


def test_names_may_be_in_any_letter_case():
    typed = {"OP": "Max", "Input_Shape": [1, 2, 4, 5], "kernel": [2, 3], "auto_pad": "same_upper"}
    assert Case.from_dict(typed) == Case.from_dict(PLAIN | {"auto_pad": "SAME_UPPER"})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"strides": 2}, "Did you mean 'stride'"),
        ({"op": "maximum"}, "op: .*Did you mean 'max'"),
        ({"kernel": None}, "kernel: this field is required"),
        ({"kernel": [2, 2, 2]}, "kernel: expected one number, or a list of 2"),
        ({"kernel": 2.5}, "kernel"),
        ({"kernel": True}, "kernel"),
        ({"pads": [1, 1]}, "pads: .*all begins, then all ends"),
        ({"input_shape": [4, 5]}, "input_shape"),
        ({"input": [1, 2]}, "input: .*needs 40 values"),
        ({"input": [300] * 40, "dtype": "int8"}, r"input\[0\]: 300 does not fit"),
        ({"input": [1e39] * 40}, r"input\[0\]"),
        ({"divisor_override": 2}, "divisor_override: not a field of op 'max'"),
        ({"dtype": "int32", "gradient": True}, "gradient"),
        ({"dtype": "int32", "op": "avg"}, "dtype"),
        ({"unbatched": True, "input_shape": [2, 2, 4, 5]}, "unbatched"),
        ({"format": 2}, "newer"),
        ({"Format": 2}, "newer"),
        ({"op": "mean"}, "Did you mean 'avg'"),
        ({"dtype": "float"}, "Did you mean 'float32'"),
        ({"op": "lp"}, "p: this field is required"),
        ({"p": 2}, "p: not a field"),
        ({"op": "lp", "p": "nan"}, "p: expected"),
        ({"quantization": {"scale": 1, "zero_point": 0}}, "int8, uint8 or int16"),
        ({"dtype": "int8", "quantization": {"scale": 0, "zero_point": 0}}, "quantization.scale"),
        ({"dtype": "int8", "quantization": {"scale": 1, "zero_point": 128}}, "zero_point: 128"),
        ({"input_shape": [1, 1, 100000, 100000]}, "input_shape: .*limit"),
        ({"pads": 10**12}, "pads: .*limit"),
        ({"pads": 10**6}, "pads: .*limit"),
        ({"input_shape": [1, 1, 4000, 4000], "kernel": 2000}, "kernel: .*limit"),
    ],
)
def test_a_malformed_case_names_its_field(fields, message):
    with pytest.raises(UsageError, match=message):
        Case.from_dict(PLAIN | fields)


def test_a_case_with_nan_equals_its_copy_from_another_process():
    case = Case.from_dict({"op": "global_max", "input_shape": [1, 1, 2], "input": [1, "nan"]})
    assert len({case, pickle.loads(pickle.dumps(case))}) == 1
