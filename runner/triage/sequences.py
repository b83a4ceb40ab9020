"""For a failure that needs earlier calls: the fewest of them that bring it back."""

from __future__ import annotations

from typing import NamedTuple

from poolcheck.cases.case import Case
from poolcheck.runner.result import CaseResult
from poolcheck.runner.tally import Decided
from poolcheck.runner.triage.trials import Trials


class CallSequence(NamedTuple):
    """`result` comes after the `earlier` calls, made `repeats` times over."""

    result: CaseResult
    earlier: list[Case]
    repeats: int = 1


def shortest_sequence(failure: Decided, trials: Trials) -> CallSequence | None:
    """None if it does not come back even after all that its worker had done."""
    found = _shortened(failure, trials)
    if not found or found.result.kind != "timeout":
        return found
    # The search has used brief waits, which prove no hang.
    proof = trials.after(found.earlier * found.repeats, failure.result.case, is_proof=True)
    return found._replace(result=proof) if proof.kind == "timeout" else None


def _shortened(failure: Decided, trials: Trials) -> CallSequence | None:
    case, asked = failure.result.case, failure.asked[failure.since : failure.position + 1]
    # It may have been the case's own second call that failed, so only its last one is left out.
    earlier = [question.case for question in asked for _ in range(question.times)][:-1]

    def after(cases: list[Case]) -> CaseResult | None:
        result = trials.after(cases, case)
        return result if result.signature == failure.result.signature else None

    # When memory runs out is a matter of timing, so a leak gets twice as many calls as it took.
    is_leak = failure.result.answer.status == "out of memory"
    few, many = 0, 2 * len(earlier) if is_leak else len(earlier)
    if earlier and (shown := after([case] * many)):  # Only their number matters.
        if is_leak:
            return CallSequence(shown, [case], many)
        while many - few > 1 and not trials.is_spent:
            if again := after([case] * (middle := (few + many) // 2)):
                many, shown = middle, again
            else:
                few = middle
        return CallSequence(shown, [case], many)
    if not (shown := after(earlier)):
        return None
    width = len(earlier)  # Delta debugging: drop ever smaller runs of calls, while it stays.
    while width > 1 and not trials.is_spent:
        width, at = (width + 1) // 2, 0
        while at < len(earlier) and len(earlier) > 1 and not trials.is_spent:
            if again := after(fewer := earlier[:at] + earlier[at + width :]):
                earlier, shown = fewer, again
            else:
                at += width
        width = min(width, len(earlier))
    return CallSequence(shown, earlier)
