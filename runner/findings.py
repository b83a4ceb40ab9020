"""From causes and known faults to the findings that a report shows."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from poolcheck.ops import OPS
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause, Region, alternatives
from poolcheck.report import KINDS, Finding
from poolcheck.runner import evidence
from poolcheck.runner.diagnosis import ERRATIC, Failure
from poolcheck.runner.gate import Fault
from poolcheck.runner.reduce.cause import Cause, gravity
from poolcheck.runner.reduce.statistics import simplified
from poolcheck.runner.tally import Sample
from poolcheck.workers.backend import Backend

_SEVERITY = ("memory", "wrong", "wrong", "edge", "refusal", "lax")  # By gravity.
_VERBS = {
    **{kind: f"wrong {kind}" for kind in ("value", "shape", "dtype", "index", "gradient")},
    "rejects-valid": "refuses",
    "accepts-invalid": "accepts",
    "crash": "crashes on",
    "timeout": "hangs on",
    "nondeterministic": "unsteady on",
    "input-modified": "changes input of",
    "unsupported": "no longer offers",
}


def of_defect(backend: Backend, faces: Sequence[Cause]) -> tuple[Finding, Region]:
    """The first of `faces` names it, and the gravest gives the witness."""
    first = faces[0]
    shown = min(faces, key=lambda cause: gravity(cause.worst or cause.witness))
    region = simplified(clause for cause in faces for clause in cause.region)
    finding = _of_failure(
        backend, shown.worst or shown.witness, {p for c in faces for p in c.places}
    )
    finding.kinds = _in_order({finding.kind}.union(*(cause.kinds for cause in faces)))
    finding.count, finding.rule = sum(cause.count for cause in faces), first.rule
    finding.cause = RULES[first.rule].text if first.rule else ""
    finding.earlier, finding.repeats = [c.written_out() for c in first.earlier], first.repeats
    finding.confirmed = shown.confirmed
    finding.change = next((cause.change for cause in faces if cause.change), "")
    finding.inside = sorted({id_ for cause in faces if cause.change for id_ in cause.inside})
    finding.other_symptoms = sorted(
        {c.witness.difference.symptom for c in faces[1:]} - {finding.symptom, ""}
    )
    finding.name = first.rule or _name(first, finding)
    _describe(finding, shown.worst or shown.witness, region, backend)
    return finding, region


def of_fault(
    backend: Backend, fault: Fault, failure: Failure | None, sample: Sample | None
) -> Finding:
    """Without a `failure` it is shown as it was stored."""
    places = {*(sample.places if sample else ()), (fault.witness.op, fault.witness.rank)}
    if failure:
        finding = _of_failure(backend, failure, places)
    else:
        finding = Finding(
            "", backend.spec.text, "fail", fault.kinds[0], fault.witness, ops=fault.ops
        )
    finding.id, finding.name, finding.known = fault.id, fault.name, True
    finding.kinds = _in_order({finding.kind, *fault.kinds})
    finding.count = sample.cases if sample else 0
    finding.rule, finding.cause = fault.rule, fault.cause
    finding.reason, finding.link = fault.reason, fault.link
    finding.earlier, finding.repeats = fault.earlier, fault.repeats
    _describe(finding, failure, fault.region, backend)
    return finding


def of_open_point(backend: Backend, sample: Sample) -> Finding:
    finding = _of_failure(backend, sample.smallest, sample.places)
    finding.count, finding.name = sample.cases, slug(f"open {finding.symptom}")
    evidence.show(finding, sample.smallest, backend.adapter)
    return finding


def as_fault(finding: Finding, region: Region) -> Fault:
    return Fault(
        *(finding.id, finding.name, region, finding.case, finding.kinds, finding.cause),
        *(finding.rule, finding.earlier, finding.repeats),
    )


def give_id(finding: Finding, backend: Backend, taken: set[str]) -> None:
    """From what the fault is, and not from its witness, so that it holds from seed to seed."""
    name, number = finding.name, 1
    while (id_ := f"{slug(backend.spec.identity)}-{finding.name}") in taken:
        number += 1
        finding.name = f"{name}-{number}"
    finding.id = id_
    taken.add(id_)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-")


def _of_failure(backend: Backend, failure: Failure, places: Collection[tuple[str, int]]) -> Finding:
    lost = failure.verdict.outcome == "unsupported"
    return Finding(
        id="",
        backend=backend.spec.text,
        outcome="fail" if lost else failure.verdict.outcome,
        kind="unsupported" if lost else failure.difference.kind,
        kinds=failure.verdict.kinds,
        case=failure.case.written_out().replace(),
        symptom="" if lost else failure.difference.symptom,
        stage=failure.answer.stage,
        ops=[op for op in OPS if any(op == own for own, _ in places)],
        seen_in=sorted(f"{op} {rank}D" for op, rank in places),
    )


def _describe(finding: Finding, failure: Failure | None, region: Region, backend: Backend) -> None:
    finding.region = [list(clause.terms) for clause in region]
    own = [clause for clause in region if not failure or clause.holds(failure.features)]
    finding.triggers = [term for clause in own[:1] for term in _words(clause)]
    grave = {*ERRATIC, "input-modified"}.intersection(finding.kinds)
    if grave or (finding.rule and RULES[finding.rule].strays):
        finding.severity = "memory"
    elif failure:
        finding.severity = _SEVERITY[gravity(failure)]
    else:
        finding.severity = {"rejects-valid": "refusal", "accepts-invalid": "lax"}.get(
            finding.kind, "wrong"
        )
    if failure:
        evidence.show(finding, failure, backend.adapter)


def _words(clause: Clause) -> list[str]:
    return [term for term in clause.terms if alternatives(term)[0] not in OPS]


def _name(cause: Cause, finding: Finding) -> str:
    witness = cause.witness
    verb = _VERBS[witness.difference.kind if witness.verdict.differences else "unsupported"]
    if cause.earlier:
        return slug(f"{verb.removesuffix(' on')} after earlier calls")
    own = [clause for clause in cause.region if clause.holds(witness.features)]
    words = [word for clause in own[:1] for word in _words(clause) if word != "invalid"]
    words = [word for word in words if not word.startswith("not ") and word != "quantized"]
    op = [witness.case.op] * (len(finding.ops) == 1 or not words)
    quantized = ["quantized"] * any("quantized" in clause.terms for clause in own)
    return slug(" ".join([verb, *quantized, *op, *words[:2]]))


def _in_order(kinds: Iterable[str]) -> list[str]:
    return sorted(kinds, key=KINDS.index)
