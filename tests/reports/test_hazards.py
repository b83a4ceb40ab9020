"""Each sentence on a hazard or an open point, against its witness."""

import numpy as np
import pytest
from driving import line

from poolcheck import Case
from poolcheck.dialects.dialect import PORTABLE, RULES, Dialect
from poolcheck.runner.hazards import PROBES, Probed, hazards, is_grave
from poolcheck.runner.judge import judge
from poolcheck.runner.triage.evidence import in_brief
from poolcheck.workers.wire import Answer, pack

LOWEST, NAN, INF = float(np.finfo("f4").min), np.nan, np.inf
REFUSAL = Answer("rejected", "ValueError", "call")


def gives(*values, indices=None, gradient=None):
    def packed(flat, dtype):
        return flat and pack(np.array([[flat]], dtype))

    parts = pack(np.array([[values]], "f4")), packed(indices, "i8"), packed(gradient, "f4"), None
    return Answer("returned", parts=parts)


# By the start of its sentence: the behaviours that the sentence describes.
DESCRIBED = {
    "A last ceil": [gives(1), gives(1, LOWEST)],
    "In an average": [gives(1), gives(1, NAN)],
    "With pads": [gives(1.5, 3), gives(1.5, 1.5)],
    "A pad above": [gives(1, 2, 3, 3, 3), REFUSAL],
    "Under VALID": [gives(2), gives(2, 3), REFUSAL],
    "Where the SAME": [gives(1), gives(2)],
    "NaN may": [gives(NAN), gives(9)],
    "The maximum of": [gives(-INF), gives(LOWEST)],
    "The average of": [gives(0, 1, 2, 0), gives(NAN, 1, 2, NAN)],
    "A pool in which": [REFUSAL, gives()],
    "An Lp": [gives(4), gives(-2)],
    "Equal maxima": [gives(1, gradient=[0.5, 0.5]), gives(1, gradient=[0, 1])],
    "Any of equal": [gives(1, indices=[0]), gives(1, indices=[1])],
    "A subnormal": [gives(2.0**-140), gives(0)],
}


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.sentence[:20])
def test_a_witness_shows_each_behaviour_that_its_sentence_names(probe):
    (answers,) = [own for start, own in DESCRIBED.items() if probe.sentence.startswith(start)]
    choices = [{probe.rule: c} for c in RULES[probe.rule].choices] if probe.rule else [{}]
    dialects = [Dialect(valid_ceil_size="open", **choice) for choice in choices]
    for answer in answers:
        assert any(judge(probe.case, dialect, answer).outcome != "fail" for dialect in dialects)
    assert len(set(map(in_brief, answers))) == len(answers)


def test_finite_input_that_gives_nan_or_the_lowest_float_ranks_first():
    by_start = {
        start: next(p for p in PROBES if p.sentence.startswith(start)) for start in DESCRIBED
    }
    probed = {"one": {}, "other": {}}
    for start in "With pads", "NaN may", "The average of":
        sentence, _, case = by_start[start]
        for own, answer in zip(probed.values(), DESCRIBED[start], strict=True):
            own[sentence] = Probed(in_brief(answer), is_grave(case, answer))
    ranked = [(hazard.rule[:9], hazard.grave) for hazard in hazards(probed)]
    assert ranked == [("The avera", True), ("With pads", False), ("NaN may w", False)]
    assert is_grave(PROBES[0].case, gives(1, LOWEST))


@pytest.mark.parametrize(
    ("case", "excused", "point", "wrong"),
    [
        (line("avg", [3e38, 3e38], 2), INF, "overflows", 1),
        (line("max", [-1e-40], 1), 0, "subnormals", 1e-39),
        (line("max", ["nan", 1], 2), 1, "with NaN", None),
        (line("max", [1], 2, pads=1, dilation=2), 0, "empty window", None),
    ],
)
def test_an_open_point_excuses_only_what_it_names(case, excused, point, wrong):
    case = Case.from_dict(case)
    outcome, (difference,), _ = judge(case, PORTABLE, gives(excused))
    assert outcome == "unspecified" and point in difference.symptom
    assert wrong is None or judge(case, PORTABLE, gives(wrong)).outcome == "fail"
