"""Cases are drawn within what a backend requires, and new things only for who names them."""

import json

import pytest

from poolcheck import Case, suites
from poolcheck.cases.space import Space
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause
from poolcheck.suites import blocks

POOLS = {"op": ["max", "avg"], "rank": [2]}
EMBEDDED = {**POOLS, "dtype": ["int8", "int16"], "quantization": [True], "clamp": [False, True]}


def grid(space):
    return list(suites.cases_within(space, "grid", "quick", 0))


@pytest.mark.parametrize(
    "terms",
    [
        ["not uneven pads", "not unlike axes"],
        ["channels a multiple of 8"],
        ["kernel 2", "stride 2 or stride 3", "not padding"],
        ["SAME", "float16", "gradient"],
    ],
)
def test_every_case_has_what_is_required_and_few_are_lost(terms):
    cases = grid(Space.of(POOLS) & Space.requiring(terms))
    assert len(set(cases)) > 1500
    assert all(Clause.parse(terms).holds(features(case)) for case in cases)


def test_nothing_is_past_the_limit():
    cases = grid(Space.of(POOLS) & Space.requiring([], 20) & Space.requiring([], 500))
    numbers = [max(c.input_shape + c.kernel + c.stride + c.output_shape) for c in cases]
    assert (len(cases) > 1800, max(numbers)) == (True, 20)


def test_a_space_is_the_same_after_it_was_stored():
    space = (Space.of(EMBEDDED) & Space.requiring(["batch", "not zero point"], 255)).as_offer()
    lacks = {reason: clause.terms for reason, clause in space.lacks}
    again = Space.of(*json.loads(json.dumps([space.values, lacks])))
    assert (again, again.required, again.limit) == (space, [{"batch"}], 255)


def test_int16_and_clamps_have_blocks_that_their_names_rebuild():
    space = Space.of(EMBEDDED)
    drawn = list(blocks.drawn_blocks("grid", space, blocks.profile_named("quick")))
    assert {block.suite for block in drawn} >= {"grid", "vast", "int16", "clamp"}
    for block in drawn:
        cases = block.cases()
        assert blocks.Block.named(block.name, space).cases() == cases
        assert all(Case.from_dict(case.to_dict()) == case for case in cases[:10])
        if block.suite in ("int16", "clamp"):
            assert cases and all(block.suite in features(case) for case in cases)


def test_a_backend_that_has_only_the_new_things_gets_the_whole_profile():
    cases = grid(Space.of({**EMBEDDED, "dtype": ["int16"], "clamp": [True]}))
    assert len(cases) > 1900 and all(case.clamp and case.dtype == "int16" for case in cases)


@pytest.mark.parametrize("new", [{"dtype": "int16"}, {"clamp": (0, 6)}])
def test_an_offer_refuses_what_it_has_not_named(new):
    case, offer = Case("global_max", (1, 1, 2), **new), Space.of({}).as_offer()
    assert offer.refusal(case) and (offer & Space()).refusal(case)
    assert not Space().refusal(case)
    assert not (offer & Space.asked(dtypes=["int16"])).variants
