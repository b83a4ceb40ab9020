"""What one case did on one backend."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect
from poolcheck.features.of_case import Features, features
from poolcheck.oracles.differences import DECLARED, Difference, nearest_reading
from poolcheck.oracles.reading import Reading, open_readings, reading_of
from poolcheck.oracles.rules.rule import ANSWER_KINDS
from poolcheck.runner.judge import Judgement, judge
from poolcheck.workers.wire import Answer

WRONG_ANSWER = "wrong answer"
MEMORY_KINDS = ("crash", "timeout", "nondeterministic", "input-modified")
# Of several kinds that a case shows, the first here is the one that it goes by.
_LEADING = (*MEMORY_KINDS, *ANSWER_KINDS, "dtype")


@dataclass(frozen=True, eq=False)
class CaseResult:
    case: Case
    dialect: Dialect
    answer: Answer
    judgement: Judgement

    @staticmethod
    def of(
        case: Case, dialect: Dialect, answer: Answer, present: Features | None = None
    ) -> CaseResult:
        """`present` has the case's features, if they are at hand."""
        if answer.status == "unsupported" and answer.parts:  # Only its backward pass is.
            forward = CaseResult.of(case, dialect, answer._replace(status="returned"), present)
            if forward.outcome == "fail":
                return forward
        result = CaseResult(case, dialect, answer, judge(case, dialect, answer, present))
        if present:
            vars(result)["features"] = present
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "reading"}

    @property
    def outcome(self) -> str:
        return self.judgement.outcome

    @property
    def was_stopped_on_huge_argument(self) -> bool:
        """If so, it ran out of time or memory with an excuse, and its answer is not known."""
        return self.answer.status == "gave up" and not self.answer.stage

    @cached_property
    def features(self) -> Features:
        return features(self.case)

    @cached_property
    def difference(self) -> Difference:
        differences = self.judgement.differences
        return min(differences, key=lambda d: (*_LEADING, d.kind).index(d.kind))

    @property
    def kind(self) -> str:
        return self.difference.kind if self.judgement.differences else self.outcome

    @cached_property
    def signature(self) -> str:
        """How it fails, in words that other cases of the same fault would share."""
        if not self.judgement.differences or self.kind in MEMORY_KINDS:
            return self.kind
        if self.outcome != "fail":
            return f"open: {self.difference.symptom}"
        if self.kind in ANSWER_KINDS and self.difference.symptom != DECLARED:
            return WRONG_ANSWER
        return f"{self.kind}: {self.difference.symptom}"

    @cached_property
    def reading(self) -> Reading:
        """The reading of the case, which must be valid, that the answer is nearest to."""
        plain = reading_of(self.case, self.dialect)
        if any(open_readings(plain)) and (result := self.answer.result):
            return nearest_reading(self.case, self.dialect, result)[0]
        return plain
