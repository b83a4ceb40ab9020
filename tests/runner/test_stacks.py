"""Inputs that share a call are judged as they would be alone."""

import numpy as np
import pytest
from driving import backend_file, mutant

from poolcheck import Case
from poolcheck.adapters.spec import parse_spec
from poolcheck.case import Stack
from poolcheck.runner.runner import Runner
from poolcheck.runner.sweep import Sweep
from poolcheck.suites.blocks import Block

FILLS = "distinct", "ties", "nan", "negative", "extremes", "subnormal"
CASES = [
    Case(op, (batch, 2, 5), kernel=(3,), pads=(1, 1), gradient=gradient, fill=fill)
    for op in ("max", "avg")
    for batch, gradient in ((1, False), (2, False), (1, True))
    for fill in FILLS
]


def swept(spec, suite):
    with Runner([parse_spec(spec)]) as runner:
        return Sweep().run([Block(suite, listed=tuple(CASES))], runner.backends[0])


def test_a_stack_is_a_case_like_any_other_to_a_backend():
    stack = Stack.of(CASES[6:12])
    whole = np.concatenate([case.array() for case in CASES[6:12]])
    for case in stack, stack.replace(gradient=False), Case.from_dict(stack.to_dict()):
        np.testing.assert_array_equal(case.array(), whole)


@pytest.mark.parametrize("name", ["pads_with_zero", "gradient_overwrites", "keeps_last_window"])
def test_each_case_has_the_outcome_that_it_has_alone(name):
    stacked, alone = swept(mutant(name), "search"), swept(mutant(name), "file")
    assert stacked.outcomes == alone.outcomes
    assert {lead.failure.case for lead in stacked.leads} == {
        lead.failure.case for lead in alone.leads
    }


def test_a_fault_that_needs_the_stack_is_a_lead(tmp_path):
    source = """
def pool(case, x):
    y = plain.forward(case, x)
    y[4:] = 0
    return y
"""
    tally = swept(backend_file(tmp_path, source), "search")
    assert tally.leads
    assert all(type(lead.failure.case) is Case and not lead.is_counted for lead in tally.leads)
