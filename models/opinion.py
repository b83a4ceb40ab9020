"""What one backend makes of a node: by its own dialect, and by what the model means."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from poolcheck import notation
from poolcheck.case import Case, GraphCase
from poolcheck.dialect import Dialect
from poolcheck.models.probes import Probe, in_floats, probes, thinned
from poolcheck.models.remedies import rewrites
from poolcheck.oracles.differences import DECLARED, compare
from poolcheck.oracles.reading import reading_of
from poolcheck.oracles.rules import RULES
from poolcheck.oracles.rules.rule import Rule
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.judge import Judgement, judge
from poolcheck.runner.result import CaseResult
from poolcheck.validity import invalidity
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import Session
from poolcheck.workers.wire import Answer

AS_THE_ORACLE = "as the oracle"
_WORST_FIRST = ("fail", "unsupported", "differs", "unspecified", "pass")
_SMALL = 4096
_MISREAD = {
    "Shape": "a Shape further on is folded to a size that the pool does not give",
    "Concat": "it infers a size that the pool does not give, and a node further on cannot take it",
}
_PARTS = {"value": "other values", "shape": "another shape", "index": "other indices"}
_OPSET_22 = "export at opset 22 or later, where the size of a ceil pool is inferred rightly"


class Opinion(NamedTuple):
    outcome: str  # One of the four, or "differs".
    detail: str = ""
    answer: str = AS_THE_ORACLE  # In a few words, which are equal where the answers are alike.
    kinds: tuple[str, ...] = ()
    has_answer: bool = True  # Not if it is unsupported, or rightly refused.
    witness: Case | None = None  # Of a failure, or of an open point.
    advice: str = ""
    note: str = ""


def opinions(nodes: Sequence[Probe], meaning: Dialect, backend: Backend) -> list[Opinion]:
    with Session(backend) as session:
        asker = _Asker(session, meaning)
        own = list(map(asker.offered, nodes))
        lists = [list(probes(node)) for node in own]
        found = iter(asker.ask(list(itertools.chain(*lists))))
        worst = [
            min(((next(found), probe) for probe in each), key=lambda pair: _rank(pair[0]))
            for each in lists
        ]
        floats = f"{backend.spec.text} has no such quantised pool, so it is given floats"
        explained = itertools.starmap(asker.explained, worst)
        return [
            opinion._replace(note=floats) if node != given and opinion.has_answer else opinion
            for opinion, node, given in zip(explained, own, nodes, strict=True)
        ]


def _rank(opinion: Opinion) -> int:
    return _WORST_FIRST.index(opinion.outcome)


class _Asker:
    def __init__(self, session: Session, meaning: Dialect) -> None:
        self.session, self.backend, self.meaning = session, session.backend, meaning
        self._heard: dict[Probe, Opinion] = {}

    def offered(self, node: Probe) -> Probe:
        is_qdq = node.case.quantization and node.excerpt and "QLinear" not in node.excerpt.operator
        return in_floats(node) if is_qdq and self._refusal(node.case) else node

    def _refusal(self, case: Case) -> str | None:
        space = self.backend.space
        # A backend that has not named an op may take it for another, and would ignore a scale.
        is_new = case.definition.opt_in or case.quantization
        unnamed = (
            f"it does not offer {case.variant}"
            if is_new and case.variant not in space.variants
            else None
        )
        return space.refusal(case) or unnamed

    def ask(self, asked: Sequence[Probe]) -> list[Opinion]:
        cases = {}
        for probe in asked:
            if reason := self._refusal(probe.case):
                self._heard[probe] = Opinion("unsupported", reason, "unsupported", has_answer=False)
            elif probe not in self._heard:
                cases[probe] = probe.asked()
        # A second call shows an answer that changes, and is cheap where the case is small.
        calls = 1 + all(case.cells <= _SMALL for case in cases.values())
        answers = self.session.answers(list(cases.values()), calls)
        for (probe, case), answer in zip(cases.items(), answers, strict=True):
            self._heard[probe] = self._judged(probe, case, answer)
        return [self._heard[probe] for probe in asked]

    def _judged(self, probe: Probe, case: Case, answer: Answer) -> Opinion:
        dialect, declared = self.backend.dialect, answer.declared_shape
        if probe.excerpt and probe.excerpt.opset < 22 and dialect.name == "onnx":
            dialect = dialect.changed(last_ceil_window="open")
        if probe.excerpt:
            # A wrongly inferred size is a fault only where it does harm, which the excerpt shows.
            answer = answer._replace(declared_shape=None)
        verdict = judge(case, dialect, answer)
        if verdict.outcome == "unsupported":
            return Opinion("unsupported", answer.message, "unsupported", has_answer=False)
        if verdict.outcome == "fail":
            why = _why(CaseResult(case, dialect, answer, verdict))
            return Opinion("fail", why, "fails", tuple(verdict.kinds), witness=case)
        witness = case if verdict.outcome == "unspecified" else None
        if not (result := answer.result):
            why = f"it is refused ({invalidity(case, dialect) or answer.message})"
            return Opinion("differs", why, "refuses", has_answer=False, witness=witness)
        meant = reading_of(case, self.meaning)
        own = None if invalidity(case, dialect) else reading_of(case, dialect)
        if witness or not own or own[2:] != meant[2:] or case.p is not None:
            found = tuple(d for d in compare(meant.reference(), result) if d.outcome == "fail")
            if found:
                why = _why(CaseResult(case, self.meaning, answer, Judgement("fail", found)))
                shape = f"shape {list(result.values.shape)}"
                said = shape if found[0].mask is None else "other values"
                said = notation.excerpt(result.values) if result.values.size <= 12 else said
                return Opinion("differs", why, said, witness=witness)
        if witness:
            why = f"its dialect leaves open {verdict.differences[0].symptom}"
            return Opinion("unspecified", why, "other values", witness=witness)
        if declared not in (None, result.values.shape) and probe.excerpt:
            note = "its size is inferred wrongly, but no later node relies on that"
            return Opinion("pass", note=note)
        return Opinion("pass")

    def explained(self, opinion: Opinion, probe: Probe) -> Opinion:
        """With a witness that holds no more than it needs, and with what would avoid it."""
        if opinion.outcome == "pass" or opinion.advice:
            return opinion
        if isinstance(opinion.witness, GraphCase) and probe.excerpt:
            [bare] = self.ask([Probe(probe.plain())])
            if bare.outcome == opinion.outcome:
                opinion = opinion._replace(witness=bare.witness)
            else:
                return self._due_to_the_file(opinion, probe)
        return opinion._replace(advice=self._remedy(probe.case))

    def _due_to_the_file(self, opinion: Opinion, probe: Probe) -> Opinion:
        assert probe.excerpt
        for smaller in probe.smallest(), probe._replace(case=thinned(probe.case, 0)):
            [found] = self.ask([smaller])
            if (found.outcome, found.kinds) == (opinion.outcome, opinion.kinds):
                opinion = opinion._replace(witness=found.witness)
                break
        if probe.is_padded:
            detail = f"only with the Pad before it: {opinion.detail}"
            advice = "keep the optimiser from merging the Pad into the pool"
            return opinion._replace(detail=detail, advice=advice)
        if probe.excerpt.followers:
            detail = _MISREAD["Shape" if "shape" in opinion.kinds else probe.excerpt.followers[0]]
            advice = _OPSET_22 if probe.excerpt.opset < 22 else "remove the file's stale shapes"
            return opinion._replace(detail=detail, advice=advice)
        return opinion._replace(detail=f"only as the file writes it: {opinion.detail}")

    def _remedy(self, case: Case) -> str:
        for text, other in rewrites(Probe(case).smallest().case, self.meaning):
            if invalidity(other, self.meaning):
                continue
            if all(found.outcome == "pass" for found in self.ask(list(probes(Probe(other))))):
                return text
        return ""


def _why(failure: CaseResult) -> str:
    """In words that hold at other sizes too, so that a sweep can gather them."""
    if rules := Diagnosis(failure).rules():
        rule: Rule = RULES[rules[0]]
        return rule.text
    difference = failure.difference
    if difference.symptom == DECLARED or difference.kind not in _PARTS:
        return f"{difference.kind}: {difference.symptom or difference.detail}"
    return f"it gives {_PARTS[difference.kind]}"
