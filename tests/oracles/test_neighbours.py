"""Pools with a Pad before them, or with a second pool, a Relu or a Clip after them."""

import math

import numpy as np
import pytest
from driving import judged, line

from poolcheck import Case, UsageError, expected
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases.space import Space
from poolcheck.features.of_case import features
from poolcheck.ops import VARIANTS, Variant
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.triage.moves import MOVES
from poolcheck.runner.triage.neighbours import other_geometries, other_options
from poolcheck.suites import cases_within, neighbours

OFFER = Space.of({"op": ["max", "avg"], "neighbours": [False, True]}).as_offer()
THEN_MAX = {"next_op": "max", "next_kernel": [2], "next_stride": [1], "next_pads": [0]}
THEN_AVG = THEN_MAX | {"next_op": "avg", "next_pads": [1]}


def case(op, values, kernel, around, **fields):
    return Case.from_dict(line(op, values, kernel, neighbours=around, **fields))


@pytest.mark.parametrize(
    ("op", "around", "due"),
    [
        ("max", {"pad": [1, 1]}, [0, -2, -4, 0]),
        ("max", {"pad": [1, 0], "pad_value": "-inf"}, [-2, -2, -4, 9]),
        ("avg", {"pad": [1, 1], "pad_mode": "reflect"}, [-3, -3, -5, -5]),
        ("avg", {"pad": [0, 2], "pad_mode": "edge"}, [3.5, -3, -4, -4]),
        ("avg", {"clip": [0, "inf"]}, [3.5, 0, 0, 1.5]),
        ("avg", THEN_MAX, [3.5, -3, 1.5]),
        ("max", THEN_AVG, [9, 3.5, -3, 2.5, 9]),
        ("max", {"pad": [1, 1], **THEN_MAX, "clip": [-1, 6]}, [0, -1, 0]),
    ],
)
def test_the_steps_are_composed(op, around, due):
    given = case(op, [9, -2, -4, -6, 9], 2, around)
    assert expected(given).values.tolist() == [[due]]
    assert given.output_shape == (1, 1, len(due))
    assert Case.from_dict(given.to_dict()).digest == given.digest
    assert judged(given, due).outcome == "pass"
    assert judged(given, [*due[:-1], due[-1] - 0.001]).outcome == "fail"


@pytest.mark.parametrize("around", [THEN_MAX, THEN_AVG, {"clip": [-1, 6]}, {"clip": [0, "inf"]}])
def test_the_norm_of_zeros_stays_zero(around):
    given = case("lp", [0, 0, 0], 2, around, p=2)
    zeros = [0] * given.output_shape[2]
    assert expected(given).values.tolist() == [[zeros]]
    assert judged(given, zeros).outcome == "pass"


def test_the_first_pools_rounding_is_allowed_for_in_the_second():
    given = case("avg", [1e6, 1, -1e6, 0], 3, THEN_MAX)
    assert judged(given, [0.35]).outcome == "pass"
    assert judged(given, [2]).outcome == "fail"


@pytest.mark.parametrize(
    ("op", "fields", "around", "got", "rule"),
    [
        ("max", {}, {"pad": [1, 1]}, [-2, -2, -4], "merges-pad"),
        ("avg", {"pads": [1, 0]}, {"pad": [0, 1]}, [4.5, 3.5, -3, -2], "merges-pad"),
        ("avg", {}, {"pad": [1, 1]}, [-2, -3, -4], "merges-pad-uncounted"),
        ("avg", {}, {"clip": [0, "inf"]}, [3.5, -3, 2.5], "loses-activation"),
        ("avg", {"pads": [1, 0]}, THEN_MAX, [4.5, 3.5, 2.5], "counts-pads"),
    ],
)
def test_a_wrong_rewrite_is_named(op, fields, around, got, rule):
    result = judged(case(op, [9, -2, -4, 9], 2, around, **fields), got)
    assert rule in Diagnosis(result).rules()


@pytest.mark.parametrize(
    ("around", "fields", "words"),
    [
        ({}, {}, "expected a pad"),
        ({"pad": [1]}, {}, "expected 2 widths"),
        ({"pad": [2, 1]}, {}, "must leave one more"),
        ({"pad": [1, 1], "pad_mode": "reflect"}, {}, "narrower"),
        ({"pad": [1, 1], "pad_mode": "mirror"}, {}, "pad_mode"),
        ({"pad": [1, 1], "pad_value": "nan"}, {}, "does not fit"),
        ({"clip": [1, 0]}, {}, "low, high"),
        ({"clip": [0, 1]}, {"return_indices": True}, "return_indices"),
        ({"clip": [0, 1]}, {"dtype": "int8"}, "float"),
        ({"next_op": "max"}, {}, "one number an axis"),
        (THEN_MAX | {"next_kernel": [3]}, {}, "kernel that fits"),
    ],
)
def test_steps_that_do_not_fit_are_refused(around, fields, words):
    with pytest.raises(UsageError, match=f"neighbours.*{words}"):
        case("max", [1, 2, 3], 2, around, **fields)


def test_only_a_backend_that_names_them_is_sent_them():
    plain = Space.of({"op": ["max", "avg"]}).as_offer()
    assert plain.refusal(case("max", [1, 2], 1, {"pad": [1, 0]}))
    drawn = list(cases_within(OFFER, "grid", "quick", 0))
    assert [each for each in drawn if not each.neighbours] == list(
        cases_within(plain, "grid", "quick", 0)
    )
    seen = frozenset().union(*(features(each) for each in drawn if each.neighbours))
    assert seen >= {"Pad of zeros", "Pad of own cells", "lopsided Pad", "Relu after", "avg after"}
    assert any(each.neighbours.pad_value == -math.inf for each in drawn if each.neighbours)


@pytest.mark.parametrize("op", ["max", "avg"])
def test_no_step_of_triage_trips_over_them(op):
    for drawn in neighbours.block(OFFER, Variant(op), 0)[::5]:
        start = drawn.written_out()
        nearby = *other_options(start, list(VARIANTS.values())), *other_geometries(start)
        for moved in {*(move(start) for move in MOVES), *nearby}:
            if not OFFER.refusal(moved):
                assert Case.from_dict(moved.to_dict()).digest == moved.digest


@pytest.mark.parametrize("backend", ["onnxruntime@optimization=none", "pnnx"])
@pytest.mark.parametrize("op", ["max", "avg", "global_avg"])
def test_the_models_compute_what_the_oracle_does(backend, op):
    """The ONNX model runs on onnxruntime, and the module in eager torch."""
    adapter = parse_spec(backend).adapter()
    exec(adapter.setup, adapter.names)
    known_faults = {
        "dilation": ["dilation", "SAME"],
        "wide": ["pad above half the kernel"],
        "long": ["3D", "kernel longer than input"],
    }
    space = adapter.offer() & Space.of({"dtype": ["float32"]}, known_faults)
    drawn = neighbours.block(space, Variant(op), 0)
    assert len(drawn) > 40
    for each in drawn:
        program, names = adapter.program(each), {**adapter.names, "x": each.array()}
        program.bind(names)
        if backend == "pnnx":
            program.run("describe", names)
            names["y"] = names["Pool"]()(*names["examples"]).numpy()
        else:
            for stage in "describe", "build", "prepare", "call":
                program.run(stage, names)
        y = np.where(names["y"] == np.finfo("f4").min, -np.inf, names["y"])  # onnxruntime's -inf.
        assert judged(each, y, dialect=adapter.rules()).outcome != "fail", each.to_dict()
