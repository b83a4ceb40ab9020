"""What a finished check comes to: its part of the report, and its revision of the baseline."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from poolcheck.features import EDGE_CLASSES
from poolcheck.ops import OPS, VARIANTS
from poolcheck.report import OUTCOMES, BackendReport, Finding, Report, ResultRow
from poolcheck.runner import findings, known, notes, pins
from poolcheck.runner.baseline.update import Revision
from poolcheck.runner.check import Check
from poolcheck.runner.conventions import accepting_file
from poolcheck.runner.gate import Fault, Gate
from poolcheck.runner.learning import as_attribute
from poolcheck.runner.reduce.cause import Cause
from poolcheck.runner.reduce.faces import defects, same_defect
from poolcheck.runner.reduce.statistics import Table
from poolcheck.runner.tally import Sample
from poolcheck.space import Space


class Conclusion:
    def __init__(self, check: Check, report: Report, taken: set[str]) -> None:
        """It adds to `report`. `taken` has the ids that are in use."""
        self.check, self.report, self.taken = check, report, taken
        self.backend, self.gate, self.tally = check.backend, check.gate, check.tally
        self.revision = Revision(self.backend.spec, Gate())
        self._entries = {
            fault.id: fault for fault in self.gate.faults if fault.triggers is not None
        }
        self._described: set[str] = set()
        check.settle_without_running()
        self._new_findings()
        self._known_findings()
        self._open_points()
        report.backends.append(self._summary())
        if report.results is not None:
            report.results += self._results()
        if check.plan.records:
            self.revision.pins = self._pins()

    def _new_findings(self) -> None:
        causes = self.check.reduction.causes
        for cause in causes:
            cause.entries = [
                id_ for id_, entry in self._entries.items() if known.describes(entry, cause)
            ]
        for faces in defects(causes, keep_entries_apart=not self.check.plan.records):
            finding, region = findings.of_defect(self.backend, faces)
            self.report.findings.append(finding)
            fault = findings.as_fault(finding, region)
            if entries := self._entries_of(faces):
                self._upgrade(finding, fault, entries)
                continue
            findings.give_id(finding, self.backend, self.taken)
            fault.id, fault.name = finding.id, finding.name
            twins = [f for f in self.gate.faults if f.region and same_defect(f.rule, fault.rule)]
            if twins and not finding.change:
                self.revision.widened[twins[0].id] = region
            elif finding.kind != "unsupported":  # That needs no entry: its pins will say so.
                self.revision.added.append(fault)
            self._pin_witness(fault, faces)

    def _entries_of(self, faces: list[Cause]) -> list[Fault]:
        return [
            entry for id_, entry in self._entries.items() if any(id_ in c.entries for c in faces)
        ]

    def _upgrade(self, finding: Finding, fault: Fault, entries: list[Fault]) -> None:
        own = [entry for entry in entries if entry.id not in self._described]
        self._described.update(entry.id for entry in entries)
        first = (own or entries)[0]
        finding.known, finding.link = True, next((e.link for e in entries if e.link), "")
        finding.reason = next((entry.reason for entry in entries if entry.reason), "")
        if own:
            finding.id = first.id
        else:
            findings.give_id(finding, self.backend, self.taken)
        # A region is only as good as the cases behind it, so without the grid the entry stays.
        if "grid" in self.check.plan.drawn and not self.check.plan.asked.allowed:
            if own:
                self.revision.upgraded.append((own, fault))
            else:
                self.revision.added.append(replace(fault, id=finding.id, reason=finding.reason))

    def _pin_witness(self, fault: Fault, faces: list[Cause]) -> None:
        for failure in filter(None, (each for c in faces for each in (c.witness, c.worst))):
            if not fault.earlier and failure.case.written_out() == fault.witness:
                pin = pins.ANYTHING if fault.corrupts_memory else pins.pin_of(failure)
                self.tally.pins[pins.digest_of([fault.witness])] = {0: pin}

    def _known_findings(self) -> None:
        """A fault is gone only if its witness passes, and every case that it alone holds."""
        witnesses = self.check.witnesses
        live = {id_ for id_, shown in witnesses.items() if shown.verdict.outcome == "fail"}
        faults = {fault.id: fault for fault in self.gate.faults}
        samples: dict[str, Sample] = dict(self.check.of_state)
        for ids, sample in sorted(self.tally.excused.items(), key=lambda item: item[0]):
            owner = max(ids, key=lambda id_: (id_ in live, _fit(faults[id_], sample)))
            samples[owner] = sample.joined(samples.get(owner))
        moved = {id_ for cause in self.check.reduction.causes for id_ in cause.inside}
        for id_, fault in faults.items():
            if id_ in self._described:
                continue
            shown, own = witnesses.get(id_), samples.get(id_)
            failure = shown if id_ in live else own.smallest if own else None
            finding = findings.of_fault(self.backend, fault, failure, own)
            if failure:
                self.report.findings.append(finding)
            elif (
                not shown
                and not self.check.schedule.wants(fault.witness)
                and self.check.plan.only_ops
            ):
                continue
            elif (
                self._is_in_doubt(fault, moved)
                or not shown
                or shown.verdict.outcome == "unsupported"
            ):
                self.report.untested.append(finding)
            else:
                self.report.fixed.append(finding)
                self.revision.fixed.append(id_)

    def _is_in_doubt(self, fault: Fault, moved: set[str]) -> bool:
        whole = self.report.complete and not self.check.steps_cut
        return fault.id in moved or fault.id in self.tally.unrun or not whole

    def _open_points(self) -> None:
        lists = (
            (self.tally.open_points, self.report.findings),
            (self.tally.changed, self.report.changed),
        )
        for samples, into in lists:
            for _, sample in sorted(samples.items()):
                finding = findings.of_open_point(self.backend, sample)
                findings.give_id(
                    finding, self.backend, self.taken if into is self.report.findings else set()
                )
                into.append(finding)

    def _summary(self) -> BackendReport:
        backend, tally, check = self.backend, self.tally, self.check
        summary = BackendReport(backend.spec.text, backend.version, dialect=backend.dialect.name)
        summary.dialect_rules, summary.target = backend.dialect.departures(), backend.spec.target
        matrix: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(OUTCOMES, 0))
        order = list(OPS)
        for op, rank, outcome in sorted(tally.outcomes, key=lambda key: (order.index(key[0]), key)):
            summary.counts[outcome] += tally.outcomes[op, rank, outcome]
            matrix[f"{op} {rank}D"][outcome] = tally.outcomes[op, rank, outcome]
        summary.matrix = dict(matrix)
        summary.unsupported = dict(
            sorted(tally.unsupported.items(), key=lambda pair: (-pair[1], pair))[:200]
        )
        summary.coverage = {name: tally.coverage[name] for name in EDGE_CLASSES}
        summary.with_output, summary.skipped = tally.counts["with output"], tally.counts["skipped"]
        summary.left_out = check.schedule.left_out * bool(check.plan.drawn)
        if check.learnt:
            summary.supports = as_attribute(check.learnt, backend.space)
        if not backend.spec.home or backend.spec.option("ops"):
            causes = [cause for cause in check.reduction.causes if cause.face != "memory"]
            summary.dialect_file = accepting_file(backend.dialect, causes, Table(tally.passes))
        summary.notes = list(notes.on_the_run(check))
        if self.report.baseline and not check.plan.records:
            summary.notes += notes.on_the_baseline(check)
        return summary

    def _results(self) -> list[ResultRow]:
        results = []
        for _, result in sorted(self.tally.results.items()):
            verdict = result.verdict
            detail = result.answer.message or "; ".join(
                filter(None, (each.symptom or each.detail for each in verdict.differences))
            )
            results.append(
                ResultRow(
                    result.case.name, self.backend.spec.text, verdict.outcome, verdict.kinds, detail
                )
            )
        return results

    def _pins(self) -> Gate:
        """The old pins with the new ones over them, less those of spaces that are no more."""
        check, old = self.check, self.gate
        spaces: list[Space] = [check.schedule.space, *filter(None, [check.learnt])]
        spaces += list(map(check.schedule.of_grid, spaces))
        is_whole = (
            "grid" in check.plan.drawn and not check.plan.asked.allowed and not check.steps_cut
        )
        blocks = {
            space: dict(own) for space, own in old.blocks.items() if space in spaces or not is_whole
        }
        for (space, name), digest in self.tally.digests.items():
            if space in spaces or space in blocks:
                blocks.setdefault(space, {})[name] = digest
        ever = {
            *self.tally.digests.values(),
            *(d for own in old.blocks.values() for d in own.values()),
        }
        stale = ever - {digest for own in blocks.values() for digest in own.values()}
        groups = old.pins | {digest: pins.encoded(own) for digest, own in self.tally.pins.items()}
        drawn = {str(variant) for variant in check.schedule.variants if check.plan.drawn}
        return Gate(
            pins={digest: text for digest, text in groups.items() if digest not in stale},
            blocks=blocks,
            covers=[name for name in VARIANTS if name in drawn or name in (old.covers or ())],
        )


def _fit(fault: Fault, sample: Sample) -> tuple[bool, int]:
    """Of several faults whose regions hold some cases, the likeliest has the highest."""
    failure = sample.smallest
    is_alike = (
        failure.follows((fault.rule,)) if fault.rule else failure.difference.kind in fault.kinds
    )
    return is_alike, max(len(clause.terms) for clause in fault.region)
