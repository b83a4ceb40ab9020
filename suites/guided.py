"""Guided cases: those that follow a native kernel's own branches.

A tuned kernel is many small kernels behind conditions, such as

    if (height == 1 && kernel == 2 && stride == 2 && pad == 0) return pool_one_row(...);

A blind draw seldom meets all four terms, so we ask the kernel. Each call reports its *marks*: the
branches that it took, and how each comparison came out. A case that meets two terms has a mark that
few others have, so it is kept. The next case is a kept one with a few fields changed, and sooner or
later one of those meets the third term.

Reaching a path is not enough, as a slip needs further conditions inside it: this one reads past the
input only if the width is odd. So many cases are kept for each mark, and not only the first. No
answer is judged here. The kept cases are judged later, on the real build.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Protocol, TypeAlias

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.suites import draws
from poolcheck.suites.guided_changes import Changer

Marks: TypeAlias = frozenset[Hashable]

# A mark is rare until so many kept cases have it, for each thousand calls of the budget.
_CASES_A_MARK = 8
_MOST_CASES_A_MARK = 60
_CALLS_A_STRETCH = 12  # For so many calls that explore, one more tries a path on a large number.
_TAPS_A_CALL = 2000  # A call with so many taps takes about twice as long as the smallest.
# What a death takes from the budget, in calls. It needs a new process, and a hang a long wait.
_COST_OF = {"crash": 20, "hang": 400}
_COST_OF_A_REFUSED_CASE = 0.25  # One that the backend does not offer is made, but not sent.


class Trace(Protocol):
    """What the kernel reports of one call."""

    @property
    def outcome(self) -> str: ...
    @property
    def marks(self) -> frozenset[int]: ...
    @property
    def constants(self) -> frozenset[int]: ...


def marks_of(trace: Trace) -> Marks:
    """The outcome is a mark too, so that a crash is kept even on a path that is well known."""
    return trace.marks | {trace.outcome}


class _Corpus:
    """The kept cases, and which marks are still rare among them."""

    def __init__(self, cases_a_mark: int) -> None:
        self.kept: dict[Case, Marks] = {}
        self._in_order: list[Case] = []
        self._cases_a_mark = cases_a_mark
        self._common: set[Hashable] = set()
        self._rare: dict[Hashable, list[Case]] = {}  # The kept cases that have each rare mark.

    def offer(self, case: Case, marks: Marks) -> None:
        """Keep the case if it has a rare mark."""
        rare = marks - self._common
        if not rare:
            return
        self.kept[case] = marks
        self._in_order.append(case)
        for mark in sorted(rare, key=str):  # A set's own order may differ from run to run.
            self._rare.setdefault(mark, []).append(case)
            if len(self._rare[mark]) == self._cases_a_mark:
                self._common.add(mark)
                del self._rare[mark]

    def parent(self, pick: draws.Pick) -> Case:
        """Mostly a case with the rarer of two rare marks, so that hard paths get the effort."""
        if not self._rare or pick(range(4)) == 0:
            return pick(self._in_order)
        holders = list(self._rare.values())
        return pick(min(pick(holders), pick(holders), key=len))

    def one_for_each_path(self) -> Iterator[tuple[Case, Marks]]:
        """A few cases that have every mark between them, each with the marks that it stands for."""
        covered: set[Hashable] = set()
        for case in reversed(self._in_order):  # The hard paths were found last.
            own = self.kept[case] - covered
            if own and self.kept[case].isdisjoint(_COST_OF):  # A death would hide what follows.
                covered |= own
                yield case, own


def explore(
    trace: Callable[[Case], Trace], space: Space, calls: int, seed: int
) -> dict[Case, Marks]:
    """The kept cases with their marks, after about so many calls. The same seed gives the same."""
    pick = draws.seeded(f"guided {seed}")
    changer = Changer(space, pick)
    corpus = _Corpus(min(max(calls * _CASES_A_MARK // 1000, 1), _MOST_CASES_A_MARK))
    waiting, tried, budget = deque(changer.first_cases()), set[Case](), float(calls)
    while budget > 0 and (waiting or corpus.kept):
        case = waiting.popleft() if waiting else changer.changed(corpus.parent(pick))
        if case in tried or not changer.is_offered(case):
            budget -= _COST_OF_A_REFUSED_CASE
            continue
        tried.add(case)
        traced = trace(case)
        budget -= _COST_OF.get(traced.outcome, 1) + geometry.naive_work(case) / _TAPS_A_CALL
        corpus.offer(case, marks_of(traced))
        waiting.extend(changer.learn(case, traced.constants))
    return corpus.kept | _stretched(trace, corpus, changer, calls // _CALLS_A_STRETCH)


def _stretched(
    trace: Callable[[Case], Trace], corpus: _Corpus, changer: Changer, calls: int
) -> dict[Case, Marks]:
    """Each path again with each number past 255, as a narrow counter has no branch to show it."""
    stretches = (
        (case, own)
        for parent, own in corpus.one_for_each_path()
        for case in changer.stretched(parent)
        if changer.is_offered(case)
    )
    found, budget = {}, calls
    for case, own in stretches:
        if budget <= 0:
            break
        traced = trace(case)
        budget -= _COST_OF.get(traced.outcome, 1)
        if not own.isdisjoint(traced.marks):  # It is still on its parent's path.
            found[case] = marks_of(traced)
    return found


def on_new_paths(kept: dict[Case, Marks], recorded: Iterable[Marks]) -> Iterator[Case]:
    """The kept cases with a mark that no recorded case has."""
    known = frozenset[Hashable]().union(*recorded)
    return (case for case, marks in kept.items() if not marks <= known)
