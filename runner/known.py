"""Running the witnesses of known faults, and matching format 1 entries to what a run has found."""

from __future__ import annotations

from collections.abc import Sequence

from poolcheck.case import Case
from poolcheck.oracles.rules.rule import ANSWER_KINDS
from poolcheck.runner import pins
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.gate import Fault, Gate
from poolcheck.runner.reduce.cause import Cause
from poolcheck.runner.reduce.faces import same_defect
from poolcheck.runner.reduce.trials import Trials
from poolcheck.runner.sweep import file_lead
from poolcheck.runner.tally import Call, Lead, Tally
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import Session
from poolcheck.workers.wire import Answer


def run_witnesses(
    gate: Gate, faults: Sequence[Fault], backend: Backend
) -> tuple[Tally, dict[str, Failure]]:
    """Each one's answer by id. They are pinned and gated like other cases, but not counted."""
    tally, shown = Tally(), {}
    with Session(backend) as session:
        trials = Trials(session, 0)
        for fault in faults:
            failure = shown[fault.id] = _answer(trials, fault)
            if fault.earlier:
                continue
            digest = pins.digest_of([failure.case])
            pin = (
                pins.decoded(gate.pins[digest]).get(0, pins.RIGHT) if digest in gate.pins else None
            )
            tally.pins[digest] = {0: pins.RIGHT}
            if failure.verdict.outcome != "pass":
                tally.pins[digest][0] = (
                    pins.ANYTHING if fault.corrupts_memory else pins.pin_of(failure)
                )
                entry = fault.id * (fault.triggers is not None and _is_as_recorded(fault, failure))
                lead = Lead(
                    failure,
                    gate.decide(failure, pin),
                    pin,
                    (digest, 0),
                    is_counted=False,
                    entry=entry,
                )
                file_lead(lead, tally)
    tally.open_points.clear()
    return tally, shown


def _answer(trials: Trials, fault: Fault) -> Failure:
    case = trials.backend.asked(fault.witness)
    if reason := trials.backend.space.refusal(case):
        return trials.judged(case, Answer("unsupported", reason))
    if fault.earlier:
        history = [Call(trials.backend.asked(each), 1) for each in fault.earlier] * fault.repeats
        return trials.after(history, Call(case, 1), hasty="timeout" in fault.kinds)
    if fault.corrupts_memory:
        return trials.alone(case, stressed=True)
    return trials.together([case])[0]


def run_sequel(
    gate: Gate, number: int, earlier: Sequence[Case], case: Case, backend: Backend
) -> Tally:
    """Replay a finding about state: its case, after its earlier calls."""
    tally, calls = Tally(), [Call(backend.asked(each), 1) for each in (*earlier, case)]
    with Session(backend) as session:
        failure = Trials(session, 0).after(calls[:-1], calls[-1])
    tally.outcomes[case.op, case.rank, failure.verdict.outcome] += 1
    tally.results[number, 0] = failure
    if failure.verdict.outcome != "pass":
        file_lead(Lead(failure, gate.decide(failure, None), calls=calls, turn=len(earlier)), tally)
    return tally


def _is_as_recorded(entry: Fault, failure: Failure) -> bool:
    if entry.kinds[0] in ("crash", "nondeterministic"):
        return failure.face == "memory"
    return entry.kinds[0] in failure.verdict.kinds or (
        entry.kinds[0] in ANSWER_KINDS and failure.face == "memory"
    )


def describes(entry: Fault, cause: Cause) -> bool:
    """Whether a format 1 entry is of this cause, by the rule or the triggers that it stored."""
    witness = cause.witness
    if entry.id in cause.entries:
        return True
    if entry.rule or cause.earlier or witness.case.op not in entry.ops:
        return same_defect(entry.rule, cause.rule) and witness.case.op in entry.ops
    return (
        not cause.rule
        and _is_as_recorded(entry, witness)
        and witness.features >= {*(entry.triggers or ())}
    )
