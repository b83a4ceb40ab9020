"""The HTML page and the Markdown summary."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from poolcheck import notation
from poolcheck.errors import Unsupported
from poolcheck.feature_words import in_plain_words
from poolcheck.ops import VARIANTS
from poolcheck.report import SEVERITIES, Finding, Report
from poolcheck.reports import bug_words, remarks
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


def markdown_summary(report: Report) -> str:
    return sealed(render("summary.md.jinja", report=report))


def html_page(report: Report) -> str:
    rows = list(_rows(report))
    places = [place for backend in report.backends for place in backend.matrix]
    judged_ops = {place.rpartition(" ")[0] for place in places}
    choices = {
        "status": list(dict.fromkeys(row.status for row in rows)),
        "severity": [s for s in SEVERITIES if any(row.finding.severity == s for row in rows)],
        "backend": [backend.spec for backend in report.backends],
        "op": _in_order(judged_ops | {op for row in rows for op in notation.variants(row.finding)}),
        "rank": [f"{rank}D" for rank in remarks.RANKS],
    }
    page = render(
        "page.html.jinja",
        report=report,
        rows=rows,
        choices=choices,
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
            source = bug_words.source(witness)
            yield Row(finding, status, anchor, _places(finding), source, grids(witness), script)


def _places(finding: Finding) -> list[str]:
    if notation.op_and_rank(finding.case) in finding.seen_in:
        return finding.seen_in
    return [f"{op} {finding.case.rank}D" for op in notation.variants(finding)]
