"""The HTML page and the Markdown summary."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from poolcheck.arrays.inputs import DTYPES
from poolcheck.errors import Unsupported
from poolcheck.features.in_words import in_plain_words
from poolcheck.findings import notation
from poolcheck.findings.report import SEVERITIES, Finding, Report
from poolcheck.ops import VARIANTS
from poolcheck.reports import bug_words, model_answer, model_grid, page_filters, remarks
from poolcheck.reports.ownership import sealed
from poolcheck.reports.picture import Grid, grids, legend
from poolcheck.reports.script import reproduction
from poolcheck.reports.templating import render
from poolcheck.reports.verdict import failing, ranked
from poolcheck.reports.witness import Witness


class Row(NamedTuple):
    """A finding with all that the page shows of it."""

    finding: Finding
    status: str
    anchor: str
    places: list[str]  # Such as "quantized avg 2D": the cells of the matrix that it accounts for.
    source: str
    grids: list[Grid]
    script: str  # Empty if it would need a file beside it.
    types: list[str]
    is_ordinary: bool
    nodes: list[str]  # Of a model.

    @property
    def tags(self) -> list[str]:
        """What has changed since the baseline."""
        finding = self.finding
        change = "wrong in another way" if finding.is_moved else finding.change
        tags: list[str] = [change] if change else []
        if finding.mended and self.status == "known":
            tags.append("partly fixed")
        return tags


def markdown_summary(report: Report) -> str:
    return sealed(render("summary.md.jinja", report=report))


def html_page(report: Report) -> str:
    rows, changes = list(_rows(report)), model_grid.changes(report)
    places = [place for backend in report.backends for place in backend.matrix]
    judged_ops = {place.rpartition(" ")[0] for place in places}
    severities = {row.finding.severity for row in rows} | ({"wrong"} if changes else set())
    types = {name for each in report.backends for name, count in each.dtypes.items() if count}
    types |= {name for row in rows for name in row.types}
    statuses = [row.status for row in rows]
    if changes:
        statuses = ["new", *statuses]
    choices = {
        "status": list(dict.fromkeys(statuses)),
        "severity": [s for s in SEVERITIES if s in severities],
        "backend": [backend.spec for backend in report.backends],
        "op": _in_order(judged_ops | {op for row in rows for op in notation.variants(row.finding)}),
        "rank": [f"{rank}D" for rank in remarks.RANKS],
        "type": [name for name in DTYPES if name in types],
    }
    page = render(
        "page.html.jinja",
        report=report,
        rows=rows,
        changes=changes,
        grid=model_grid.size_grid(report) if report.nodes else None,
        model_answer=model_answer,
        choices=choices,
        tags={tag for row in rows for tag in row.tags},
        judged_ops=_in_order(judged_ops),
        only_known=_cells(rows, "known") - _cells(rows, "new"),
        anchors={id(row.finding): row.anchor for row in rows},
        key_of=id,
        legend=legend,
        in_plain_words=in_plain_words,
    )
    return sealed(page)


def _cells(rows: list[Row], status: str) -> set[tuple[str, str]]:
    return {(row.finding.backend, at) for row in rows if row.status == status for at in row.places}


def _in_order(ops: set[str]) -> list[str]:
    return [op for op in VARIANTS if op in ops] + sorted(ops - set(VARIANTS))


def _rows(report: Report) -> Iterator[Row]:
    groups = {
        "new": failing(report, known=False),
        "known": [*failing(report, known=True), *remarks.superseded(report)],
        "not replayed": ranked(remarks.not_rechecked(report)),
        "fixed": ranked(report.fixed),
        "changed": report.changed,
        "unspecified": [finding for finding in report.findings if finding.outcome != "fail"],
    }
    anchors: set[str] = set()
    for status, findings in groups.items():
        for finding in findings:
            witness, script = Witness(report, finding), ""
            with suppress(Unsupported):
                written = reproduction(witness)
                script = "" if written.arrays else written.source
            anchor = "finding-" + re.sub(r"[^\w-]", "-", finding.id, flags=re.ASCII)
            while anchor in anchors:
                anchor += "-"
            anchors.add(anchor)
            yield Row(
                finding,
                status,
                anchor,
                _places(finding),
                bug_words.source(witness),
                grids(witness),
                script,
                page_filters.types(finding, report.backend(finding.backend)),
                page_filters.is_ordinary(finding),
                report.model.finding_nodes.get(finding.id, []) if report.model else [],
            )


def _places(finding: Finding) -> list[str]:
    if notation.op_and_rank(finding.case) in finding.seen_in:
        return finding.seen_in
    return [f"{op} {finding.case.rank}D" for op in notation.variants(finding)]
