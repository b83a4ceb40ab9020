"""From groups and known faults to the findings that a report shows."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from poolcheck.cases.space import Space
from poolcheck.features.names import INVALID_ARGUMENTS
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause, Region, alternatives
from poolcheck.findings import notation
from poolcheck.findings.report import KINDS, Change, Finding
from poolcheck.ops import OPS, VARIANTS
from poolcheck.oracles.rules import RULES
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.result import MEMORY_KINDS, CaseResult
from poolcheck.runner.tally import Sample
from poolcheck.runner.triage import evidence, regions, triggers
from poolcheck.runner.triage.groups import Group, edges_of, severity
from poolcheck.workers.backend import Backend

_SEVERITY = ("memory", "wrong", "wrong", "refusal", "edge", "lax")  # By `groups.severity`.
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


def of_group(backend: Backend, group: Group, space: Space) -> tuple[Finding, Region]:
    """It shows its most severe witness, and beside a crash the ordinary wrong answer.

    `space` holds all the cases that the run could have sent.
    """
    witnesses, shown = group.witnesses, group.shown
    if group.known:
        own = group.region[len(group.known.region) :]
        region = regions.joined(group.known.region, regions.simplified(own))
    else:
        region = regions.simplified(group.region)
    finding = _of_result(backend, shown, group.places)
    finding.kinds = in_order({finding.kind, *group.kinds})
    finding.count, finding.rule = group.count, group.rule
    finding.cause = RULES[group.rule].text if group.rule else ""
    finding.earlier, finding.repeats = [c.written_out() for c in group.earlier], group.repeats
    finding.confirmed, finding.inside = group.is_confirmed, sorted(group.inside)
    finding.change = next((change.value for change in Change if group.changes[change]), "")
    given = triggers.of_every_case(space, shown.case.variant)
    finding.name = group.rule or _name(group, region, finding, given)
    if known := group.known:
        finding.name, finding.cause, finding.link = known.name, known.cause, known.link
    _describe(finding, shown, region, group.known)
    finding.triggers = [term for term in finding.triggers if term not in given]
    cases = [shown.case, *group.cases]
    numbers = [] if finding.cause else triggers.telling_numbers(cases, space, finding.triggers)
    evidence.show(finding, shown, backend.adapter, numbers)
    answers = [each for each in witnesses if each.kind not in MEMORY_KINDS]
    if shown.kind in MEMORY_KINDS and answers:
        other = _of_result(backend, answer := min(answers, key=severity), ())
        evidence.show(other, answer, backend.adapter)
        first, *rest = notation.witness(other)
        finding.beside = [f"{notation.op_and_rank(other.case)}  {first}", *rest]
    return finding, region


def of_fault(
    backend: Backend, fault: Fault, failure: CaseResult | None, sample: Sample | None
) -> Finding:
    """Without a `failure` it is shown as it was stored."""
    places = {*(sample.places if sample else ()), (str(fault.witness.variant), fault.witness.rank)}
    if failure:
        finding = _of_result(backend, failure, places)
    else:
        finding = Finding("", backend.spec.text, "fail", fault.kinds[0], fault.witness)
        finding.ops = [fault.witness.op]
    finding.id, finding.name, finding.known = fault.id, fault.name, True
    finding.kinds = in_order({finding.kind, *fault.kinds})
    finding.count = sample.cases if sample else 0
    finding.rule, finding.cause = fault.rule, fault.cause
    finding.reason, finding.link = fault.reason, fault.link
    finding.earlier, finding.repeats = fault.earlier, fault.repeats
    _describe(finding, failure, fault.region, fault)
    given = triggers.of_every_case(backend.space, fault.witness.variant) if failure else ()
    finding.triggers = [term for term in finding.triggers if term not in given]
    if failure:
        evidence.show(finding, failure, backend.adapter)
    return finding


def of_open_point(backend: Backend, sample: Sample) -> Finding:
    finding = _of_result(backend, sample.smallest, sample.places)
    finding.count, finding.name = sample.cases, slug(f"open {finding.symptom}")
    evidence.show(finding, sample.smallest, backend.adapter)
    return finding


def as_fault(finding: Finding, region: Region) -> Fault:
    return Fault(
        id=finding.id,
        name=finding.name,
        region=region,
        witness=finding.case,
        kinds=finding.kinds,
        cause=finding.cause,
        rule=finding.rule,
        earlier=finding.earlier,
        repeats=finding.repeats,
    )


def give_id(finding: Finding, backend: Backend, taken: set[str]) -> None:
    """From what the fault is, and not from its witness, so that it holds from seed to seed."""
    name, number = finding.name, 1
    # An emulator's flags would make the id long, and say nothing of the fault.
    stem = slug(re.sub(r"runner=(?:\S*/)?([^\s,]+).*", r"\1", backend.spec.identity))
    while (id_ := f"{stem}-{finding.name}") in taken:
        number += 1
        finding.name = f"{name}-{number}"
    finding.id = id_
    taken.add(id_)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-")


def _of_result(
    backend: Backend, failure: CaseResult, places: Collection[tuple[str, int]]
) -> Finding:
    lost = failure.outcome == "unsupported"
    places = {*places, (str(failure.case.variant), failure.case.rank)}
    return Finding(
        id="",
        backend=backend.spec.text,
        outcome="fail" if lost else failure.judgement.outcome,
        kind="unsupported" if lost else failure.difference.kind,
        kinds=failure.judgement.kinds,
        case=failure.case.written_out().replace(),
        symptom="" if lost else failure.difference.symptom,
        stage=failure.answer.stage,
        ops=[op for op in OPS if any(op == VARIANTS[own].op for own, _ in places)],
        seen_in=sorted(f"{op} {rank}D" for op, rank in places),
    )


def _describe(
    finding: Finding, failure: CaseResult | None, region: Region, known: Fault | None
) -> None:
    finding.region = [list(clause.terms) for clause in region]
    own = [clause for clause in region if not failure or clause.holds(failure.features)]
    finding.triggers = [term for clause in own[:1] for term in _words(clause)]
    if is_of_memory(finding.kinds, finding.rule) or (known and known.out_of_bounds):
        finding.severity = "memory"
    elif failure:
        finding.severity = _SEVERITY[severity(failure)]
    elif known:
        finding.severity = severity_of_entry(known)


def is_of_memory(kinds: Iterable[str], rule: str) -> bool:
    return not {*MEMORY_KINDS}.isdisjoint(kinds) or bool(rule and RULES[rule].strays)


def severity_of_entry(fault: Fault) -> str:
    """From what the baseline says of a fault, without running its witness."""
    kinds, present = set(fault.kinds), features(fault.witness)
    if fault.out_of_bounds or is_of_memory(kinds, fault.rule):
        return "memory"
    if kinds == {"accepts-invalid"} or ("invalid" in present and "accepts-invalid" in kinds):
        return "lax"
    if kinds <= {"rejects-valid", "unsupported", "accepts-invalid"}:
        return "refusal"
    return "edge" if edges_of(fault.witness) else "wrong"


def _words(clause: Clause) -> list[str]:
    return [term for term in clause.terms if alternatives(term)[0] not in OPS]


def _name(group: Group, region: Region, finding: Finding, given: Collection[str]) -> str:
    witness = group.witness
    verb = _VERBS[witness.kind]
    if group.earlier:
        return slug(f"{verb.removesuffix(' on')} after earlier calls")
    own = next((_words(clause) for clause in region if clause.holds(witness.features)), [])
    words = [word for word in own if word not in ("invalid", "quantized", *given)]
    words = [word for word in words if word in INVALID_ARGUMENTS] or words
    op = witness.case.op if len(finding.ops) == 1 or not words else ""
    return slug(" ".join([verb, "quantized" if "quantized" in own else "", op, *words[:2]]))


def in_order(kinds: Iterable[str]) -> list[str]:
    return sorted(kinds, key=KINDS.index)
