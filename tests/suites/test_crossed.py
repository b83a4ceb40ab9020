"""The crossed cases hold every triple of levels, and the other new parts what they promise."""

import itertools
import math

import numpy as np
import pytest

from poolcheck import Case, suites
from poolcheck.adapters.spec import parse_spec
from poolcheck.arrays import inputs
from poolcheck.arrays.fills import MIXED_FILLS
from poolcheck.cases import geometry
from poolcheck.cases.space import Space
from poolcheck.cases.validity import has_output
from poolcheck.features.of_case import features
from poolcheck.suites import blocks, crossed
from poolcheck.suites.cover import best_cover

INT8 = Space.of({
    "op": ["avg"], "rank": [2], "dtype": ["int8"], "quantization": [True], "clamp": [False, True],
    "dilation": [1], "layout": ["contiguous"],
})  # fmt: skip


def drawn(space, parts, suite="grid"):
    found = blocks.drawn_blocks(suite, space, blocks.PROFILES["default"])
    return [case for block in found if block.suite in parts for case in block.cases()]


@pytest.mark.parametrize("table", crossed.TABLES.values(), ids=crossed.TABLES)
@pytest.mark.parametrize(("strength", "block_count"), [(2, 1), (3, crossed.SLOTS)])
def test_one_block_has_every_pair_and_eleven_have_every_triple(table, strength, block_count):
    rows = [row for a in range(block_count) for row in crossed.rows(table, a)]
    for factors in itertools.combinations(table, strength):
        seen = {tuple(row[factor] for factor in factors) for row in rows}
        assert len(seen) == math.prod(len(set(table[factor])) for factor in factors), factors


def test_the_cases_themselves_cross_channels_taps_and_each_other_factor():
    cases = drawn(INT8, ["crossed"])
    assert not any(map(INT8.refusal, cases))
    words = ["clamp", "batch", "SAME", "explicit pads", "overhang", "whole axis"]
    for low, high in itertools.pairwise((1, 2, 4, 8, 16, 33, 64, 257, 300)):
        for taps in range(2, 9), range(16, 28), range(257, 400):
            inside = [
                features(case)
                for case in cases
                if low <= case.input_shape[1] < high and math.prod(case.kernel) in taps
            ]
            assert set(words) <= frozenset().union(*inside), (low, taps)


def test_a_narrow_backend_still_gets_most_of_the_table():
    space = Space.of({"op": ["max"], "rank": [2], "kernel": [2, 3], "stride": [2], "pads": [0]})
    space &= Space.requiring(["channels a multiple of 8"])
    cases = drawn(space, ["crossed", "favoured"])
    assert (len(cases) > 1000, any(map(space.refusal, cases))) == (True, False)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float32", "bfloat16"])
def test_each_pattern_reaches_each_lane(dtype):
    shown = [inputs.widened(Case("max", (1, 17, 400), dtype, fill=f).values()) for f in MIXED_FILLS]
    everything = np.array(shown)
    lowest, highest = everything.min(), everything.max()
    for planes in everything[:, 0].swapaxes(0, 1):  # One lane, under each fill.
        assert sum((plane == highest).all() for plane in planes) == 1
        assert sum((plane == lowest).all() for plane in planes) == 1
        assert sum(0.9 < (plane == 0).mean() < 1 for plane in planes) == 1
        varied = [plane for plane in planes if len(set(plane)) > 90]
        assert sorted(plane.max() < (lowest + highest) / 2 for plane in varied) == [False, True]


@pytest.mark.parametrize("limit", [None, 255, 32767])
def test_each_number_is_sent_at_the_limit(limit):
    space = Space.asked(["max"], [2]) & Space.requiring([], limit)
    cases, top = drawn(space, ["limits", "heavy_limits"]), limit or 2**31 - 1
    axes = [(at, axis) for case in cases for at, axis in enumerate(geometry.axes(case))]
    reached = {(at, name) for at, axis in axes for name, n in axis._asdict().items() if n == top}
    names = ["stride", "dilation", *(["length", "kernel", "size"] if limit else [])]
    assert reached >= {(1, "kernel"), *itertools.product((0, 1), names)}
    assert all(axis.length + axis.begin + axis.end <= top for _, axis in axes)
    if limit:
        assert {case.input_shape[:2] for case in cases} >= {(limit, 1), (1, limit)}


def test_no_small_number_of_taps_channels_or_windows_is_left_out():
    numbers = [
        (math.prod(case.kernel), case.input_shape[1], case.output_shape[-1])
        for case in drawn(INT8, ["counts"])
    ]
    assert all(set(seen) == set(range(1, 37)) for seen in zip(*numbers, strict=True))


def test_a_run_changes_one_field_at_a_time_and_each_in_both_directions():
    cases = drawn(Space.of({"op": ["avg"], "rank": [2], "clamp": [False, True]}), ["reuse"])
    steps = []
    for before, after in itertools.pairwise(cases):
        changed = [name for name, value in vars(after).items() if vars(before)[name] != value]
        if len(changed) == 1:
            steps.append((changed[0], vars(before)[changed[0]], vars(after)[changed[0]]))
    assert len(steps) >= len(cases) - 6  # Three blocks have two runs each.
    assert {name for name, *_ in steps} >= {
        *("input_shape", "kernel", "stride", "dilation", "pads", "auto_pad", "ceil_mode"),
        *("count_include_pad", "clamp", "dtype", "layout", "fill"),
    }
    moves = {tuple(np.sign(np.subtract(b, a))) for name, a, b in steps if name == "input_shape"}
    assert moves == {tuple(way * row) for row in np.eye(4, dtype=int) for way in (1, -1)}


def test_jax_is_sent_a_window_of_one_cell_with_a_negative_pad():
    """XLA aborts on it. JAX is slow, so the case must also be among the few that it is sent."""
    reported = Case("max", (1, 1, 4), kernel=(1,), pads=(-1, 0))
    assert reported in suites.cases("invalid")
    adapter = parse_spec("jax").adapter()
    space, dialect = adapter.offer(), adapter.rules()
    cases = drawn(space, ["invalid", "refusals", "one_cell"], "invalid")
    chosen = best_cover([c for c in cases if not has_output(c, dialect)], 38, space, dialect)
    assert reported in [case.replace(op="max", count_include_pad=False) for case in chosen]


@pytest.mark.parametrize(
    "space", [Space.of({"auto_pad": ["VALID", "SAME_UPPER"]}), Space.requiring(["not padding"])]
)
def test_a_backend_without_a_pads_argument_is_sent_no_invalid_pads(space):
    sent = [
        c for s in ("invalid", "regressions") for c in suites.cases_within(space, s, "quick", 0)
    ]
    assert ([case for case in sent if any(case.pads)], len(sent) > 300) == ([], True)
