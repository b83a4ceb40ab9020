"""The report as it is printed: the verdict, the backends, the worst findings, then the rest."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from poolcheck.findings import notation
from poolcheck.findings.notation import clipped, printable
from poolcheck.findings.report import OUTCOMES, BackendReport, Finding, Report
from poolcheck.reports import remarks
from poolcheck.reports.model_answer import answer_lines
from poolcheck.reports.nodes import node_lines
from poolcheck.reports.short_names import renamed, short_names
from poolcheck.reports.verdict import (
    against,
    closing_line,
    failing,
    is_gate,
    partly_fixed,
    ranked,
    verdict,
)

_TONES = {"green": "bold green", "red": "bold red", "void": "bold yellow"}
_OUTCOME_STYLES = {"pass": "green", "fail": "bold red", "unspecified": "yellow"}
_SEVERITY_STYLES = {"memory": "bold magenta", "wrong": "red", "edge": "yellow"}
_DETAILED, _ALL_DETAILED_UP_TO = 3, 5
_MOST_LINES = 120
_FEWEST_LISTED = 20
_LISTED_RESULTS = 60
_LINE = 200
_MOST_NAMED = 8  # Of what was not tested, on one line.
_MOST_REASONS = 3
_FEW_BACKENDS = 2  # With more, what each did not test would bury the findings.


def plain(text: str, style: str = "") -> Text:
    """With no markup and no escape sequence in force. Line breaks stay: see `line`."""
    return Text("\n".join(map(printable, text.split("\n"))), style)


def line(text: str, style: str = "") -> Text:
    """For text that holds a user's words, which must never start a line of their own."""
    return Text(printable(text), style)


def print_report(
    console: Console, report: Report, saved_as: str | None = None, verbose: bool = False
) -> None:
    """Against a baseline it is brief: the verdict, and what has changed."""
    # The rows of a model's nodes go by the specs as they were typed.
    names = {} if report.nodes else short_names(backend.spec for backend in report.backends)
    report = renamed(report, names)
    tone, word, sentence = verdict(report)
    brief = is_gate(report) and report.command != "compare" and tone != "void" and not verbose
    new = sorted(failing(report, known=False), key=lambda finding: finding.is_moved)
    detailed = len(new) if verbose or len(new) <= _ALL_DETAILED_UP_TO else _DETAILED
    opening = " ".join(filter(None, [word, against(report)]))
    head = [line(sentence if tone == "void" else f"{opening}: {sentence}", _TONES[tone]), Text()]
    head += _section("Short names", [f"{name} stands for {spec}" for spec, name in names.items()])
    if answer := answer_lines(report):
        head += _section(answer[0], answer[1:])
    elif report.backends and not brief:
        head += [*_table(report), Text()]
    head += _section("Pooling nodes", node_lines(report))
    for finding in [*new, *failing(report, known=True)] if verbose else new[:detailed]:
        head += [*details(report, finding, saved_as, finding.backend in names.values()), Text()]
    tail = [] if brief else list(_background(report, verbose))
    tail += [*_remarks(report, verbose), *_advice(report, saved_as, brief or len(new) > detailed)]
    tail.append(line(closing_line(report), _TONES[tone]))
    room = None if verbose else max(_MOST_LINES - len(head) - len(tail), _FEWEST_LISTED)
    for text in *head, *_listed(_lists(report, new[detailed:], brief, verbose), room), *tail:
        console.print(text, soft_wrap=True)


def details(
    report: Report, finding: Finding, saved_as: str | None = None, has_short_name: bool = False
) -> list[Text]:
    first, *rest = remarks.described(report, finding).split("\n")
    heading = Text(first, "bold")
    heading.stylize("red" if finding.fails_gate else "yellow", 0, first.index(" "))
    pointer = f"id: {finding.id}"
    if saved_as:
        # Without -b, a report's findings are replayed on their own backends.
        chosen = [] if has_short_name else ["-b", finding.backend]
        command = shlex.join(["poolcheck", "replay", saved_as, *chosen])
        pointer = f"replay: {command}  # {finding.id}"
    if not finding.confirmed:
        pointer += "  (not shrunk or confirmed)"
    return [heading, *map(Text, rest), line(f"  {pointer}", "dim")]


def _section(title: str, lines: Iterable[str | Text]) -> list[Text]:
    body = [line(f"  {each}") if isinstance(each, str) else each for each in lines]
    return [line(title, "bold"), *body, Text()] if body else []


def _lists(
    report: Report, undetailed: Sequence[Finding], brief: bool, verbose: bool
) -> dict[str, list[Finding]]:
    comparing = report.command == "compare"
    known = [f for f in ranked(report.findings) if f.known and (comparing or f.outcome == "fail")]
    lists = {
        "More failing findings": [finding for finding in undetailed if not finding.is_moved],
        "Known faults that are now wrong in another way": [f for f in undetailed if f.is_moved],
        "Fixed" if comparing else "Fixed: --update-baseline removes these": report.fixed,
        "Partly fixed": partly_fixed(report),
        "Changed, which fails nothing: the answer is unspecified": report.changed,
        "New, but unspecified": [f for f in report.new or () if f.outcome != "fail"],
    }
    if not brief:
        lists["Known, but not replayed in this run"] = remarks.not_rechecked(report)
    if comparing:
        lists["Unchanged"] = [finding for finding in known if not finding.mended]
    elif not (brief or verbose):
        lists["Known"] = known
    return {title: findings for title, findings in lists.items() if findings}


def _listed(lists: dict[str, list[Finding]], room: int | None) -> list[Text]:
    """One line a finding, in `room` lines if that is given."""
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
        moved = f" [{notation.progress(finding)}]"
    text = f"  {rank or 'fail':<7}  {finding.id}{moved}  "
    text += f"{notation.op_and_rank(finding.case)}: {notation.why(finding)}"
    text = clipped(text, _LINE) if clip else text
    if notes := "  ".join(filter(None, (finding.reason, finding.link))):
        text += f"  [{notes}]"
    shown = line(text)
    shown.stylize(_SEVERITY_STYLES.get(rank, "dim"), 2, 9)
    return shown


def _background(report: Report, verbose: bool) -> Iterator[Text]:
    """What is the same from run to run, and so no news against a baseline."""
    backends = report.backends
    in_full = verbose or len(backends) <= _FEW_BACKENDS
    if in_full:
        if report.command != "compare":
            points = (_open_points(report, backend) for backend in backends)
            title = "Unspecified, which fails nothing: the dialect allows several answers"
            yield from _section(title, filter(None, points))
        for backend in backends if report.command == "run" else ():
            yield from _section(f"Not tested on {backend.spec}", _not_tested(backend, verbose))
        refused = (_unsupported(backend, verbose) for backend in backends if backend.unsupported)
        yield from _section("Unsupported: cases that the backend does not offer", refused)
    if verbose or not report.nodes:
        title = "Porting hazards: the backends differ, and each is right by its own rules"
        yield from _section(title, _hazards(report, in_full))
    for backend in backends:
        if backend.supports:
            title = f"{backend.spec} seems to offer only this. To declare it:"
            yield from _section(title, backend.supports.splitlines())


def _remarks(report: Report, verbose: bool) -> Iterator[Text]:
    if not report.nodes:  # The rows of a model's nodes say more, and say if one is changed.
        yield from _section("Results", _results(report, verbose))
    yield from _section("Changes, counted in cases", remarks.movements(report))
    for backend in report.backends:
        yield from _section(f"Source coverage of {backend.spec}", remarks.source_coverage(backend))
        if backend.dialect_file:
            title = f"If {backend.spec} does this on purpose, pass this file to --dialect:"
            yield from _section(title, backend.dialect_file.splitlines())
    yield from (line(f"Note on {note}.", "yellow") for note in remarks.notes(report))


def _advice(report: Report, saved_as: str | None, abridged: bool) -> list[Text]:
    said = ["For everything in full: --verbose."] if abridged else []
    if failing(report, known=False) and saved_as:
        command = f"poolcheck repro {shlex.quote(saved_as)} --out bugs"
        said.append(f"For scripts and bug reports: {command}")
    elif failing(report, known=False):
        said.append("To replay these or write bug reports, keep the report: --json report.json")
    return [line(" ".join(said), "dim")] if said else []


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
    points = remarks.open_points(report, backend)
    counts = "; ".join(f"{point} ({count:,})" for point, count in points.items())
    return f"on {backend.spec}: {counts}" if points else ""


def _hazards(report: Report, in_full: bool) -> Iterator[str]:
    for number, hazard in enumerate(report.hazards):
        if number and not in_full:
            yield f"... and {len(report.hazards) - 1} more, which --verbose lists"
            return
        yield hazard.rule
        yield f"  {notation.op_and_rank(hazard.case)}  {notation.call(hazard.case)}"
        for answer, specs in remarks.by_answer(hazard).items():
            yield f"  on {', '.join(specs)}: {answer}"


def _not_tested(backend: BackendReport, verbose: bool) -> Iterator[str]:
    for what, names in remarks.not_tested(backend).items():
        yield f"{what}: {_some(names, len(names) if verbose else _MOST_NAMED)}"


def _unsupported(backend: BackendReport, verbose: bool) -> str:
    reasons = [f"{reason} ({count:,})" for reason, count in backend.unsupported.items()]
    return f"on {backend.spec}: {_some(reasons, len(reasons) if verbose else _MOST_REASONS)}"


def _some(names: Sequence[str], most: int) -> str:
    if len(names) <= most + 1:
        return "; ".join(names)
    return f"{'; '.join(names[:most])}; and {len(names) - most:,} more, which --verbose lists"


def _table(report: Report) -> list[Text]:
    """Set by hand: a table that folds its cells would let a version start a line."""
    rows = [["backend", "dialect", *OUTCOMES, "findings"]]
    for backend in report.backends:
        counts = [backend.counts.get(name, 0) for name in OUTCOMES]
        counts.append(remarks.findings_on(report, backend))
        rows.append(
            [*map(printable, (backend.title, backend.dialect)), *map("{:,}".format, counts)]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [Text(cell.ljust(width)) for cell, width in zip(row[:2], widths, strict=False)]
        for cell, width, name in zip(row[2:], widths[2:], rows[0][2:], strict=True):
            style = "dim" if cell == "0" else _OUTCOME_STYLES.get(name, "")
            cells.append(Text(cell.rjust(width), "" if row is rows[0] else style))
        lines.append(Text("  ").join(cells))
    lines[0].stylize("bold")
    return lines
