"""What a run comes to, in the words that every report shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from poolcheck.findings.notation import counted, listed, printable
from poolcheck.findings.report import PARTIAL, SEVERITIES, Finding, Report
from poolcheck.reports.nodes import nodes_summary
from poolcheck.reports.remarks import not_rechecked

LITTLE_EVIDENCE = 300  # Cases with an output.
SEVERITY_MEANS = {
    "memory": "It crashes, hangs, or reads or writes out of bounds",
    "wrong": "A silently wrong answer on ordinary finite input",
    "refusal": "It rejects a valid case",
    "edge": "A wrong answer that needs NaN, infinity, extreme values, a huge argument or an empty "
    "window",
    "lax": "It accepts invalid arguments",
}


class Verdict(NamedTuple):
    tone: Literal["green", "red", "void"]  # A void run proves nothing either way.
    word: str
    sentence: str


def verdict(report: Report) -> Verdict:
    tally = _tally(report, True)
    sentence = _sentences(_trouble(report), tally, _limits(report), nodes_summary(report))
    if _trouble(report):
        word = "No verdict" if report.complete or report.trouble else "Interrupted"
        return Verdict("void", word, sentence)
    word = "failed" if report.failed else "passed"
    word = f"Gate {word}" if is_gate(report) else word.capitalize()
    return Verdict("red" if report.failed else "green", word, sentence)


def is_gate(report: Report) -> bool:
    return bool(report.baseline)


def closing_line(report: Report) -> str:
    said = _trouble(report), _tally(report), _limits(report), nodes_summary(report)
    return _sentences(*said, extent(report))


def _limits(report: Report) -> str:
    """What a reader must know who sees only the verdict."""
    said = [f"The gate on {b.spec} is partial." for b in report.backends if b.gating == PARTIAL]
    if excused := sum(backend.flaky for backend in report.backends):
        said.append(f"Baseline entries marked flaky excused {counted(excused, 'pinned case')}.")
    if report.is_stale:
        said.append("Known faults now pass, which --strict fails: add --update-baseline.")
    return printable(" ".join(said))


def _sentences(*texts: str) -> str:
    return " ".join(filter(None, texts))


def against(report: Report) -> str:
    """What told new findings from known ones."""
    if report.command == "compare" and report.backends:
        also = f" and the baseline {report.baseline}" if report.baseline else ""
        return printable(f"against {report.backends[0].title}{also}")
    return printable(f"against the baseline {report.baseline}") if report.baseline else ""


def extent(report: Report) -> str:
    """How much was judged."""
    if not (judged := sum(backend.judged for backend in report.backends)):
        return ""
    text = f"Judged {counted(judged, 'case')}"
    if len(report.backends) > 1:
        text += f" on {len(report.backends)} backends"
    if skipped := sum(backend.skipped for backend in report.backends):
        text += f", and skipped {skipped:,}"
    # Release 0.1.0 did not count the cases with an output.
    if report.command in ("run", "compare") and not report.poolcheck.startswith("0.1."):
        thin = [b for b in report.backends if b.with_output < LITTLE_EVIDENCE]
        named = [f"{counted(b.with_output, 'case')} on {b.spec}" for b in thin]
        if thin:
            text += f". Little evidence: only {listed(named)} had an output"
    elif idle := [backend.spec for backend in report.backends if not backend.judged]:
        text += f", but none on {listed(idle)}"
    return printable(f"{text}.")


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Failing before unspecified, new before known, then the worst first."""
    return sorted(findings, key=lambda f: (f.outcome != "fail", f.known, severity_rank(f)))


def severity_rank(finding: Finding) -> int:
    return (*SEVERITIES, finding.severity).index(finding.severity)


def failing(report: Report, known: bool) -> list[Finding]:
    return ranked(f for f in report.findings if f.outcome == "fail" and f.known == known)


def partly_fixed(report: Report) -> list[Finding]:
    return [finding for finding in failing(report, known=True) if finding.mended]


def _trouble(report: Report) -> str:
    if report.trouble:
        cut_short = "" if report.complete else "Incomplete. "
        return printable(f"{cut_short}Error: {report.trouble.rstrip('.')}.")
    if not report.complete:
        return "Interrupted, so incomplete."
    checked = any(node.status == "checked" for node in report.nodes or ())
    return "" if checked or any(b.judged for b in report.backends) else "Nothing was judged."


def _tally(report: Report, by_severity: bool = False) -> str:
    new, known = failing(report, known=False), len(failing(report, known=True))
    if not new and (_trouble(report) or report.failed):  # That it found nothing is then no news.
        return ""
    noun = "new failing finding" if known or report.fixed or report.untested else "failing finding"
    text = counted(len(new), noun) if new else f"No {noun}s"
    if by_severity and (severities := Counter(f.severity for f in new if f.severity)):
        text += printable(f" ({', '.join(f'{n} {name}' for name, n in severities.items())})")
    others = {
        "unchanged" if report.command == "compare" else "known": known,
        "fixed": sum(finding.outcome == "fail" for finding in report.fixed),
        "partly fixed": len(partly_fixed(report)),
        "not replayed": sum(finding.outcome == "fail" for finding in not_rechecked(report)),
    }
    return ", ".join([text, *(f"{n} {word}" for word, n in others.items() if n)]) + "."
