"""One case on one backend, for `explain` and for `model`."""

from __future__ import annotations

from poolcheck.case import Case
from poolcheck.oracles.rules import RULES
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.reduce.trials import Trials
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import Session
from poolcheck.workers.wire import Answer


def answer_of(case: Case, backend: Backend) -> Failure:
    """In a process of its own. The verdict may have any outcome."""
    case = backend.asked(case)
    with Session(backend) as session:
        trials = Trials(session, 0)
        if reason := backend.space.refusal(case):
            return trials.judged(case, Answer("unsupported", reason))
        return trials.alone(case, stressed=case.gradient and case.is_max)


def in_words(failure: Failure) -> str:
    """With one case to go on, a rule that fits is only a likely cause."""
    fitting = ", or ".join(f"as if {RULES[names[0]].text}" for names in failure.rules()[:3])
    parts = [
        ", ".join(filter(None, (each.kind, each.detail or each.symptom)))
        for each in failure.verdict.differences
    ]
    if fitting:
        return f"{', '.join(failure.verdict.kinds)}, {fitting}"
    return "; ".join(parts) or failure.answer.message
