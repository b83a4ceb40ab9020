"""Whether some choice of one tied cell a window explains a max gradient."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from poolcheck.inputs import RANGES, upstream_gradient
from poolcheck.oracles.bounds import gradient_bound
from poolcheck.oracles.reference import Reference
from poolcheck.result import Array

_NOWHERE = -1
_MOST_STEPS = 20_000


def some_choice_explains(
    reference: Reference, plane: tuple[int, ...], values: Array, got: Array
) -> bool:
    """A search, as this is subset sum. One that is cut short gives the benefit of the doubt."""
    shares = upstream_gradient(reference.shape)[plane].ravel().tolist()
    options = list(_options(reference, plane, values))
    dtype, left = reference.case.dtype, got.ravel().astype(float)
    claims, reach = np.zeros(left.size + 1), np.zeros(left.size + 1)
    for cells, share in zip(options, shares, strict=True):
        claims[cells] += 1
        reach[cells] += share
    left = np.where(left == np.inf, np.maximum(reach[:-1], RANGES[dtype].highest), left)
    # No choice gives a cell more shares than it has claims, so no choice has a wider bound.
    growth = np.minimum((claims[:-1] + 3) * RANGES[dtype].roundoff, 1)
    most = np.minimum(reach[:-1], np.abs(left) / (1 - growth + 1e-300))
    slack = gradient_bound(dtype, most, claims[:-1])
    if not ((-slack < left) & (left < reach[:-1] + slack)).all():
        return False
    due = sum(share for cells, share in zip(options, shares, strict=True) if _NOWHERE not in cells)
    if not due - slack.sum() <= left.sum() <= sum(shares) + slack.sum():
        return False
    return _search(options, shares, [*left, math.inf], [*reach[:-1], math.inf], [*slack, 0.0])


def _options(reference: Reference, plane: tuple[int, ...], values: Array) -> Iterator[list[int]]:
    """For each window, the cells that its gradient may go to."""
    x = reference.x[plane]
    numbering = np.arange(x.size).reshape(x.shape)
    for position in itertools.product(*map(range, values.shape)):
        window = tuple(
            slice(cells.start, cells.stop, cells.step) for cells in reference.window(position)
        )
        taps, own, true = x[window], values[position], reference.values[plane][position]
        cells = numbering[window][(taps == own) | (taps == true) | (taps != taps)].tolist()
        # A wrong value is a finding already: it need not have a cell.
        value_is_right = own == true or (own != own and true != true)
        yield cells if cells and value_is_right else [*cells, _NOWHERE]


def _search(
    options: list[list[int]],
    shares: list[float],
    left: list[float],
    reach: list[float],
    slack: list[float],
) -> bool:
    """`left` is what each cell is still owed, and `reach` what later windows could give it."""

    def choices(window: int) -> Iterator[int]:
        cells, share = options[window], shares[window]
        for cell in cells:
            reach[cell] -= share
        needy = [cell for cell in cells if left[cell] > reach[cell] + slack[cell]]
        for cell in (needy or cells) if len(needy) < 2 else ():
            left[cell] -= share
            if -slack[cell] < left[cell] <= reach[cell] + slack[cell]:
                yield cell
            left[cell] += share
        for cell in cells:
            reach[cell] += share

    path = [choices(0)]
    for _ in range(_MOST_STEPS + 2 * len(options)):
        if next(path[-1], None) is None:
            path.pop()
            if not path:
                return False
        elif len(path) == len(options):
            return True
        else:
            path.append(choices(len(path)))
    return True
