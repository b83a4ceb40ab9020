"""Cases that differ only in their fill, as one case with a longer batch axis."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from poolcheck import inputs
from poolcheck.case import Case

_MOST_CELLS = 256  # Past this, writing the values out costs more than the calls that it saves.


def stacked(cases: Iterable[Case], is_offered: Callable[[Case], bool]) -> list[Case]:
    """The first of each lot stays as it is, as a kernel may be wrong only at its own batch size."""
    found: list[Case] = []
    for _, alike in itertools.groupby(cases, _all_but_fill):
        first, *others = alike
        if len(others) > 1 and is_offered(stack := _stack(others)):
            others = [stack]
        found += [first, *others]
    return found


def _all_but_fill(case: Case) -> object:
    fits = case.input is None and not case.unbatched and 0 < case.cells <= _MOST_CELLS
    return {**vars(case), "fill": ""} if fits else object()


def _stack(cases: list[Case]) -> Case:
    values = np.concatenate([case.values() for case in cases])
    return cases[0].replace(input_shape=values.shape, input=inputs.numbers(values), fill="distinct")
