"""Some blocks of cases on one backend: run them, judge them, put them to the gate, and count."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from poolcheck.case import Case, Stack
from poolcheck.features import features
from poolcheck.runner import pins
from poolcheck.runner.calls import Caller, Trial, stacks
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.gate import Gate
from poolcheck.runner.judge import Judgement, judge
from poolcheck.runner.reduce.statistics import mask_of
from poolcheck.runner.tally import Lead, Sample, Tally
from poolcheck.space import Space
from poolcheck.suites.blocks import Block
from poolcheck.validity import has_output
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import Session
from poolcheck.workers.wire import DEATHS, Answer


class Placed(NamedTuple):
    trial: Trial
    place: tuple[str, int]
    pin: str | None
    is_counted: bool = True


@dataclass
class Sweep:
    gate: Gate = field(default_factory=Gate)
    records: bool = False
    asked: Space = Space()  # noqa: RUF009
    replays: bool = False  # Then no case is skipped, and each one's outcome is kept.

    def run(self, blocks: Sequence[Block], backend: Backend) -> Tally:
        tally, placed, trials = Tally(), list[Placed](), list[Trial]()
        for block in blocks:
            own = list(self._placed(block, backend, tally))
            sent = [each.trial for each in own if not each.trial.verdict]
            if block.suite in ("search", "fills") and not backend.is_slow:
                sent = list(stacks(sent, lambda case: not backend.space.refusal(case)))
            placed += own
            trials += sent
        with Session(backend) as session:
            caller = Caller(session, self.replays)
            caller.run(trials)
            tally.has_hung = session.has_hung
            tally.counts["shared deaths"] += session.shared_deaths
            # These are no cases of a suite: a stack that fails only whole, or a death at exit.
            extras = list(map(_as_plain_case, caller.extras))
            placed += [Placed(trial, ("", 0), None, False) for trial in extras]
            failures = [self._count(each, backend, tally) for each in placed]
            if self.records and not backend.is_slow:
                _unpin_unsteady(session, placed, failures, tally)
        if self.replays:
            listed = placed[: len(placed) - len(extras)]
            tally.results = {
                (blocks[0].index, number): Failure(t.case, backend.dialect, t.answer, t.verdict)
                for number, (t, *_) in enumerate(listed)
                if t.verdict
            }
            tally.results = {key: without_arrays(each) for key, each in tally.results.items()}
        judged = [each.trial.features for each in placed if _is_judged(each.trial)]
        tally.coverage.update(itertools.chain.from_iterable(judged))
        if all(block.variant for block in blocks):
            turned_down = sum(trial.answer.status == "unsupported" for trial in trials)
            tally.counts.update({"drawn": len(trials), "turned down": turned_down})
        return tally

    def _placed(self, block: Block, backend: Backend, tally: Tally) -> Iterator[Placed]:
        cases = block.cases()
        if not block.variant:
            cases = list(map(backend.asked, cases))
        groups = [cases] if block.variant else [[case] for case in cases]
        has_pins = block.is_fixed and bool(self.records or self.gate.pins)
        is_offered = bool(block.variant) and block.space & backend.space == block.space
        for group in groups:
            digest = pins.digest_of(group) if has_pins else ""
            pinned = pins.decoded(self.gate.pins[digest]) if digest in self.gate.pins else None
            if has_pins and self.records:
                tally.pins[digest] = (
                    dict(pinned or ())
                    if pinned is not None
                    else dict.fromkeys(range(len(group)), pins.NOT_RUN)
                )
                tally.digests |= {(block.space, block.name): digest} if block.variant else {}
            for position, case in enumerate(group):
                pin = None if pinned is None else pinned.get(position, pins.RIGHT)
                if trial := self._trial(case, pin, is_offered, backend, tally):
                    tally.counts["unpinned"] += has_pins and pin is None
                    yield Placed(trial, (digest, position), pin)

    def _trial(
        self, case: Case, pin: str | None, is_offered: bool, backend: Backend, tally: Tally
    ) -> Trial | None:
        trial = Trial(case, features(case), may_skip=pin in (None, pins.ANYTHING, pins.NOT_RUN))
        if self.asked.allowed and self.asked.refusal(case):
            self._note_unrun(trial, pin, tally)
            return None
        if not is_offered and (reason := backend.space.refusal(case, trial.features)):
            trial.answer, trial.verdict = Answer("unsupported", reason), Judgement("unsupported")
        if self.gate.faults:
            trial.in_crash_region = any(
                f.corrupts_memory for f in self.gate.holding(trial.features)
            )
        return trial

    def _note_unrun(self, trial: Trial, pin: str | None, tally: Tally) -> None:
        if pin and pins.is_wrong(pin):
            tally.unrun.update(fault.id for fault in self.gate.holding(trial.features))

    def _count(self, placed: Placed, backend: Backend, tally: Tally) -> Failure | None:
        trial, (digest, position), pin, is_counted = placed
        case, verdict, failure = trial.case, trial.verdict, None
        if not verdict:
            tally.counts["skipped"] += 1
            self._note_unrun(trial, pin, tally)
            return None
        tally.outcomes[case.op, case.rank, verdict.outcome] += is_counted
        if verdict.outcome == "unsupported":
            tally.unsupported[trial.answer.message[:120]] += 1
        else:
            tally.counts["with output"] += has_output(case, backend.dialect, trial.features)
            if verdict.outcome != "fail":
                tally.passes.add(mask_of(trial.features))
        if verdict.outcome != "pass":
            failure = Failure(case, backend.dialect, trial.answer, verdict)
            failure.features = trial.features
            file_lead(
                Lead(
                    failure,
                    self.gate.decide(failure, pin),
                    pin,
                    placed.place,
                    trial.calls,
                    trial.turn,
                    is_counted,
                ),
                tally,
            )
        if digest in tally.pins:
            tally.pins[digest][position] = pins.pin_of(failure) if failure else pins.RIGHT
        return failure


def file_lead(lead: Lead, tally: Tally) -> None:
    """File a case that did not pass under what the gate has decided."""
    failure, decision = lead.failure, lead.decision
    sample = Sample.of(failure, lead.is_counted)
    if decision.is_red:
        tally.leads.append(lead)
    elif failure.verdict.outcome == "fail":
        tally.excused[decision.inside] = sample.joined(tally.excused.get(decision.inside))
    elif failure.verdict.outcome == "unspecified":
        point = failure.difference.symptom
        for samples in [tally.open_points] + [tally.changed] * bool(decision.change):
            samples[point] = sample.joined(samples.get(point))


def without_arrays(failure: Failure) -> Failure:
    differences = tuple(each._replace(mask=None) for each in failure.verdict.differences)
    verdict = failure.verdict._replace(differences=differences, masks=())
    return Failure(failure.case, failure.dialect, failure.answer._replace(parts=()), verdict)


def _is_judged(trial: Trial) -> bool:
    return trial.verdict is not None and trial.verdict.outcome != "unsupported"


def _as_plain_case(trial: Trial) -> Trial:
    case = trial.case.written_out() if isinstance(trial.case, Stack) else trial.case
    return replace(trial, case=case, features=features(case))


def _unpin_unsteady(
    session: Session, placed: list[Placed], failures: list[Failure | None], tally: Tally
) -> None:
    """An answer that changes with the order of the calls holds stray memory: pin it as anything."""
    wrong = [
        (each.place, failure)
        for each, failure in zip(placed, failures, strict=True)
        if failure and each.place[0] in tally.pins and failure.answer.status == "returned"
    ][::-1]
    answers = session.answers([failure.case for _, failure in wrong], calls=3)
    for ((digest, position), failure), answer in zip(wrong, answers, strict=True):
        if answer == failure.answer:
            continue
        pin, case = tally.pins[digest][position], failure.case
        again = Failure(case, failure.dialect, answer, judge(case, failure.dialect, answer))
        if (
            answer.status in DEATHS
            or again.verdict.outcome == "pass"
            or not pins.matches(pin, again)
        ):
            tally.pins[digest][position] = pins.OPEN * pin.startswith(pins.OPEN) + pins.ANYTHING
