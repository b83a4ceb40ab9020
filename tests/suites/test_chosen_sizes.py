"""The blocks of chosen sizes hold what they promise, within the space."""

import pytest

from poolcheck import Case, suites
from poolcheck.cases import geometry
from poolcheck.cases.space import Space
from poolcheck.features.of_case import features
from poolcheck.suites import blocks

TFLITE = Space.of(
    {"op": ["max", "avg"], "rank": [2], "auto_pad": ["SAME_UPPER", "VALID"], "pads": [0]}
) & Space.requiring(["not dilation", "not ceil mode"], limit=65535)


def drawn(space, parts, profile="default"):
    found = blocks.drawn_blocks("grid", space, blocks.profile_named(profile))
    return [case for block in found if block.suite in parts for case in block.cases()]


def numbers_of(case):
    found = {("batch", 0): case.input_shape[0], ("channels", 0): case.input_shape[1]}
    for at, axis in enumerate(geometry.axes(case)):
        found |= {(name, at): number for name, number in axis._asdict().items() if name != "end"}
    return found


@pytest.mark.parametrize("op", ["max", "avg"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_every_number_passes_the_narrowest_widths_and_2_to_16_on_every_axis(op, rank):
    cases = [c for c in drawn(Space(), ["widths", "heavy"]) if (c.op, c.rank) == (op, rank)]
    numbers = list(map(numbers_of, cases))
    for key in numbers[0]:
        values = [each[key] for each in numbers]
        assert all(any(w < value <= 2 * w + 2 for value in values) for w in (63, 127)), key
        assert max(values) > 65535, key


def test_a_lost_last_tap_changes_a_long_maximum():
    cases = [c for c in drawn(Space.asked(["global_max"]), ["widths"]) if c.fill == "peak_last"]
    assert cases
    for case in cases:
        *others, last = case.values().ravel()
        assert last > max(others)


def test_a_narrow_space_gets_its_own_layers_and_widths():
    cases = drawn(TFLITE, ["widths", "heavy", "layers", "network", "shapes"])
    assert not any(map(TFLITE.refusal, cases))
    present = frozenset().union(*map(features, cases))
    assert {"pad past 255", "kernel past 32767", "channels past 32767"} <= present


@pytest.mark.parametrize("space", [Space(), TFLITE])
def test_quick_has_resnets_stem_and_a_tiled_row(space):
    cases = [c for c in drawn(space, ["layers", "shapes"], "quick") if (c.op, c.rank) == ("max", 2)]
    assert any(
        (c.input_shape[2:], c.kernel, c.stride) == ((112, 112), (3, 3), (2, 2)) for c in cases
    )
    assert any(c.input_shape[2] == 1 and "tiled windows" in features(c) for c in cases)


def test_large_is_drawn_within_the_space():
    cases = list(suites.cases_within(TFLITE, "large", "default", 0))
    assert (1, 64, 112, 112) in {case.input_shape for case in cases if case.op == "max"}


def test_views_and_wrong_tensors_are_drawn_only_if_named():
    named = Space.of(
        {"op": ["max"], "layout": ["contiguous", "sliced", "expanded"], "mismatch": [False, True]}
    )
    for space, expected in (Space.asked(["max"]), False), (named, True):
        cases = [
            *drawn(space, ["tensors", "widths", "shapes"], "quick"),
            *blocks.Block.named("refusals max 0", space).cases(),
        ]
        present = frozenset().union(*map(features, cases))
        assert [w in present for w in ("sliced", "expanded", "mismatched indices")] == [
            expected
        ] * 3
        assert all(Case.from_dict(case.to_dict()) == case for case in cases)


def narrow(dtypes, limit):
    supports = {"op": ["avg"], "rank": [2], "dtype": dtypes, "quantization": [True]}
    space = Space.of(supports) & Space.requiring(["not empty window"], limit)
    planned = blocks.drawn_blocks("grid", space, blocks.PROFILES["default"], speed=3)
    return [c for block in planned if block.suite in ("heavy", "types") for c in block.cases()]


def test_a_limit_on_each_side_still_leaves_a_window_of_many_taps():
    assert any(case.kernel[0] * case.kernel[1] > 2**16 for case in narrow(["int8"], 32767))


def test_a_second_sample_lies_past_a_wide_offset():
    assert any(c.input_shape[0] == 2 and c.cells > 2**17 for c in narrow(["int8"], None))


def test_a_narrow_backend_gets_each_wide_number_in_each_type():
    cases = narrow(["int8", "int16"], 65535)
    for wanted in "batch", "channels", "kernel", "pad", "output":
        seen = {case.dtype for case in cases if f"{wanted} past 32767" in features(case)}
        assert seen == {"int8", "int16"}, wanted
