"""Hypothesis strategies for valid pooling cases, for the `search` suite and for users' tests.

Each draw picks one of at most 100 things. Hypothesis mixes the larger integer constants of
whatever modules are loaded into its draws, and a seed must give the same cases in every process.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from hypothesis import assume
from hypothesis import strategies as st

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.errors import UsageError
from poolcheck.suites import draws
from poolcheck.suites.choices import Choices, choices_in

__all__ = ["cases"]

SIZES = ("",) * 20 + ("broad",) * 2 + draws.SIZES


def cases(
    *,
    ops: Sequence[str] | None = None,
    ranks: Sequence[int] | None = None,
    dtypes: Sequence[str] | None = None,
    quantized: bool | None = None,
    clamped: bool | None = None,
) -> st.SearchStrategy[Case]:
    """Cases that are valid in the `portable` dialect, over every field.

    Lp pools, unpooling, int16, and quantised or clamped cases are drawn only if an argument names
    them.
    """
    space = Space.asked(ops, ranks, dtypes, quantized, clamped)
    if not space.variants:
        raise UsageError(space.why_empty())
    weighted = [
        choices_in(space, variant) for variant in space.variants for _ in range(variant.weight)
    ]
    return cases_among(weighted)


@st.composite
def cases_among(draw: st.DrawFn, groups: Sequence[Sequence[Choices]]) -> Case:
    def pick(choices: Sequence[draws.Choice], /) -> draws.Choice:
        if len(choices) <= 100:
            return choices[draw(_below(len(choices))) if len(choices) > 1 else 0]
        return choices[draw(_below(100)) * len(choices) // 100]

    choices = pick(pick(groups))
    case = draws.draw(pick, choices, pick(SIZES))
    assume(case)
    assert case
    return with_hostile_input(pick, choices, case) if pick((False, True)) else case


@cache
def _below(count: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(count))


def with_hostile_input(pick: draws.Pick, choices: Choices, case: Case) -> Case:
    if not 0 < case.cells <= 64 or "fill" in choices.space.values:
        return case
    pattern = [pick(_hostile(case.dtype)) for _ in range(min(case.cells, 5))]
    hostile = case.replace(input=tuple((pattern * case.cells)[: case.cells]), fill="distinct")
    return hostile if draws.is_drawable(choices, hostile) else case


@cache
def _hostile(dtype: str) -> tuple[float, ...]:
    limits = inputs.RANGES[dtype]
    plain = tuple(value for value in (1, 2, 3, 0, -1, -2) if value >= limits.lowest)
    if dtype in inputs.INTEGER_DTYPES:
        return (*plain, limits.lowest, limits.highest, limits.highest - 1)
    special = -0.0, 0.5, math.nan, math.inf, -math.inf, limits.smallest_subnormal
    return (*map(float, plain), *special, limits.lowest, limits.highest, limits.smallest_normal)
