"""The guided cases of one backend: build its kernel with tracing, and explore that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from poolcheck.adapters.native.library import Library
from poolcheck.adapters.native.tracing import Trace, Tracer, Untraceable
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.oracles import feed
from poolcheck.suites.guided import Marks, explore, marks_of, on_new_paths
from poolcheck.suites.profiles import Profile
from poolcheck.workers.backend import Backend

# A call that runs so many basic blocks has hung. An unoptimised vector kernel takes some hundreds
# for each tap, and the largest guided case has about 150,000 taps.
_MOST_BLOCKS = 50_000_000
_MOST_HANGS = 20


class Guidance(NamedTuple):
    cases: list[Case]
    obstacle: str = ""  # Why a native kernel cannot be instrumented. The text can follow "as".


def guided_cases(
    backend: Backend, space: Space, profile: Profile, seed: int, recorded: Sequence[Case] | None
) -> Guidance:
    """The cases that follow a native kernel's branches. Another backend has none.

    A gate passes the guided cases that its baseline has `recorded`, and gets only the cases that
    take a path which none of those takes. So an unchanged kernel gets none.
    """
    if not isinstance(backend.adapter, Library) or not profile.guided:
        return Guidance([])
    try:
        with _tracing(backend) as trace:
            kept = explore(trace, space, profile.guided, seed)
        if recorded is None:
            return Guidance(list(kept))
        known = [kept.pop(case) for case in recorded if case in kept]
        if kept:  # The kernel has changed, so the paths of the recorded cases may have, too.
            known += traced_marks(backend, recorded).values()
        return Guidance(list(on_new_paths(kept, known)))
    except Untraceable as obstacle:
        return Guidance([], str(obstacle))


def traced_marks(backend: Backend, cases: Sequence[Case]) -> dict[Case, Marks]:
    """The marks of each case that the backend offers. It may raise `Untraceable`."""
    marks: dict[Case, Marks] = {}
    hangs = 0
    with _tracing(backend) as trace:
        for case in cases:
            # Each hang takes a long wait. After a few, the kernel is red whatever else is found.
            if hangs < _MOST_HANGS and not backend.space.refusal(case):
                traced = trace(case)
                marks[case] = marks_of(traced)
                hangs += traced.outcome == "hang"
    return marks


@contextmanager
def _tracing(backend: Backend) -> Iterator[Callable[[Case], Trace]]:
    with Tracer(backend.adapter, _MOST_BLOCKS, backend.timeout) as tracer:
        yield partial(_trace, tracer, backend)


def _trace(tracer: Tracer, backend: Backend, case: Case) -> Trace:
    operands = feed(case, backend.dialect) if case.definition.inverts else {}
    return tracer.trace(case, **operands)
