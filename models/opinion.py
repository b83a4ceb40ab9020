"""What one backend makes of a node. The model's meaning judges; the backend's dialect names it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from poolcheck.cases import geometry
from poolcheck.cases.case import Case, GraphCase
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import Dialect
from poolcheck.models.functions import squeezed
from poolcheck.models.probes import Probe, in_floats, probes, thinned
from poolcheck.models.remedies import rewrites
from poolcheck.models.spellings import spellings
from poolcheck.oracles.differences import DECLARED
from poolcheck.oracles.rules import RULES
from poolcheck.oracles.rules.rule import Rule
from poolcheck.runner.asking import Asker
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.judge import judge
from poolcheck.runner.result import CaseResult
from poolcheck.workers.backend import Backend
from poolcheck.workers.wire import Answer

_WORST_FIRST = ("fail", "differs", "unsupported", "unspecified", "pass")
_SMALL = 4096
_LOWEST = -(2.0**127)
_MISREAD = {
    "Shape": "a Shape further on is folded to a size that the pool does not give",
    "Concat": "it infers a size that the pool does not give, and a node further on cannot take it",
}
_PARTS = {"value": "other values", "shape": "another shape", "index": "other indices"}
_OPSET_22 = "export at opset 22 or later, where the size of a ceil pool is inferred rightly"


class Opinion(NamedTuple):
    outcome: str  # One of the four, or "differs": the backend fails, but keeps its own dialect.
    detail: str = ""
    kinds: tuple[str, ...] = ()
    witness: Case | None = None  # Of a failure, or of an open point.
    advice: str = ""
    note: str = ""
    is_unrepeated: bool = False  # It failed, but its witness did not when it was replayed.


def opinions(nodes: Sequence[Probe], meaning: Dialect, backend: Backend) -> list[Opinion]:
    with Asker(backend) as worker:
        asker = _Examiner(worker, meaning)
        own = list(map(asker.offered, nodes))
        lists = [list(probes(node)) for node in own]
        found = iter(asker.ask(list(itertools.chain(*lists))))
        worst = [
            min(((next(found), probe) for probe in each), key=lambda pair: _rank(pair[0]))
            for each in lists
        ]
        floats = f"{backend.spec.text} has no such quantised pool, so it is given floats"
        explained = list(itertools.starmap(asker.explained, worst))
        for number, (node, given) in enumerate(zip(nodes, own, strict=True)):
            if node.case.quantization and not given.case.quantization:
                explained[number] = explained[number]._replace(note=floats)
        return explained


def _rank(opinion: Opinion) -> int:
    return _WORST_FIRST.index(opinion.outcome)


class _Examiner:
    def __init__(self, worker: Asker, meaning: Dialect) -> None:
        self.worker, self.backend, self.meaning = worker, worker.backend, meaning
        self._heard: dict[Probe, Opinion] = {}

    def offered(self, node: Probe) -> Probe:
        """The node in a form that the backend has, as its converter would write it."""
        node = node._replace(case=self.backend.asked(node.case))
        if node.excerpt and self.backend.spec.name == "pnnx":  # Its user gives it the shapes.
            node = node._replace(excerpt=replace(node.excerpt, symbolic=()))
        if not self._refusal(node.case):
            return node
        is_qlinear = node.excerpt and "QLinear" in node.excerpt.operator
        forms = [node, in_floats(node)] if node.case.quantization and not is_qlinear else [node]
        # A target that fuses no activation into a pool gets it as a node of its own.
        forms += [
            form._replace(case=form.case.replace(clamp=None)) for form in forms if form.case.clamp
        ]
        for form in forms:
            if not self._refusal(form.case):
                return form
            for case in spellings(form.case, self.meaning):
                if not self._refusal(case):
                    return form._replace(case=case, excerpt=None)
        return node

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
                self._heard[probe] = Opinion("unsupported", reason)
            elif probe not in self._heard:
                cases[probe] = probe.asked()
        # A second call shows an answer that changes, and is cheap where the case is small.
        calls = 2 if all(case.cells <= _SMALL for case in cases.values()) else 1
        answers = self.worker.answers(list(cases.values()), calls)
        for (probe, case), answer in zip(cases.items(), answers, strict=True):
            self._heard[probe] = self._judged(probe, case, answer)
        return [self._heard[probe] for probe in asked]

    def _judged(self, probe: Probe, case: Case, answer: Answer) -> Opinion:
        declared = answer.declared_shape
        if probe.excerpt:
            # A wrongly inferred size is a fault only where it does harm, which the excerpt shows.
            answer = answer._replace(declared_shape=None)
        if probe.drops_unit_axes:
            answer = _with_unit_axes(answer, geometry.output_shape(case, self.meaning))
        verdict = judge(case, self.meaning, answer)
        if verdict.outcome == "fail":
            outcome = "fail" if self._breaks_its_dialect(probe, case, answer) else "differs"
            why = _why(CaseResult(case, self.meaning, answer, verdict))
            return Opinion(outcome, why, tuple(verdict.kinds), case)
        if answer.status == "unchanged":  # An optimiser has left the answer as it was.
            return Opinion("pass")
        if not (result := answer.result):
            return Opinion("unsupported", answer.message)
        if verdict.outcome == "unspecified":
            why = f"the model leaves open {verdict.differences[0].symptom}"
            return Opinion("unspecified", why, witness=case)
        if declared not in (None, result.values.shape) and probe.excerpt:
            note = "its size is inferred wrongly, but no later node relies on that"
            return Opinion("pass", note=note)
        return Opinion("pass")

    def _breaks_its_dialect(self, probe: Probe, case: Case, answer: Answer) -> bool:
        dialect = self.backend.dialect
        if probe.excerpt and probe.excerpt.opset < 22 and dialect.name == "onnx":
            dialect = dialect.changed(last_ceil_window="open")
        return judge(case, dialect, answer).outcome == "fail"

    def explained(self, opinion: Opinion, probe: Probe) -> Opinion:
        """With a witness that holds no more than it needs, and with what would avoid it.

        The nodes of a sweep then share a few small witnesses.
        """
        if opinion.outcome == "pass":
            return opinion
        for smaller in probe.smallest(), probe._replace(case=thinned(probe.case, 0)):
            [found] = self.ask([smaller])
            if found[:3] == opinion[:3]:
                opinion, probe = found, smaller
                break
        if opinion.outcome == "unspecified":
            return opinion
        if isinstance(opinion.witness, GraphCase) and probe.excerpt:
            [bare] = self.ask([Probe(probe.plain())])
            if bare.kinds != opinion.kinds or not bare.witness:
                return self._due_to_the_file(opinion, probe)
            opinion = opinion._replace(witness=bare.witness)
        return opinion._replace(advice=self._remedy(probe.case))

    def _due_to_the_file(self, opinion: Opinion, probe: Probe) -> Opinion:
        assert probe.excerpt
        if probe.is_padded:
            detail = f"only with the Pad before it: {opinion.detail}"
            advice = "keep the optimiser from merging the Pad into the pool"
            if (padding := probe.excerpt.padding) and padding.value == -math.inf:
                finite = replace(probe.excerpt, padding=padding._replace(value=_LOWEST))
                if self.ask([probe._replace(excerpt=finite)])[0].outcome == "pass":
                    advice = f"pad with {_LOWEST:.2g} in place of -inf"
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


def _with_unit_axes(answer: Answer, shape: tuple[int, ...]) -> Answer:
    """`mean(-1)` has no last axis, so a target that gives none for it is right."""
    if (
        not answer.parts
        or not (values := answer.parts[0])
        or squeezed(values[0]) != squeezed(shape)
    ):
        return answer
    return answer._replace(parts=((shape, *values[1:]), *answer.parts[1:]), declared_shape=None)


def _why(failure: CaseResult) -> str:
    """In words that hold at other sizes too, so that a sweep can gather them."""
    if rules := Diagnosis(failure).rules():
        rule: Rule = RULES[rules[0]]
        return rule.text
    difference = failure.difference
    if difference.symptom == DECLARED or difference.kind not in _PARTS:
        return f"{difference.kind}: {difference.symptom or difference.detail}"
    return f"it gives {_PARTS[difference.kind]}"
