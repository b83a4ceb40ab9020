"""One task on one backend: run its cases, judge each answer, and put each result to the gate.

This happens in a job process or on a Dask worker. What goes back is a `Tally`, which holds the
counts and the new failures, and not the thousands of answers that were right.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.features.of_case import Features, features
from poolcheck.runner.allowance import Question
from poolcheck.runner.answers import TaskAnswers
from poolcheck.runner.asking import Asker
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.decision import DEATH_KINDS, Decision, Fault, Unpinned, decide, holding
from poolcheck.runner.gate.lock import was_offered
from poolcheck.runner.result import CaseResult
from poolcheck.runner.tally import Decided, Tally
from poolcheck.runner.tasks import Kind, Part, Task, packed
from poolcheck.suites.blocks import DRAWN_SUITES, GUIDED
from poolcheck.workers.backend import Backend
from poolcheck.workers.calling import EVERY_PLACEMENT, checksum_of
from poolcheck.workers.process import Stopped
from poolcheck.workers.wire import DEATHS, Answer

_CALLED_TWICE = 8  # One drawn case in eight is called twice, to show an answer that varies.
# Only a full wait proves a hang. In a gate, the first hang is proof enough. An update, a replay or
# a run with a flaky hang must prove each one, and a task may then spend so many seconds on that.
_PATIENCE = 60


class _Planned(NamedTuple):
    """A case of a task, with what is known of it before it runs."""

    case: Case
    features: Features
    pin: str | Unpinned
    is_listed: bool  # Such cases are few and chosen, so each is tried in every placement.
    why_not_offered: str | None  # By what the backend declares.

    @property
    def pin_text(self) -> str:
        return pins.NO_PIN if isinstance(self.pin, Unpinned) else self.pin


@dataclass(frozen=True)
class Sweep:
    """What all the tasks of one backend's run have in common."""

    faults: Sequence[Fault]
    offers: list[Space]  # What the backend offered when it was recorded.
    wanted: Space  # The cases that the user's flags ask for.
    is_update: bool = False
    of_a_model: bool = False
    deadline: float | None = None

    def run(self, task: Task, backend: Backend) -> Tally:
        tally = Tally()
        if self.deadline and time.time() > self.deadline:  # Even to draw the cases takes time.
            return self._out_of_time(task)
        parts = [part for part in task.parts if self._is_as_recorded(part, tally)]
        # If a part's cases have changed since it was recorded, an update discards its pins.
        if self.is_update:
            parts = [part if part in parts else Part(part.block) for part in task.parts]
        by_part = [list(self._planned(task, part, backend)) for part in parts]
        planned = [item for own in by_part for item in own]
        decided = self._decided(task, planned, backend, tally)
        for number, item in enumerate(planned):
            if self._is_wanted(item) and number in decided:
                self._count(task, item, decided[number], tally)
            else:
                decided.pop(number, None)
                self._count_unrun(task, item, tally)
        results = {number: each.result for number, each in sorted(decided.items())}
        tally.counts.unfinished_tasks += tally.is_stopped and task.kind != Kind.FURTHER_SEARCH
        if task.kind in (Kind.WITNESS, Kind.REPLAY):
            tally.results = list(results.values())
        if self.is_update and task.kind != Kind.FURTHER_SEARCH:
            tally.recorded = self._recorded(task, parts, by_part, results, tally)
        return tally

    def _out_of_time(self, task: Task) -> Tally:
        tally = Tally(is_stopped=True, recorded=task if task.kind == Kind.RECORDED else None)
        tally.counts.unfinished_tasks = int(task.kind != Kind.FURTHER_SEARCH)
        if task.is_from_user or task.kind not in (Kind.UNRECORDED, Kind.FURTHER_SEARCH):
            tally.counts.missed_for_time = task.size
        return tally

    def _is_as_recorded(self, part: Part, tally: Tally) -> bool:
        if not part.digest or pins.digest_of(cases := part.cases()) == part.digest:
            return True
        if not self.is_update:
            tally.counts.missed_as_redrawn += max(len(cases), 1)
        return False

    def _planned(self, task: Task, part: Part, backend: Backend) -> Iterator[_Planned]:
        block, pinned = part.block, pins.decoded(part.pins or "")
        is_offered = block.variant and block.space & backend.space == block.space
        is_listed = not block.variant and task.suite != GUIDED
        has_new_offer = backend.space not in self.offers
        for position, case in enumerate(part.cases()):
            present = features(case)
            pin: str | Unpinned
            if part.pins is not None and pinned.get(position) != pins.NO_PIN:
                pin = pinned.get(position, pins.RIGHT)
            elif self.of_a_model:
                pin = Unpinned.OF_A_MODEL
            elif has_new_offer and not was_offered(self.offers, case, present):
                pin = Unpinned.NEWLY_OFFERED
            elif task.kind == Kind.NEWLY_OFFERED:
                continue
            else:
                pin = Unpinned.NEW_PATH if task.kind == Kind.NEW_PATH else Unpinned.HUNTED
            refusal = None if is_offered else backend.space.refusal(case, present)
            yield _Planned(case, present, pin, is_listed, refusal)

    def _is_wanted(self, item: _Planned) -> bool:
        return not (self.wanted.allowed and self.wanted.refusal(item.case, item.features))

    def _decided(
        self, task: Task, planned: list[_Planned], backend: Backend, tally: Tally
    ) -> dict[int, Decided]:
        """By the number of each case that was judged: its result, and the gate's decision."""
        decided: dict[int, Decided] = {}
        for number, item in enumerate(planned):
            if item.why_not_offered:
                refusal = Answer("unsupported", item.why_not_offered)
                decided[number] = Decided(*self._judged(item, refusal, backend))
        if not (order := self._order(task, planned)):
            return decided
        # A `number` counts the task's cases. A `position` counts the questions, which start with
        # the calls that an order-dependent case needs before it.
        earlier = len(task.earlier)
        questions = [Question(case, is_excusable=not task.is_from_user) for case in task.earlier]
        questions += [self._question(task, planned[number]) for number in order]
        deaths = [earlier + at for at, n in enumerate(order) if pins.is_death(planned[n].pin_text)]
        must_prove_hangs = self.is_update or any(
            f.flaky and "timeout" in f.kinds for f in self.faults
        )
        patience = _PATIENCE if must_prove_hangs or task.kind == Kind.REPLAY else 0
        with Asker(backend, self.deadline) as asker:
            try:
                for position, answer, since in TaskAnswers(asker, questions, deaths, patience):
                    if position < earlier and answer.status not in DEATHS:
                        continue
                    number = order[max(position - earlier, 0)]
                    result, decision = self._judged(planned[number], answer, backend)
                    decided[number] = Decided(result, decision, questions, since, position)
                    if position < earlier:  # The earlier calls have killed it by themselves.
                        break
            except Stopped:
                tally.is_stopped = True
        tally.reached.update(asker.session.reached)
        tally.counts.stalls += asker.stalls
        tally.counts.doubts += asker.is_left_in_doubt
        return decided

    def _order(self, task: Task, planned: list[_Planned]) -> list[int]:
        """The numbers of the cases to run."""
        # Where answers are known to depend on earlier calls, those that are not wanted run too.
        runs_all = any(fault.earlier for fault in self.faults)
        order = [
            number
            for number, item in enumerate(planned)
            if not item.why_not_offered and (runs_all or self._is_wanted(item))
        ]
        # In a hunt, cases that may die of a known fault go last, so that they crowd out no other.
        is_hunt = task.kind in (Kind.UNRECORDED, Kind.FURTHER_SEARCH) and not self.is_update
        if is_hunt and self.faults:
            order.sort(key=lambda number: bool(self._excused_deaths(planned[number])))
        return order

    def _excused_deaths(self, item: _Planned) -> set[str]:
        """The kinds of death that a region would excuse in this case."""
        if item.pin is not Unpinned.HUNTED:
            return set()
        kinds = {kind for fault in holding(self.faults, item.features) for kind in fault.kinds}
        return kinds.intersection(DEATH_KINDS)

    def _question(self, task: Task, item: _Planned) -> Question:
        times = 2 if checksum_of(item.case) % _CALLED_TWICE == 0 else 1
        if item.is_listed or "invalid" in item.features:
            times = EVERY_PLACEMENT
        is_brief = False
        if not self.is_update and task.kind not in (Kind.WITNESS, Kind.REPLAY):
            is_pinned_hang = pins.is_death(item.pin_text, pins.HANG)
            is_brief = is_pinned_hang or "timeout" in self._excused_deaths(item)
        return Question(
            item.case,
            times=1 if task.earlier else times,
            is_excusable=not task.is_from_user and not _was_held_to_an_answer(item.pin_text),
            is_brief=is_brief,
        )

    def _judged(
        self, item: _Planned, answer: Answer, backend: Backend
    ) -> tuple[CaseResult, Decision]:
        result = CaseResult.of(item.case, backend.dialect, answer, item.features)
        decision = decide(result, item.pin, self.faults)
        # A rule or a pin may excuse a failure outside every region. An update then widens one.
        if self.is_update and result.outcome == "fail" and not holding(self.faults, item.features):
            decision = decision._replace(is_new=True, faults=())
        return result, decision

    def _count(self, task: Task, item: _Planned, each: Decided, tally: Tally) -> None:
        result, decision, is_counted = each.result, each.decision, task.kind != Kind.WITNESS
        if is_counted:
            tally.count_case(result, task.suite in DRAWN_SUITES and not item.why_not_offered)
        if decision.is_new:
            tally.count_new(each._replace(is_counted=is_counted))
            return
        tally.count_accepted(result, decision, is_counted)
        # A case may pass here as it always did, and still be pinned as wrong on another CPU.
        passes_as_before = result.outcome != "fail" and not decision.change and not self.is_update
        if passes_as_before or result.was_stopped_on_huge_argument:
            self._keep_its_faults(item, tally)

    def _count_unrun(self, task: Task, item: _Planned, tally: Tally) -> None:
        self._keep_its_faults(item, tally)
        # A hunt may end before all that it drew has run, but not before the user's own cases.
        counts, is_needed = tally.counts, task.is_from_user or item.pin is not Unpinned.HUNTED
        if not self._is_wanted(item):
            counts.left_out += item.pin_text != pins.NO_PIN
        elif tally.is_stopped:
            counts.missed_for_time += is_needed
        elif pins.is_death(item.pin_text):
            counts.not_sampled += 1
        else:
            counts.skipped += 1
            counts.missed_for_deaths += is_needed

    def _keep_its_faults(self, item: _Planned, tally: Tally) -> None:
        """A fault does not count as fixed while a case that it made wrong may still be wrong."""
        if pins.is_wrong(item.pin_text):
            tally.untried.update(fault.id for fault in holding(self.faults, item.features))

    def _recorded(
        self,
        task: Task,
        parts: list[Part],
        by_part: list[list[_Planned]],
        results: dict[int, CaseResult],
        tally: Tally,
    ) -> Task:
        """The task with today's pins."""
        recorded, start = [], 0
        for part, planned in zip(parts, by_part, strict=True):
            own = {}
            for position, item in enumerate(planned):
                if result := results.get(start + position):
                    own[position] = pins.pin_of(result, item.pin_text)
                    if item.pin_text == pins.NO_PIN and own[position] != pins.NO_PIN:
                        tally.counts.newly_pinned += 1
                elif tally.is_stopped or not self._is_wanted(item) or pins.is_death(item.pin_text):
                    own[position] = item.pin_text
                else:  # It was crowded out by deaths, so its old pin may no longer be true.
                    own[position] = pins.NO_PIN
            start += len(planned)
            cases = [item.case for item in planned]
            part = part._replace(pins=pins.encoded(own))
            if part.block.variant:
                part = part._replace(digest=pins.digest_of(cases))
            if not part.block.is_fixed and part.block.variant and not part.packed:
                part = part._replace(packed=packed(cases))
            recorded.append(part)
        return task._replace(parts=tuple(recorded))


def _was_held_to_an_answer(pin: str) -> bool:
    """Whether a case is pinned as right, or with a refusal or a hang that counted as a failure.

    If the backend gives up on such a case now, that is a failure, even if an argument is huge.
    """
    answers = pins.answers_of(pin)
    if pins.ANY_UNSPECIFIED in answers:  # It was excused on one of the CPUs.
        return False
    return any(answer in (pins.RIGHT, pins.REFUSAL, pins.HANG) for answer in answers)
