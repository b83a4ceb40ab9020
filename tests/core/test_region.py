import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolcheck import UsageError
from poolcheck.features import VALUE_ODDITIES, WORDS, features
from poolcheck.ops import OPS
from poolcheck.region import Clause, holds
from poolcheck.runner.reduce.statistics import Table, covering, mask_of, needs, shared_words
from poolcheck.suites import cases as suite
from poolcheck.suites.strategies import cases


@pytest.fixture(scope="module")
def population():
    return list(map(features, suite("grid", "quick")))


def test_terms_as_people_type_them():
    clause = Clause.parse(["MAX or avg", "4 or more channels or  same", "Not dilation"])
    assert clause.terms == ("max or avg", "4 or more channels or SAME", "not dilation")
    assert clause.holds(frozenset({"avg", "SAME"}))
    assert not clause.holds(frozenset({"avg", "SAME", "dilation"}))
    assert not clause.holds(frozenset({"lp", "4 or more channels"}))
    with pytest.raises(UsageError, match="Did you mean 'padding'"):
        Clause.parse(["pading"])


def test_no_clause_holds_nothing_and_no_term_holds_everything():
    assert (holds((), frozenset()), holds((Clause(()),), frozenset())) == (False, True)


@given(cases(ops=list(OPS)) | cases(quantized=True))
def test_every_feature_is_a_word_and_writing_a_case_out_keeps_its_geometry(case):
    present = features(case)
    assert Clause.parse(present).holds(present)
    assert {word for word in present - {*WORDS} if not word[-1].isdigit()} == set()
    values = {*VALUE_ODDITIES, "special values", "lowest value"}
    assert features(case.written_out()) ^ present <= values


@given(st.data())
def test_a_region_holds_every_case_that_it_was_widened_from(population, data):
    members = data.draw(st.lists(st.sampled_from(population), min_size=1, max_size=40))
    region = covering(dict.fromkeys(map(mask_of, members), 1), Table(map(mask_of, population)))
    assert all(holds(region, member) for member in members)


@pytest.mark.parametrize(
    "truth", [("avg", "dilation", "pads counted"), ("max", "wide output"), ("max", "SAME", "3D")]
)
def test_the_words_that_a_fault_needs_are_found_from_one_case(population, truth):
    is_failing = Clause(truth).holds
    failing = [each for each in population if is_failing(each)]
    passing = Table(mask_of(each) for each in population if not is_failing(each))
    shared = shared_words(map(mask_of, failing[:6]))
    found = needs(shared, Table(map(mask_of, failing)), passing)
    assert [each for each in population if found.holds(each)] == failing


def test_cases_of_two_sorts_get_a_clause_each(population):
    truth = Clause(("max", "overhang")), Clause(("max", "SAME_LOWER"))
    failing = {mask_of(each): 1 for each in population if holds(truth, each)}
    passing = Table(mask_of(each) for each in population if not holds(truth, each))
    assert set(covering(failing, passing)) == set(truth)
