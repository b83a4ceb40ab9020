import pytest
from hypothesis import given

from poolcheck import UsageError
from poolcheck.features.names import VALUE_NON_DEFAULTS, WORDS
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause, holds
from poolcheck.ops import OPS
from poolcheck.suites.strategies import cases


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
    values = {*VALUE_NON_DEFAULTS, "special values", "lowest value"}
    assert features(case.written_out()) ^ present <= values
