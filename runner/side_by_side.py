"""One case on one backend, for `explain`."""

from __future__ import annotations

from poolcheck.cases.case import Case
from poolcheck.oracles.rules import RULES
from poolcheck.runner.asking import Asker
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.result import CaseResult
from poolcheck.runner.triage.trials import Trials
from poolcheck.workers.backend import Backend
from poolcheck.workers.wire import Answer


def answer_of(case: Case, backend: Backend) -> CaseResult:
    """In a process of its own."""
    case = backend.asked(case)
    if reason := backend.space.refusal(case):
        return CaseResult.of(case, backend.dialect, Answer("unsupported", reason))
    with Asker(backend) as asker:
        return Trials(asker, 0, is_excusable=False).alone(case)


def in_words(result: CaseResult) -> str:
    """With one case to go on, a rule that fits is only a likely cause."""
    fitting = ", or ".join(f"as if {RULES[name].text}" for name in Diagnosis(result).rules()[:3])
    parts = [
        ", ".join(filter(None, (each.kind, each.detail or each.symptom)))
        for each in result.judgement.differences
    ]
    if fitting:
        return f"{', '.join(result.judgement.kinds)}, {fitting}"
    return "; ".join(parts) or result.answer.message
