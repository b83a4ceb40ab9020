"""The HTML page and the Markdown summary."""

from __future__ import annotations

from poolcheck.ops import OPS
from poolcheck.report import Finding, Report
from poolcheck.reports.picture import grids
from poolcheck.reports.script import dialect_in, reproduction
from poolcheck.reports.templating import render


def markdown_summary(report: Report) -> str:
    return render("summary.md.jinja", report=report)


def html_page(report: Report) -> str:
    cards = [(finding, _status(finding)) for finding in report.findings]
    cards += [(finding, "fixed") for finding in report.fixed]
    cards.sort(key=lambda card: ("fail", "fixed", "known", "unspecified").index(card[1]))
    return render(
        "page.html.jinja",
        report=report,
        ops=OPS,
        cards=cards,
        grids=lambda finding: grids(finding, dialect_in(report, finding)),
        script=lambda finding: reproduction(report, finding).source,
    )


def _status(finding: Finding) -> str:
    return "known" if finding.known and finding.outcome == "fail" else finding.outcome
