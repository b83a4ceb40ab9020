"""What one backend's run comes to in the report: its findings, its counts and its notes."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from poolcheck.arrays.inputs import DTYPES
from poolcheck.features.names import EDGE_CLASSES
from poolcheck.features.of_case import features
from poolcheck.features.region import Region, holds
from poolcheck.findings.report import (
    OUTCOMES,
    PARTIAL,
    BackendReport,
    Change,
    Finding,
    Report,
    ResultRow,
)
from poolcheck.ops import VARIANTS
from poolcheck.runner import notes
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.learning import as_attribute
from poolcheck.runner.result import CaseResult
from poolcheck.runner.run import BackendRun
from poolcheck.runner.tally import Sample
from poolcheck.runner.tasks import Kind, Part
from poolcheck.runner.triage import findings
from poolcheck.runner.triage.causes import follows
from poolcheck.runner.triage.conventions import accepting_file
from poolcheck.runner.triage.groups import Group

_MOST_REASONS = 200
_WITHOUT_A_PIN = (Change.NEVER_RECORDED, Change.NEW_PATH)


class NewFault(NamedTuple):
    finding: Finding
    region: Region
    group: Group


class Conclusion:
    def __init__(self, run: BackendRun, report: Report, taken: set[str]) -> None:
        """It adds to `report`. `taken` has the ids that are in use."""
        self.run, self.report, self.taken = run, report, taken
        self.backend, self.tally = run.backend, run.tally
        self.is_whole = report.complete and not run.tally.counts.unfinished_tasks
        triage = run.triage.without_running(run.tally.failures)  # Any that an interrupt has left.
        groups = [group for group in triage.groups.values() if group.members]
        self.witnesses = {
            id_: run.results[number][0]
            for id_, number in run.witnesses.items()
            if run.results.get(number)
        }
        self.new = list(map(self._new_fault, groups))
        self.fixed: list[str] = []
        self._known_findings()
        self._open_points()
        report.backends.append(self._summary())
        if report.results is not None:
            for number in sorted(run.results):
                if run.tasks[number].kind == Kind.REPLAY:
                    report.results += map(self._row, run.results[number])

    def _new_fault(self, group: Group) -> NewFault:
        space = self.run.learnt or self.run.schedule.space
        finding, region = findings.of_group(self.backend, group, space)
        findings.give_id(finding, self.backend, self.taken)
        if not self.run.record.is_locked:  # Every case is new then, so that is no news.
            finding.change = ""
        elif finding.change in _WITHOUT_A_PIN:
            finding.resembles = [f.id for f in self.run.record.faults if _resembles(finding, f)]
        self.report.findings.append(finding)
        return NewFault(finding, region, group)

    def _known_findings(self) -> None:
        """A fault is gone only if its witness passes, and so do all the cases that it holds."""
        faults, witnesses = {fault.id: fault for fault in self.run.record.faults}, self.witnesses
        live = {id_ for id_, result in witnesses.items() if result.outcome == "fail"}
        samples: dict[str, Sample] = {}
        for ids, sample in sorted(self.tally.excused.items(), key=lambda item: item[0]):
            owner = max(ids, key=lambda id_: (id_ in live, _fit(faults[id_], sample.smallest)))
            samples[owner] = sample.joined(samples.get(owner))
        mended = Counter[str]()
        for ids, count in self.tally.mended.items():
            mended.update(dict.fromkeys({*ids} - live or ids, count))
        # A fault may have only changed its answer. A new finding of another sort is not that fault,
        # even if it lies in the region.
        moved = {
            id_
            for new in self.new
            for id_ in new.finding.inside
            if _resembles(new.finding, faults[id_])
            and new.finding.case.variant == faults[id_].witness.variant
        }
        for id_, fault in faults.items():
            witness, own = witnesses.get(id_), samples.get(id_)
            failure = witness if id_ in live else own.smallest if own else None
            finding = findings.of_fault(self.backend, fault, failure, own)
            finding.mended = mended[id_]
            if failure:
                self.report.findings.append(finding)
            elif id_ in moved or not witness or self._is_in_doubt(fault, witness):
                self.report.untested.append(finding)
            else:
                self.report.fixed.append(finding)
                self.fixed.append(id_)

    def _is_in_doubt(self, fault: Fault, witness: CaseResult) -> bool:
        """Whether it may be there still, although none of its cases has failed."""
        if fault.flaky or witness.outcome == "unsupported" or witness.was_stopped_on_huge_argument:
            return True
        if fault.id in self.tally.untried or not self.is_whole:
            return True
        repeated = {id(task) for task in self.run.schedule.recorded}
        left_out = [task for task in self.run.record.lock.tasks if id(task) not in repeated]
        return any(_holds_a_wrong_pin(fault, part) for task in left_out for part in task.parts)

    def _open_points(self) -> None:
        for _, sample in sorted(self.tally.open_points.items()):
            self.report.findings.append(finding := findings.of_open_point(self.backend, sample))
            findings.give_id(finding, self.backend, self.taken)
        for _, sample in sorted(self.tally.changed.items()):
            self.report.changed.append(finding := findings.of_open_point(self.backend, sample))
            findings.give_id(finding, self.backend, set())

    def _summary(self) -> BackendReport:
        backend, tally, run, counts = self.backend, self.tally, self.run, self.tally.counts
        summary = BackendReport(backend.spec.text, backend.version, dialect=backend.dialect.name)
        summary.dialect_rules, summary.target = backend.dialect.departures(), backend.spec.target
        matrix: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(OUTCOMES, 0))
        order = list(VARIANTS)
        for op, rank, outcome in sorted(tally.outcomes, key=lambda key: (order.index(key[0]), key)):
            summary.counts[outcome] += tally.outcomes[op, rank, outcome]
            matrix[f"{op} {rank}D"][outcome] = tally.outcomes[op, rank, outcome]
        summary.matrix = dict(matrix)
        reasons = sorted(tally.unsupported.items(), key=lambda pair: (-pair[1], pair))
        summary.unsupported = dict(reasons[:_MOST_REASONS])
        summary.coverage = {name: tally.coverage[name] for name in EDGE_CLASSES}
        summary.dtypes = {name: tally.coverage[name] for name in DTYPES}
        summary.with_output, summary.skipped = counts.with_output, counts.skipped
        summary.broke, summary.moved = counts.broke, counts.moved
        summary.mended, summary.flaky = counts.mended, counts.flaky
        summary.unrun_pins = counts.missed_for_deaths
        summary.unchecked = notes.unchecked(run) if self.report.complete else ""
        summary.left_out = run.schedule.left_out if run.plan.drawn else []
        summary.overrides = dict(tally.reached) or None
        summary.interface = backend.interface or None
        summary.source_coverage = backend.adapter.source_coverage()
        if run.learnt:
            summary.supports = as_attribute(run.learnt, backend.space)
        # Against a baseline, such a file would accept a regression.
        if backend.spec.runs_users_code and not run.record.is_locked:
            groups = [new.group for new in self.new]
            summary.dialect_file = accepting_file(backend.dialect, groups, tally.coverage)
        summary.notes = list(notes.on_the_run(run))
        if self.report.baseline and not run.plan.is_update:
            summary.notes += notes.on_the_baseline(run)
            if notes.pins_left_out(run) or summary.left_out:
                summary.gating = PARTIAL
        return summary

    def _row(self, result: CaseResult) -> ResultRow:
        differences = result.judgement.differences
        detail = result.answer.message or "; ".join(
            filter(None, (each.symptom or each.detail for each in differences))
        )
        spec, kinds = self.backend.spec.text, result.judgement.kinds
        return ResultRow(result.case.name, spec, result.outcome, kinds, detail)


def _fit(fault: Fault, result: CaseResult) -> tuple[bool, int]:
    """Of several faults whose regions hold a case, the likeliest has the highest."""
    is_alike = follows(result, fault.rule) if fault.rule else result.kind in fault.kinds
    return is_alike, max((len(clause.terms) for clause in fault.region), default=0)


def _resembles(finding: Finding, fault: Fault) -> bool:
    """Whether a new finding may be more cases of a known fault, outside its region."""
    if finding.rule and fault.rule:
        return finding.rule == fault.rule
    is_same_family = finding.case.definition.family == fault.witness.definition.family
    return is_same_family and finding.kind in fault.kinds


def _holds_a_wrong_pin(fault: Fault, part: Part) -> bool:
    wrong = [at for at, pin in pins.decoded(part.pins or "").items() if pins.is_wrong(pin)]
    cases = part.cases() if wrong else ()
    return any(holds(fault.region, features(cases[at])) for at in wrong if at < len(cases))
