"""Which findings a release fixes, brings or keeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from poolcheck.report import Finding, Report
from poolcheck.runner.baseline.read import Baseline
from poolcheck.runner.executors import Task
from poolcheck.runner.gate import WAS_OTHERWISE, Gate
from poolcheck.runner.reduce.trials import Trials
from poolcheck.runner.runner import Plan, Runner, importance
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import Session


def compare(runner: Runner, plan: Plan, accepted: Baseline | None) -> Report:
    """The old side's faults and pins are the new side's baseline."""
    old, new = runner.backends[0], runner.backends[-1]
    before = runner.run(
        replace(plan, records=True, searches_on=False), gates={old.spec.text: Gate()}
    )
    if not before.complete:
        return replace(before, command="compare", new=[], unchanged=[])
    (recorded,) = runner.revisions
    own = accepted.gate_for(new.spec) if accepted else Gate()
    ids = {fault.id for fault in own.faults}
    gate = Gate(
        [*own.faults, *(fault for fault in recorded.added if fault.id not in ids)],
        recorded.pins.pins | own.pins,
        recorded.pins.blocks if old.space == new.space else {},
        minds_support=False,
    )
    report = runner.run(plan, accepted, {new.spec.text: gate})
    report.command, report.backends = "compare", before.backends + report.backends
    open_now = {finding.symptom for finding in report.findings if finding.outcome != "fail"}
    open_before = {f.symptom: f for f in before.findings if f.outcome != "fail"}
    report.fixed += [finding for point, finding in open_before.items() if point not in open_now]
    report.fixed = [replace(finding, backend=old.spec.text) for finding in report.fixed]
    report.untested = [replace(finding, backend=old.spec.text) for finding in report.untested]
    # What only the new side's cases met may yet be old.
    unseen = [f for f in report.findings if not f.known and f.change != WAS_OTHERWISE]
    if report.complete:
        ((_, shown),) = runner.pool.completed(iter([Task(None, partial(_shown, unseen), old)]))
        for finding, also_old in zip(unseen, shown, strict=True):
            finding.known = also_old or (
                finding.outcome != "fail" and finding.symptom in open_before
            )
    report.findings.sort(key=importance)
    report.new = [finding for finding in report.findings if not finding.known]
    report.unchanged = [finding for finding in report.findings if finding.known]
    (revision,) = runner.revisions
    revision.added += [f for f in recorded.added if f.id not in ids and f.id not in revision.fixed]
    revision.fixed = [id_ for id_ in revision.fixed if id_ in ids]
    for fault in revision.added:
        fault.region += revision.widened.pop(fault.id, ())
    return report


def _shown(findings: Sequence[Finding], backend: Backend) -> list[bool]:
    def shows(finding: Finding) -> bool:
        case = backend.asked(finding.case)
        if finding.change or backend.space.refusal(case):
            return False
        verdict = trials.alone(case, finding.severity == "memory").verdict
        return verdict.outcome == finding.outcome and finding.kind in verdict.kinds

    with Session(backend) as session:
        trials = Trials(session, 0)
        return list(map(shows, findings))
