"""Which findings a release fixes, brings or keeps."""

from __future__ import annotations

from dataclasses import replace

from poolcheck.findings.report import Report
from poolcheck.runner.gate.baseline import Baseline, Record
from poolcheck.runner.gate.conditions import check_conditions, check_is_recorded
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner, importance


def compare(runner: Runner, plan: Plan, accepted: Baseline | None) -> Report:
    """The old side is recorded, and the new side is gated against that.

    Where `accepted` has a pin for a case of the new side, that holds in place of the old side's.
    """
    old, new = runner.backends[0].spec, runner.backends[-1].spec
    if accepted and not plan.is_update:
        check_is_recorded(accepted, new)
        remedy = "record it again with --update-baseline"
        check_conditions(accepted.record_for(new).lock, runner.backends[-1], remedy)
    recording = replace(plan, is_update=True, learns_regions=False, shrinks=True)
    before = runner.run(recording, records={old.text: Record()})
    if not before.complete or any(side.unchecked for side in before.backends):
        return replace(before.accepted(), command="compare", new=[], unchanged=[])
    (recorded,) = runner.revisions
    own = accepted.record_for(new) if accepted else Record()
    ids = {fault.id for fault in own.faults}
    faults = [*own.faults, *(fault for fault in recorded.added if fault.id not in ids)]
    lock = (
        recorded.lock.overridden_by(own.lock) if own.lock.tasks or own.lock.cases else recorded.lock
    )
    both = Record(faults, lock, is_locked=True)
    report = runner.run(replace(plan, is_update=False), accepted, {new.text: both})
    # The old side's failures are what the new side is held against, and fail nothing themselves.
    sides = [replace(side, broke=0) for side in before.backends]
    report.command, report.backends = "compare", sides + report.backends

    open_before = {f.symptom: f for f in before.findings if f.outcome != "fail"}
    open_now = [finding for finding in report.findings if finding.outcome != "fail"]
    for finding in open_now:
        finding.known = open_before.pop(finding.symptom, None) is not None
    report.fixed = [replace(f, backend=old.text) for f in (*report.fixed, *open_before.values())]
    report.untested = [replace(finding, backend=old.text) for finding in report.untested]
    report.findings.sort(key=importance)
    report.new = [f for f in report.findings if not f.known and not f.is_moved]
    report.unchanged = [finding for finding in report.findings if finding.known]
    if plan.is_update and report.complete:
        report.complete = runner.run(plan, accepted, {new.text: own}).complete
    return report
