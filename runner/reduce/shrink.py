"""Shrinking a failure to a small witness."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

from poolcheck.case import Case
from poolcheck.features import ODDITIES, Features, features
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.reduce.moves import MOVES, Move
from poolcheck.runner.reduce.trials import Trials


def plainness(case: Case, present: Features) -> tuple[float, ...]:
    """Smaller is plainer."""
    numbers = (*case.kernel, *case.stride, *case.dilation, *case.pads, *case.output_size)
    options = (
        abs(case.divisor_override or 0) + min(abs(case.p or 0), 9) + (case.dtype == "bfloat16")
    )
    options += sum(abs(each) + (each % 1 > 0) * 4 for each in case.quantization or ())
    finite = [abs(value) for value in case.input or () if math.isfinite(value)]
    return (
        len(present & ODDITIES),
        case.cells,
        sum(map(abs, numbers)) + options,
        len(case.input or ()) - len(finite),
        sum(map(math.log1p, sorted(finite))),
        sum(a > b for a, b in pairwise(finite)),
    )


class Shrinker:
    """`still` says whether a smaller case shows the same. `path` has ever plainer ones that do."""

    def __init__(self, trials: Trials, start: Failure, still: Callable[[Failure], bool]) -> None:
        self.trials, self.still, self.stressed = trials, still, start.face == "memory"
        self.path: list[Failure] = []
        self._refused: set[Case] = set()
        self.accept(start)

    def accept(self, failure: Failure) -> None:
        self.path.append(failure)
        self.case = failure.case.written_out()
        present = features(self.case)
        self._plainness, self._oddities = plainness(self.case, present), present & ODDITIES

    def is_plainer(self, case: Case) -> bool:
        if case == self.case or case in self._refused:
            return False
        present = features(case)
        return (
            present & ODDITIES <= self._oddities
            and plainness(case, present) < self._plainness
            and present.isdisjoint(case.definition.never_drawn)
            and self.trials.can_run(case)
        )

    def descend(self) -> None:
        """A converter tries many moves in one model, then all that worked together."""
        step, steps_taken = self.trials.backend.adapter.batch, -1
        while steps_taken < len(self.path) and not self.trials.exhausted:
            steps_taken, moves = len(self.path), iter(MOVES)
            while not self.trials.exhausted:
                tried: dict[Case, Move] = {}
                for move in moves:
                    if (case := move(self.case)) is not self.case and self.is_plainer(case):
                        tried[case] = move
                    if len(tried) == step:
                        break
                if not tried:
                    break
                found = self._showing(list(tried))
                if len(found) > 1:
                    chain = [tried[failure.case] for failure in found]
                    joined = [
                        reduce(_apply, chain[:n], self.case) for n in range(2, len(chain) + 1)
                    ]
                    found += self._showing(list(filter(self.is_plainer, joined)))
                if found:
                    self.accept(min(found, key=lambda each: plainness(each.case, each.features)))

    def confirmed(self) -> Failure:
        """The plainest that also shows it in a process of its own, as the start has."""
        for failure in self.path[:0:-1][:4]:
            if self.still(again := self.trials.alone(failure.case, self.stressed)):
                return again
        return self.path[0]

    def _showing(self, cases: list[Case]) -> list[Failure]:
        found = list(filter(self.still, self.trials.together(cases, self.stressed)))
        self._refused.update({*cases} - {failure.case for failure in found})
        return found


def _apply(case: Case, move: Move) -> Case:
    return move(case)
