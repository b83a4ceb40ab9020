"""Whether some choice among equal cells explains the gradient of one plane of a max pool.

We see only the total that each cell has received, and not which window gave it. Take x = [5 5 5]
with kernel 2 and stride 1, where the two windows have the upstream gradients 1 and 2. The result
[0 3 0] is right, as both windows may choose the middle cell. [2 1 0] is wrong, as only the first
window holds cell 0, and it has only 1 to give.

If a window may divide its gradient, this is a problem of flow. If it must give all of it to one
cell, it takes a search, which has a limit.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from poolcheck.arrays.inputs import RANGES
from poolcheck.oracles.bounds import gradient_bound
from poolcheck.oracles.reference import Reference
from poolcheck.result import Array

_NOWHERE = -1
# Steps beyond those of a search that never goes back: some tens of milliseconds.
_MOST_STEPS = 20_000
# Amounts are moved as whole numbers of this part of 1, which is far finer than float64's bound.
_UNITS = 2**80


class Ties:
    """Each window has a share to give to its maxima, and each cell has received about `got`.

    The windows in `free` are left out. Any cell of theirs may have received up to `extra` more.
    """

    def __init__(
        self,
        reference: Reference,
        plane: tuple[int, ...],
        values: Array,
        got: Array,
        free: Array,
        extra: Array,
    ) -> None:
        bound = ~free.ravel()
        self.shares: list[int] = reference.upstream[plane].ravel()[bound].astype(int).tolist()
        self.options = list(itertools.compress(_options(reference, plane, values), bound))
        dtype, got, extra = reference.case.dtype, got.ravel().astype(float), extra.ravel()
        claims, reach = np.zeros(got.size + 1), np.zeros(got.size + 1)
        for cells, share in zip(self.options, self.shares, strict=True):
            claims[cells] += 1
            reach[cells] += share
        claims, reach = claims[:-1] + (extra > 0), reach[:-1] + extra
        got = np.where(got == np.inf, np.maximum(reach, RANGES[dtype].highest), got)
        # No choice gives a cell more shares than it has claims, so no choice has a wider bound.
        growth = np.minimum((claims + 3) * RANGES[dtype].roundoff, 1)
        size = np.fmin(reach, np.abs(got) / (1 - growth + 1e-300))
        slack = gradient_bound(dtype, size, claims)
        is_spoiled = np.isnan(got) & (extra > 0)
        self.least = np.where(is_spoiled, 0, got - extra) - slack
        self.most = np.where(is_spoiled, reach + slack, got + slack)
        self.reach = reach - extra

    def some_split_explains(self) -> bool:
        """Whether each share can be divided among its window's maxima: a transport problem.

        It has a solution if all shares find room and, apart from that, all cells get their least
        (Mendelsohn and Dulmage).
        """
        if not ((self.most > 0) & (self.least < self.reach)).all():
            return False
        shares = [share * _UNITS for share in self.shares]
        room = [math.ceil(most * _UNITS) for most in self.most.tolist()]
        needs = [math.floor(max(least, 0) * _UNITS) for least in self.least.tolist()]
        givers: list[list[int]] = [[] for _ in range(len(needs) + 1)]
        for window, cells in enumerate(self.options):
            for cell in cells:
                givers[cell].append(window)
        return _fits(shares, self.options, [*room, sum(shares)]) and _fits(needs, givers, shares)

    def some_choice_explains(self) -> bool | None:
        """Whether each share can go whole to one cell. None if the search is cut short.

        This is subset sum, so there is nothing better than a search.
        """
        least, most = [*self.least.tolist(), -math.inf], [*self.most.tolist(), math.inf]
        reach = [*self.reach.tolist(), math.inf]  # What later windows could give each cell.
        received = [0] * len(reach)

        def choices(window: int) -> Iterator[int]:
            cells, share = self.options[window], self.shares[window]
            for cell in cells:
                reach[cell] -= share
            needy = [cell for cell in cells if received[cell] + reach[cell] < least[cell]]
            for cell in (needy or cells) if len(needy) < 2 else ():
                received[cell] += share
                if least[cell] - reach[cell] <= received[cell] < most[cell]:
                    yield cell
                received[cell] -= share
            for cell in cells:
                reach[cell] += share

        if not self.options:
            return True
        path = [choices(0)]
        for _ in range(_MOST_STEPS + 2 * len(self.options)):
            if next(path[-1], None) is None:
                path.pop()
                if not path:
                    return False
            elif len(path) == len(self.options):
                return True
            else:
                path.append(choices(len(path)))
        return None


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


def _fits(amounts: Sequence[int], options: Sequence[list[int]], room: Sequence[int]) -> bool:
    """Whether each amount can be divided among its bins, within their room: a maximum flow."""
    room = list(room)
    held: dict[int, dict[int, int]] = defaultdict(dict)  # By bin, how much is from each source.
    for source, left in enumerate(amounts):
        while left:
            if not (path := _path_to_room(source, options, room, held)):
                return False
            # Each source on the path moves over to its next bin, which makes room in its last.
            handovers = [(bin_, leaver) for (_, bin_), (leaver, _) in itertools.pairwise(path)]
            moved = min(left, room[path[-1][1]], *(held[b][leaver] for b, leaver in handovers))
            for giver, bin_ in path:
                held[bin_][giver] = held[bin_].get(giver, 0) + moved
            for bin_, leaver in handovers:
                held[bin_][leaver] -= moved
            room[path[-1][1]] -= moved
            left -= moved
    return True


def _path_to_room(
    start: int, options: Sequence[list[int]], room: list[int], held: dict[int, dict[int, int]]
) -> list[tuple[int, int]]:
    """The shortest chain of (source, bin) from `start` to a bin that is not full."""
    came_from: dict[int, tuple[int, int] | None] = {start: None}
    queue, seen = [start], set[int]()
    for source in queue:
        for bin_ in options[source]:
            if room[bin_]:
                path = [(source, bin_)]
                while step := came_from[path[-1][0]]:
                    path.append(step)
                return path[::-1]
            if bin_ not in seen:
                seen.add(bin_)
                for other, amount in held[bin_].items():
                    if amount and other not in came_from:
                        came_from[other] = source, bin_
                        queue.append(other)
    return []
