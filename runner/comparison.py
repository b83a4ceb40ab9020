"""Which findings a release fixes, brings or keeps."""

from __future__ import annotations

from dataclasses import replace

from poolcheck.report import Report
from poolcheck.runner.gate.baseline import Baseline, Gate
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner, importance


def compare(runner: Runner, plan: Plan, accepted: Baseline | None) -> Report:
    """The old side is recorded, and the new side is gated against that.

    Where `accepted` has a pin for a case of the new side, that holds in place of the old side's.
    """
    old, new = runner.backends[0].spec, runner.backends[-1].spec
    if accepted and not plan.records:
        accepted.check_names([new])
    recording = replace(plan, records=True, pins_search=True, shrinks=True)
    before = runner.run(recording, gates={old.text: Gate()})
    if not before.complete:
        return replace(before, command="compare", new=[], unchanged=[])
    (recorded,) = runner.revisions
    own = accepted.gate_for(new) if accepted else Gate()
    ids = {fault.id for fault in own.faults}
    faults = [*own.faults, *(fault for fault in recorded.added if fault.id not in ids)]
    gate = Gate(faults, recorded.lock.under(own.lock) if own.has_pins else recorded.lock)
    report = runner.run(replace(plan, records=False, pins_search=True), accepted, {new.text: gate})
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
    if plan.records and report.complete:
        report.complete = runner.run(plan, accepted, {new.text: own}).complete
    return report
