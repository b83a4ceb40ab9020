"""The report as it is printed: the verdict, the backends, the worst findings, then the rest."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from poolcheck import notation
from poolcheck.notation import clipped, counted, printable
from poolcheck.report import OUTCOMES, BackendReport, Finding, Hazard, Report
from poolcheck.reports.nodes import node_lines
from poolcheck.reports.verdict import against, closing_line, failing, partly_fixed, ranked, verdict

_TONES = {"green": "bold green", "red": "bold red", "void": "bold yellow"}
_OUTCOME_STYLES = {"pass": "green", "fail": "bold red", "unspecified": "yellow"}
_SEVERITY_STYLES = {"memory": "bold magenta", "wrong": "red", "edge": "yellow"}
_DETAILED, _ALL_DETAILED_UP_TO = 3, 5
_MOST_LINES = 120
_FEWEST_LISTED = 20
_LISTED_RESULTS = 60
_LINE = 200


def plain(text: str, style: str = "") -> Text:
    """With no markup and no escape sequence in force. Line breaks stay: see `line`."""
    return Text("\n".join(map(printable, text.split("\n"))), style)


def line(text: str, style: str = "") -> Text:
    """For text that holds a user's words, which must never start a line of their own."""
    return Text(printable(text), style)


def print_report(
    console: Console, report: Report, saved_as: str | None = None, verbose: bool = False
) -> None:
    tone, word, sentence = verdict(report)
    new = sorted(failing(report, known=False), key=lambda finding: finding.is_moved)
    detailed = len(new) if verbose or len(new) <= _ALL_DETAILED_UP_TO else _DETAILED
    opening = " ".join(filter(None, [word, against(report)]))
    head = [line(sentence if tone == "void" else f"{opening}: {sentence}", _TONES[tone]), Text()]
    head += [*_table(report), Text()] * bool(report.backends)
    head += _section("Pooling nodes", node_lines(report))
    for finding in [*new[:detailed], *failing(report, known=True) * verbose]:
        head += [*details(report, finding, saved_as), Text()]
    tail = [*_remarks(report, verbose), *_advice(report, saved_as, len(new) > detailed)]
    tail.append(line(closing_line(report), _TONES[tone]))
    room = None if verbose else max(_MOST_LINES - len(head) - len(tail), _FEWEST_LISTED)
    for text in *head, *_lists(report, new[detailed:], room), *tail:
        console.print(text, soft_wrap=True)


def details(report: Report, finding: Finding, saved_as: str | None = None) -> list[Text]:
    first, *rest = notation.describe(finding, report.backend(finding.backend).title).split("\n")
    heading = Text(first, "bold")
    heading.stylize("red" if finding.fails_gate else "yellow", 0, first.index(" "))
    pointer = f"id: {finding.id}"
    if saved_as:
        command = shlex.join(["poolcheck", "replay", saved_as, "-b", finding.backend])
        pointer = f"replay: {command}  # {finding.id}"
    pointer += "  (not shrunk or confirmed)" * (not finding.confirmed)
    return [heading, *map(Text, rest), line(f"  {pointer}", "dim")]


def _section(title: str, lines: Iterable[str | Text]) -> list[Text]:
    body = [line(f"  {each}") if isinstance(each, str) else each for each in lines]
    return [line(title, "bold"), *body, Text()] if body else []


def _lists(report: Report, undetailed: Sequence[Finding], room: int | None) -> list[Text]:
    """One line a finding, in `room` lines if that is given."""
    comparing = report.command == "compare"
    known = [f for f in ranked(report.findings) if f.known and (comparing or f.outcome == "fail")]
    lists = {
        "More failing findings": [finding for finding in undetailed if not finding.is_moved],
        "Known faults that are now wrong in another way": [f for f in undetailed if f.is_moved],
        "Fixed" + ": --update-baseline removes these" * (not comparing): report.fixed,
        "Partly fixed": partly_fixed(report),
        "Not replayed: known, but this run did not judge the witness": report.untested,
        "Changed, which fails nothing: the answer is unspecified": report.changed,
        "New, but unspecified": [f for f in report.new or () if f.outcome != "fail"],
        "Unchanged" if comparing else "Known": known * (comparing or room is not None),
    }
    lists = {title: findings for title, findings in lists.items() if findings}
    lines: list[Text] = []
    for number, (title, findings) in enumerate(lists.items(), 1):
        # A later list keeps at least its title, one line and a blank.
        most = len(findings) if room is None else room - len(lines) - 2 - 3 * (len(lists) - number)
        shown = findings if len(findings) <= most else findings[: max(most - 1, 0)]
        body = [_one_line(finding, room is not None) for finding in shown]
        if hidden := len(findings) - len(shown):
            body.append(line(f"  ... and {hidden:,} more, which --verbose lists", "dim"))
        lines += _section(title, body)
    return lines


def _one_line(finding: Finding, clip: bool) -> Text:
    rank = finding.severity if finding.outcome == "fail" else "open"
    moved = ""
    if finding.is_moved:
        moved = f" [beside {', '.join(finding.inside)}]"
    elif finding.change:
        moved = f" [{finding.change}]"
    elif finding.mended:
        moved = f" [{counted(finding.mended, 'case')} mended]"
    text = f"  {rank or 'fail':<7}  {finding.id}{moved}  "
    text += f"{notation.op_and_rank(finding.case)}: {notation.why(finding)}"
    notes = "  ".join(filter(None, (finding.reason, finding.link)))
    shown = line((clipped(text, _LINE) if clip else text) + f"  [{notes}]" * bool(notes))
    shown.stylize(_SEVERITY_STYLES.get(rank, "dim"), 2, 9)
    return shown


def _remarks(report: Report, verbose: bool) -> Iterator[Text]:
    backends = report.backends
    if verbose or not report.nodes:
        yield from _section("Results", _results(report, verbose))
    # With many backends these would bury the findings. The page has them all.
    if verbose or len(backends) <= 2:
        if report.command != "compare":
            points = (_open_points(report, backend) for backend in backends)
            title = "Unspecified: it differs only where its dialect is silent"
            yield from _section(title, filter(None, points))
        if report.command == "run":
            yield from _section("Coverage", (_coverage(b) for b in backends if b.coverage))
        yield from _section("Unsupported", (_unsupported(b) for b in backends if b.unsupported))
    title = "Porting hazards: the backends differ, and each keeps its dialect"
    if verbose or not report.nodes:
        yield from _section(title, _hazards(report, verbose or len(backends) <= 2))
    yield from _section("Cases that left their pins", filter(None, map(_movement, backends)))
    for backend in backends:
        if backend.source_coverage:
            yield from _section(f"Source coverage of {backend.spec}", _source_coverage(backend))
        if backend.supports:
            title = f"What {backend.spec} was found to offer. To declare it:"
            yield from _section(title, backend.supports.splitlines())
        if backend.dialect_file:
            title = f"If these conventions of {backend.spec} are meant, this dialect file has them:"
            yield from _section(title, backend.dialect_file.splitlines())
    yield from (line(f"Note on {note}.", "yellow") for note in notes(report))


def _movement(backend: BackendReport) -> str:
    if not (backend.moved or backend.mended):
        return ""
    counts = f"{backend.broke:,} broke, {backend.mended:,} were mended"
    return f"on {backend.spec}: {counts}, {backend.moved:,} are wrong in another way"


def _source_coverage(backend: BackendReport) -> Iterator[str]:
    found = backend.source_coverage or {}
    yield ", ".join(f"{found[key][0]} of {found[key][1]} {key}" for key in ("lines", "branches"))
    if found["missed"]:
        yield f"no case reached: {', '.join(found['missed'])}"


def notes(report: Report) -> list[str]:
    """Each starts with the backends that it is true of."""
    specs: dict[str, list[str]] = {}
    for backend in report.backends:
        own = [note.rstrip(".") for note in backend.notes]
        if backend.left_out and not any(backend.left_out[0] in note for note in own):
            left_out = ", ".join(backend.left_out)
            own.append(f"left out until --update-baseline takes them in: {left_out}")
        for note in own:
            specs.setdefault(note, []).append(backend.spec)
    return [f"{', '.join(own)}: {note}" for note, own in specs.items()]


def _advice(report: Report, saved_as: str | None, abridged: bool) -> list[Text]:
    if not failing(report, known=False):
        return []
    text = "To replay them or write reproductions, keep the report: --json report.json"
    if saved_as:
        text = f"For scripts and bug reports: poolcheck repro {shlex.quote(saved_as)} --out bugs"
    return [line("Every finding in full: --verbose. " * abridged + text, "dim")]


def _results(report: Report, verbose: bool) -> Iterator[str]:
    results = shown = report.results or []
    if len(results) > _LISTED_RESULTS and not verbose:
        shown = [result for result in results if result.outcome == "fail"][:_LISTED_RESULTS]
    for result in shown:
        detail = ", ".join(result.kinds) if result.outcome == "fail" else result.detail
        why = f": {detail}" if detail and result.outcome != "pass" else ""
        yield f"{result.outcome:<11}  {result.backend}  {result.name}{why}"
    if hidden := len(results) - len(shown):
        yield f"... and {hidden:,} more, which --verbose lists"


def _open_points(report: Report, backend: BackendReport) -> str:
    points = Counter[str]()
    for finding in report.findings:
        if finding.backend == backend.spec and finding.outcome == "unspecified":
            points[notation.open_point(finding)] += finding.count
    counts = "; ".join(f"{point} ({count:,})" for point, count in points.items())
    return f"on {backend.spec}: {counts}" * bool(points)


def _hazards(report: Report, in_full: bool) -> Iterator[str]:
    for number, hazard in enumerate(report.hazards):
        if number and not in_full:
            yield f"... and {len(report.hazards) - 1} more, which --verbose lists"
            return
        yield hazard.rule
        yield f"  {notation.op_and_rank(hazard.case)}  {notation.call(hazard.case)}"
        yield from (
            f"  on {', '.join(specs)}: {answer}" for answer, specs in by_answer(hazard).items()
        )


def by_answer(hazard: Hazard) -> dict[str, list[str]]:
    specs: dict[str, list[str]] = {}
    for spec, answer in hazard.answers.items():
        specs.setdefault(answer, []).append(spec)
    return specs


def _coverage(backend: BackendReport) -> str:
    missed = [name for name, count in backend.coverage.items() if not count]
    judged = f"{len(backend.coverage) - len(missed)} of {len(backend.coverage)} edge classes judged"
    return f"on {backend.spec}: {judged}" + f"; not {', '.join(missed)}" * bool(missed)


def _unsupported(backend: BackendReport) -> str:
    reasons = [f"{reason} ({count:,})" for reason, count in backend.unsupported.items()]
    more = f"; {counted(len(reasons) - 3, 'more reason')}" * (len(reasons) > 3)
    return f"on {backend.spec}: {'; '.join(reasons[:3])}{more}"


def findings_on(report: Report, backend: BackendReport) -> int:
    own = [f for f in report.findings if f.backend == backend.spec]
    if report.command == "compare" and backend is report.backends[0]:
        own = [*report.fixed, *report.untested, *(f for f in report.findings if f.known)]
    return sum(finding.outcome == "fail" for finding in own)


def _table(report: Report) -> list[Text]:
    """Set by hand: a table that folds its cells would let a version start a line."""
    rows = [["backend", "dialect", *OUTCOMES, "findings"]]
    for backend in report.backends:
        counts = [*(backend.counts.get(name, 0) for name in OUTCOMES), findings_on(report, backend)]
        rows.append(
            [*map(printable, (backend.title, backend.dialect)), *map("{:,}".format, counts)]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [Text(cell.ljust(width)) for cell, width in zip(row[:2], widths, strict=False)]
        for cell, width, name in zip(row[2:], widths[2:], rows[0][2:], strict=True):
            style = "dim" if cell == "0" else _OUTCOME_STYLES.get(name, "")
            cells.append(Text(cell.rjust(width), style * (row is not rows[0])))
        lines.append(Text("  ").join(cells))
    lines[0].stylize("bold")
    return lines
