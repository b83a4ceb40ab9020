"""The report as it is printed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from poolcheck import notation
from poolcheck.report import OUTCOMES, BackendReport, Finding, Report

_STYLES = {"pass": "green", "fail": "bold red", "unspecified": "yellow", "unsupported": "dim"}
_LISTED_RESULTS = 60


def plain(text: str, style: str = "") -> Text:
    """Users' text, with no markup and no escape sequence in force."""
    return Text(
        re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda c: ascii(c[0])[1:-1], text),
        style,
    )


def print_report(
    console: Console, report: Report, saved_as: str | None = None, verbose: bool = False
) -> None:
    def say(text: str = "", style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    def section(title: str, lines: Iterable[str]) -> None:
        if listed := list(lines):
            say(title, "bold")
            say("\n".join(f"  {line}" for line in listed) + "\n")

    section("Results", _results(report))
    section("Unspecified: it differs only where its dialect is silent", _open_points(report))
    section("Porting hazards: the backends differ, and each keeps its dialect", _hazards(report))
    if report.command == "run":
        section("Coverage", map(_coverage, report.backends))
    section("Unsupported", filter(None, map(_unsupported, report.backends)))
    comparing = report.command == "compare"
    known = [f for f in report.findings if f.known and (comparing or f.outcome == "fail")]
    section(
        "Unchanged" if comparing else "Known", (_one_line(report, finding) for finding in known)
    )
    fixed = "Fixed" if comparing else "Fixed: --update-baseline removes these from the baseline"
    section(fixed, (_one_line(report, finding) for finding in report.fixed))
    section(
        "Not replayed: the witness is now unsupported",
        (_one_line(report, f) for f in report.untested),
    )
    if comparing:
        section(
            "New, but unspecified",
            (_one_line(report, f) for f in report.new or () if f.outcome != "fail"),
        )
    for finding in report.findings:
        if finding.fails_gate:
            text = plain(notation.describe(finding, report.backend(finding.backend).title))
            text.stylize("bold", 0, text.plain.index("\n"))
            text.stylize("red", 0, 4)
            console.print(text, soft_wrap=True)
            say(f"  {_pointer(finding, saved_as)}\n", "dim")
    console.print(_counts(report))
    for backend in report.backends:
        for note in backend.notes:
            say(f"{backend.spec}: {note}.", "yellow")
    say(closing_line(report), "bold red" if report.failed or not report.complete else "bold green")
    if report.failed and not saved_as:
        say("To replay them or write reproductions, keep the report: --json report.json", "dim")


def _pointer(finding: Finding, saved_as: str | None) -> str:
    unconfirmed = "" if finding.confirmed else "  (not shrunk or confirmed)"
    if saved_as:
        command = shlex.join(["poolcheck", "replay", saved_as, "-b", finding.backend])
        return f"replay: {command}  # {finding.id}{unconfirmed}"
    return f"id: {finding.id}{unconfirmed}"


def closing_line(report: Report) -> str:
    new = sum(finding.fails_gate for finding in report.findings)
    known = sum(finding.known and finding.outcome == "fail" for finding in report.findings)
    parts = [
        f"{new or 'No'} {'new ' * bool(known or report.fixed)}failing finding{'s' * (new != 1)}"
    ]
    parts += [f"{known} {'unchanged' if report.command == 'compare' else 'known'}"] * bool(known)
    fixed = sum(finding.outcome == "fail" for finding in report.fixed)
    parts += [f"{fixed} fixed"] * bool(fixed)
    return ("" if report.complete else "Interrupted, so incomplete. ") + ", ".join(parts) + "."


def _one_line(report: Report, finding: Finding) -> str:
    why = finding.cause if finding.rule else finding.symptom
    notes = "  ".join(filter(None, (finding.reason, finding.link)))
    parts = [finding.id, notation.headline(finding) + f": {why}" * bool(why)]
    parts += ["(unspecified)"] * (finding.outcome != "fail") + [f"[{notes}]"] * bool(notes)
    return "  ".join(parts)


def _results(report: Report) -> Iterable[str]:
    results = report.results or []
    listed = (
        results if len(results) <= _LISTED_RESULTS else [r for r in results if r.outcome == "fail"]
    )
    for result in listed[:_LISTED_RESULTS]:
        detail = ", ".join(result.kinds) if result.outcome == "fail" else result.detail
        shown = f": {detail}" if detail and result.outcome != "pass" else ""
        yield f"{result.outcome:<11}  {result.backend}  {result.name}{shown}"
    if hidden := len(results) - len(listed[:_LISTED_RESULTS]):
        yield f"... and {hidden:,} more, which --json lists"


def _open_points(report: Report) -> Iterable[str]:
    for backend in report.backends if report.command != "compare" else ():
        points: dict[str, int] = {}
        for finding in report.findings:
            if finding.backend == backend.spec and finding.outcome == "unspecified":
                points[finding.symptom] = points.get(finding.symptom, 0) + finding.count
        if points:
            yield f"{backend.spec}: " + "; ".join(f"{point} ({n:,})" for point, n in points.items())


def _hazards(report: Report) -> Iterable[str]:
    for hazard in report.hazards:
        by_answer: dict[str, list[str]] = {}
        for spec, answer in hazard.answers.items():
            by_answer.setdefault(answer, []).append(spec)
        yield hazard.rule
        yield f"  {notation.op_and_rank(hazard.case)}  {notation.call(hazard.case)}"
        yield from (f"  {', '.join(specs)}: {answer}" for answer, specs in by_answer.items())


def _coverage(backend: BackendReport) -> str:
    missed = [name for name, count in backend.coverage.items() if not count]
    judged = f"{len(backend.coverage) - len(missed)} of {len(backend.coverage)} edge classes judged"
    return f"{backend.spec}: {judged}" + f"; not {', '.join(missed)}" * bool(missed)


def _unsupported(backend: BackendReport) -> str:
    reasons = [f"{reason} ({count:,})" for reason, count in backend.unsupported.items()]
    more = f"; {len(reasons) - 3} more reasons" * (len(reasons) > 3)
    return f"{backend.spec}: {'; '.join(reasons[:3])}{more}" if reasons else ""


def _counts(report: Report) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("backend", overflow="fold")
    table.add_column("dialect")
    for name in (*OUTCOMES, "findings"):
        table.add_column(name, justify="right", no_wrap=True)
    for backend in report.backends:
        own = [
            f
            for f in (*report.findings, *report.fixed * (report.command == "compare"))
            if f.outcome == "fail"
        ]
        shared = report.command == "compare" and backend is report.backends[0]
        findings = sum(f.backend == backend.spec or (shared and f.known) for f in own)
        counts = [
            Text(f"{n:,}", _STYLES[name] if n else "dim") for name, n in backend.counts.items()
        ]
        table.add_row(plain(backend.title), backend.dialect, *counts, str(findings))
    return table
