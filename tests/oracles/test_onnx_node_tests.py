"""The oracles on the node tests of the installed onnx."""

import warnings
from importlib import import_module

import numpy as np
import pytest

from poolcheck import Case, UsageError, expected
from poolcheck.adapters.onnx_graph import OPERATORS
from poolcheck.cases.geometry import coordinates
from poolcheck.dialects.dialect import dialect_of
from poolcheck.oracles import feed

OPS = {operator: op for op, operator in OPERATORS.items()}
NAMES = {"kernel_shape": "kernel", "strides": "stride", "dilations": "dilation"}


def node_tests(*operators):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for operator in operators:  # Importing one builds its tests.
            import_module(f"onnx.backend.test.case.node.{operator.lower()}")
    built = import_module("onnx.backend.test.case.node")._NodeTestCases
    return {test.name: test for test in built if test.model.graph.node[0].op_type in operators}


def case_of(test, x, **more):
    from onnx.helper import get_attribute_value

    (node,) = test.model.graph.node
    fields = {"p": 2} if "Lp" in node.op_type else {}
    fields |= {NAMES.get(a.name, a.name): get_attribute_value(a) for a in node.attribute}
    fields = {name: v.decode() if isinstance(v, bytes) else v for name, v in fields.items()}
    fields.pop("storage_order", 0)
    fields |= {"op": OPS[node.op_type], "input_shape": x.shape, "dtype": x.dtype.name}
    return Case.from_dict(fields | {"input": x.ravel().tolist()} | more)


def agrees_with(test):
    (x,), outputs = test.data_sets[0]
    result = expected(case_of(test, x, return_indices=len(outputs) > 1), "onnx")
    if len(outputs) > 1:
        by_column = any(
            a.name == "storage_order" and a.i for a in test.model.graph.node[0].attribute
        )
        cells = coordinates(result.indices, x.shape[2:])
        numbered = np.ravel_multi_index(cells, x.shape[2:], order="F" if by_column else "C")
        assert np.array_equal(numbered, outputs[1])
    # Some of ONNX's answers are written out to four decimals.
    return result.values.shape == outputs[0].shape and np.allclose(
        result.values, outputs[0], test.rtol, 1e-6
    )


def test_max_and_average_agree_with_all_but_the_one_that_counts_overhang():
    tests = node_tests("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
    assert len(tests) == 48
    assert [name for name, test in tests.items() if not agrees_with(test)] == [
        "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    ]


def test_the_lp_pools_agree_with_all():
    tests = node_tests("LpPool", "GlobalLpPool")
    assert len(tests) == 11
    assert [name for name, test in tests.items() if not agrees_with(test)] == []


def unpooling(test):
    """The case whose pool gives the test's values and indices: every other cell is lower."""
    (values, indices, *_), (y,) = test.data_sets[0]
    x = np.full(y.shape, values.min() - 9)
    x.flat[indices] = values
    return case_of(test, x), values, indices, y


def test_unpooling_agrees_with_all_but_the_one_with_four_axes_which_is_no_case():
    tests = node_tests("MaxUnpool")
    with pytest.raises(UsageError, match="1 to 3 spatial sizes"):
        unpooling(tests.pop("test_maxunpool_export_4d"))
    assert len(tests) == 3
    for case, values, indices, y in map(unpooling, tests.values()):
        fed = feed(case, dialect_of("onnx"))
        assert (fed["x"].tolist(), fed["where"].tolist()) == (values.tolist(), indices.tolist())
        assert expected(case, "onnx").values.tolist() == y.tolist()
