"""One task on one backend: run its cases, judge them, and put each result to the gate."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from poolcheck.case import Case
from poolcheck.features import Features, features
from poolcheck.runner.answers import Answers, Queued
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.decision import DEATH_KINDS, Fault, decide, holding
from poolcheck.runner.result import CaseResult
from poolcheck.runner.tally import History, Tally
from poolcheck.runner.tasks import REPLAY, WITNESS, Part, Task
from poolcheck.space import Space
from poolcheck.suites.blocks import DRAWN_SUITES
from poolcheck.suites.stacks import stacked
from poolcheck.workers.backend import Backend
from poolcheck.workers.calling import EVERY_PLACEMENT, lot_of
from poolcheck.workers.session import Call, Session, Stopped
from poolcheck.workers.wire import Answer

_CALLED_TWICE = 8  # One drawn case in so many, to show an answer that changes.


class _Entry(NamedTuple):
    case: Case
    features: Features
    pin: str | None
    is_stored: bool
    refusal: str | None  # Why the backend does not offer it.


@dataclass(frozen=True)
class Sweep:
    faults: Sequence[Fault] = ()
    asked: Space = Space()  # noqa: RUF009
    records: bool = False
    stacks: bool = False
    deadline: float | None = None

    def run(self, task: Task, backend: Backend) -> Tally:
        if self.deadline and time.time() > self.deadline:  # Even to draw the cases takes time.
            return _out_of_time(task)
        tally = Tally()
        parts = [list(self._entries(part, backend, tally)) for part in task.parts]
        entries = [entry for part in parts for entry in part]
        results = self._results(task, entries, backend, tally)
        for number, entry in enumerate(entries):
            if not self._wants(entry):
                tally.leave_out(entry.pin, holding(self.faults, entry.features), by_request=True)
            elif number in results:
                result, history = results[number]
                decision = decide(result, entry.pin, self.faults)
                tally.count(result, entry.features, entry.pin, decision, history, task.suite)
                is_anothers = result.outcome != "fail" and not decision.change
                if is_anothers and not self.records and pins.is_wrong(entry.pin or pins.RIGHT):
                    tally.leave_open(entry.pin, holding(self.faults, entry.features))
                if task.suite in DRAWN_SUITES and not entry.refusal:
                    tally.count_sent(result, entry.features)
                if self.records and result.outcome == "fail" and not decision.is_new:
                    tally.keep_for_regions(decision, self.faults, entry.features)
            else:
                inside = holding(self.faults, entry.features)
                tally.leave_out(entry.pin, inside, by_request=tally.is_stopped)
                tally.counts["out of time"] += tally.is_stopped and task.suite != "search"
        if task.suite in (WITNESS, REPLAY):
            tally.results = [results[number][0] for number in sorted(results)]
        if self.records:
            wanted = {n: found[0] for n, found in results.items() if self._wants(entries[n])}
            tally.recorded = _recorded(task, parts, wanted)
        return tally

    def _entries(self, part: Part, backend: Backend, tally: Tally) -> Iterator[_Entry]:
        block, cases = part.block, part.block.cases()
        if part.digest and pins.digest_of(cases) != part.digest:
            if not self.records:
                tally.counts["lost pins"] += max(len(cases), 1)
                return
            part = Part(block)  # Its pins are of other cases, so it is recorded anew.
        if self.stacks and block.suite == "search":
            cases = stacked(cases, lambda case: not backend.space.refusal(case))
        pinned = pins.decoded(part.pins or "")
        is_offered = block.variant and block.space & backend.space == block.space
        for position, case in enumerate(cases):
            present, pin = features(case), pinned.get(position, pins.RIGHT)
            yield _Entry(
                *(case, present, None if part.pins is None or pin == pins.NONE else pin),
                is_stored=not block.variant,
                refusal=None if is_offered else backend.space.refusal(case, present),
            )

    def _wants(self, entry: _Entry) -> bool:
        return not (self.asked.allowed and self.asked.refusal(entry.case, entry.features))

    def _results(
        self, task: Task, entries: list[_Entry], backend: Backend, tally: Tally
    ) -> dict[int, tuple[CaseResult, History]]:
        """By the number of each entry that was judged."""
        results = {
            number: (CaseResult.of(e.case, backend.dialect, Answer("unsupported", why)), History())
            for number, e in enumerate(entries)
            if (why := e.refusal)
        }
        # Where answers are known to depend on earlier calls, those that are not wanted run too.
        is_whole = any(fault.earlier for fault in self.faults)
        queued = {
            number: self._queued(entry, task)
            for number, entry in enumerate(entries)
            if not entry.refusal and (is_whole or self._wants(entry))
        }
        order = sorted(queued, key=lambda number: queued[number].death == "likely")
        queue = [Queued(Call(case)) for case in task.earlier] + [queued[n] for n in order]
        calls, first = [each.call for each in queue], len(task.earlier)
        with Session(backend, self.deadline) as session:
            try:
                for position, answer, since in Answers(session, queue, self.records):
                    if position < first and answer.status not in ("crash", "out of memory"):
                        continue
                    entry = entries[number := order[max(position - first, 0)]]
                    result = CaseResult.of(entry.case, backend.dialect, answer, entry.features)
                    results[number] = result, History(calls, since, position)
                    if position < first:  # The earlier calls have killed it by themselves.
                        break
            except (Stopped, KeyboardInterrupt) as stop:
                tally.is_stopped, tally.is_interrupted = True, isinstance(stop, KeyboardInterrupt)
            tally.reached.update(session.reached)
            tally.counts["stalls"] += session.stalls
        return results

    def _queued(self, entry: _Entry, task: Task) -> Queued:
        times = 2 if lot_of(entry.case) % _CALLED_TWICE == 0 else 1
        if entry.is_stored or "invalid" in entry.features:
            times = EVERY_PLACEMENT
        call = Call(entry.case, 1 if task.earlier else times, entry.pin == pins.RIGHT)
        if task.suite in (WITNESS, REPLAY):
            return Queued(call)
        if pins.is_death(entry.pin):
            return Queued(call, "pinned", may_hang=pins.is_death(entry.pin, pins.HANG))
        if self.records or not self.faults:
            return Queued(call)
        is_loose = entry.pin in (None, pins.UNSUPPORTED) or str(entry.pin).startswith(pins.OPEN)
        excusing = holding([f for f in self.faults if is_loose or f.flaky], entry.features)
        kinds = {kind for fault in excusing for kind in fault.kinds}
        # A pinned case keeps its place in the task.
        is_apart = entry.pin is None and not kinds.isdisjoint(DEATH_KINDS)
        return Queued(call, "likely" if is_apart else "", may_hang="timeout" in kinds)


def _out_of_time(task: Task) -> Tally:
    counts = Counter({"out of time": int(task.suite != "search"), "pins left out": task.is_pinned})
    return Tally(counts=counts, is_stopped=True, recorded=task if task.is_pinned else None)


def _recorded(task: Task, parts: list[list[_Entry]], results: dict[int, CaseResult]) -> Task | None:
    """With today's pins. A case that was not run keeps the one that it had."""
    recorded, start = [], 0
    for (block, _, _), entries in zip(task.parts, parts, strict=True):
        own = {
            position: pins.pin_of(result, entry.pin)
            if (result := results.get(start + position))
            else (pins.NONE if entry.pin is None else entry.pin)
            for position, entry in enumerate(entries)
        }
        digest = pins.digest_of(block.cases()) if block.variant else ""
        if entries:
            recorded.append(Part(block, pins.encoded(own), digest))
        start += len(entries)
    return task._replace(parts=tuple(recorded)) if recorded else None
