"""Failures that do not come back in a fresh process: the victims of a stray write, or of state."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from poolcheck.features import features
from poolcheck.region import Clause, Region, holds
from poolcheck.runner.reduce.cause import Cause
from poolcheck.runner.reduce.causes import Causes
from poolcheck.runner.reduce.history import History
from poolcheck.runner.reduce.trials import Trials
from poolcheck.runner.tally import Call, Lead
from poolcheck.workers.session import HASTY

_MOST_TRACED = 6


class Traced(NamedTuple):
    blamed: list[tuple[Lead, str]]  # Each with the id of its known fault of state, if it has one.
    culprit: Lead | None = None  # A case that harms others. The rest wait until it is understood.
    waiting: Sequence[Lead] = ()


def trace(leads: list[Lead], trials: Trials, causes: Causes, stray_writes: list[Region]) -> Traced:
    """`leads` have one face. Those that it does not blame or keep waiting are innocent."""
    face, kind = leads[0].failure.face, leads[0].failure.difference.kind
    if known := next((f for f in causes.gate.faults if f.earlier and kind in f.kinds), None):
        return Traced([(lead, known.id) for lead in leads])

    def strays(call: Call) -> bool:
        present = features(call.case) if stray_writes else frozenset()
        return any(holds(region, present) for region in stray_writes)

    cause = next((c for c in causes if c.earlier and c.face == face), None)
    unexplained = []
    for number, lead in enumerate(leads):
        if cause:
            unexplained += leads[number:]
            break
        found = _follow(lead, trials, strays) if number < _MOST_TRACED else None
        if isinstance(found, Cause):
            cause = causes.add(found)
            unexplained.append(lead)
        elif found and (decision := causes.gate.decide(found.failure, None)).is_red:
            found.decision = decision
            return Traced([], found, unexplained + leads[number + 1 :])
        elif not found and not _is_explained_away(lead, strays):
            unexplained.append(lead)
    for lead in unexplained:
        earlier = [call.case for call in lead.history[-20:]] or [lead.failure.case]
        cause = cause or causes.add(Cause(lead.failure, Clause(()), "", False, earlier))
        cause.take(lead)
    return Traced([(lead, "") for lead in unexplained])


def _is_explained_away(lead: Lead, strays: Callable[[Call], bool]) -> bool:
    """It came after a known stray write, or it was our own haste that called it a hang."""
    return lead.failure.answer.message == HASTY or any(
        map(strays, lead.calls[: lead.turn + 1][::-1])
    )


def _follow(lead: Lead, trials: Trials, strays: Callable[[Call], bool]) -> Cause | Lead | None:
    """A cause of state, or the case that did the harm, or nothing if it does not happen again."""
    harmless = list(itertools.filterfalse(strays, lead.history))
    times = lead.calls[lead.turn].times if lead.turn < len(lead.calls) else 1
    history = History(trials, lead.failure, times)
    recurs = history.shows(harmless)
    if not recurs and _is_explained_away(lead, strays):
        return None
    sequel = History(trials, lead.failure, 1).by_count(harmless) if recurs else None
    if not sequel and lead.failure.face == "memory" and (culprit := history.culprit(harmless)):
        passed = any(c.passed and c.case.written_out() == culprit.case for c in lead.calls)
        return Lead(culprit, lead.decision, is_counted=passed)
    if recurs and (sequel := sequel or history.shortest(harmless)):
        return Cause(sequel.failure, Clause(()), earlier=sequel.earlier, repeats=sequel.repeats)
    return None
