"""Shrinking a failure to a small witness."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

from poolcheck.cases.case import Case
from poolcheck.features.names import NON_DEFAULTS
from poolcheck.features.of_case import Features, features
from poolcheck.runner.allowance import size_of
from poolcheck.runner.result import MEMORY_KINDS, CaseResult
from poolcheck.runner.triage.moves import MOVES, Move
from poolcheck.runner.triage.trials import Trials
from poolcheck.workers.calling import EVERY_PLACEMENT

_LITTLE_WORK = 100_000


def plainness(case: Case, present: Features) -> tuple[float, ...]:
    """Smaller is plainer."""
    numbers = (*case.kernel, *case.stride, *case.dilation, *case.pads, *case.output_size)
    options = (
        abs(case.divisor_override or 0) + min(abs(case.p or 0), 9) + (case.dtype == "bfloat16")
    )
    options += sum(abs(each) + (each % 1 > 0) * 4 for each in case.quantization or ())
    options += sum(case.neighbours.sizes) if case.neighbours else 0
    finite = [abs(value) for value in case.input or () if math.isfinite(value)]
    return (
        len(present & NON_DEFAULTS),
        math.prod(max(side, 1) for side in case.input_shape),  # An empty input can shrink too.
        sum(map(abs, numbers)) + options,
        len(case.input or ()) - len(finite),
        sum(map(math.log1p, sorted(finite))),
        sum(a > b for a, b in pairwise(finite)),
    )


def is_plainer(one: CaseResult, other: CaseResult) -> bool:
    return plainness(one.case, one.features) < plainness(other.case, other.features)


def calls_for(result: CaseResult) -> int:
    return EVERY_PLACEMENT if result.kind in MEMORY_KINDS else 1


def shrunk(
    trials: Trials, start: CaseResult, still: Callable[[CaseResult], bool]
) -> list[CaseResult]:
    """`start`, and ever plainer results of which `still` holds."""
    shrinker = _Shrinker(trials, start, still)
    shrinker.descend()
    return shrinker.path


class _Shrinker:
    def __init__(
        self, trials: Trials, start: CaseResult, still: Callable[[CaseResult], bool]
    ) -> None:
        self.trials, self.still, self.calls = trials, still, calls_for(start)
        self.path: list[CaseResult] = []
        self._refused: set[Case] = set()
        self.accept(start)

    def accept(self, failure: CaseResult) -> None:
        self.path.append(failure)
        self.case = failure.case.written_out()
        present = features(self.case)
        self._plainness, self._non_defaults = plainness(self.case, present), present & NON_DEFAULTS

    def is_plainer(self, case: Case) -> bool:
        if case == self.case or case in self._refused:
            return False
        present = features(case)
        return (
            present & NON_DEFAULTS <= self._non_defaults
            and plainness(case, present) < self._plainness
            # A shorter stride under a huge pad would mean as many windows.
            and size_of(case).work <= max(size_of(self.case).work, _LITTLE_WORK)
            and self.trials.can_run(case)
        )

    def descend(self) -> None:
        """A converter tries many moves in one model, then all that worked together."""
        step, steps_taken = self.trials.backend.batch, -1
        while steps_taken < len(self.path) and not self.trials.is_spent:
            steps_taken, moves = len(self.path), iter(MOVES)
            while not self.trials.is_spent:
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

    def _showing(self, cases: list[Case]) -> list[CaseResult]:
        found = list(filter(self.still, self.trials.together(cases, self.calls)))
        self._refused.update({*cases} - {failure.case for failure in found})
        return found


def _apply(case: Case, move: Move) -> Case:
    return move(case)
