"""JUnit XML: a test for each op and rank that passed, and one for each failing finding."""

from __future__ import annotations

import io

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from poolcheck.findings import notation
from poolcheck.findings.report import BackendReport, Report
from poolcheck.reports import remarks
from poolcheck.reports.nodes import failures
from poolcheck.reports.verdict import closing_line, ranked


def junit_xml(report: Report) -> bytes:
    document = JUnitXml("poolcheck")
    for backend in report.backends:
        suite = TestSuite(notation.printable(backend.spec))
        suite.add_testcases(_tests(report, backend))
        for name, text in _properties(report, backend).items():
            suite.add_property(name, notation.printable(text))
        document.add_testsuite(suite)
    for title, nodes in ("the export", report.nodes), ("the whole model", report.whole):
        if found := failures(nodes):
            document.add_testsuite(_suite(title, found, Failure))
    if report.status == 2:
        document.add_testsuite(_suite("poolcheck", {"the whole run": closing_line(report)}, Error))
    elif report.is_stale:
        document.add_testsuite(_suite("poolcheck", {"--strict": closing_line(report)}, Failure))
    document.update_statistics()
    stream = io.BytesIO()
    document.write(stream)
    return stream.getvalue()


def _properties(report: Report, backend: BackendReport) -> dict[str, str]:
    fixed = [finding.id for finding in report.fixed if finding.backend == backend.spec]
    found = {
        "verdict": closing_line(report),
        "changes": remarks.movement(report, backend),
        "fixed": ", ".join(fixed),
        "source coverage": "; ".join(remarks.source_coverage(backend)),
    }
    return {name: text for name, text in found.items() if text}


def _suite(title: str, messages: dict[str, str], result: type) -> TestSuite:
    """For what goes wrong on no one backend."""
    suite = TestSuite(title)
    for name, message in messages.items():
        test = TestCase(notation.printable(name), classname=title)
        test.result = [result(notation.printable(message))]
        suite.add_testcase(test)
    return suite


def _tests(report: Report, backend: BackendReport) -> list[TestCase]:
    tests = []

    def add(name: str, result: type | None = None, message: str = "", text: str = "") -> None:
        tests.append(TestCase(notation.printable(name), classname=notation.printable(backend.spec)))
        if result:
            outcome = result(notation.printable(message))
            outcome.text = text
            tests[-1].result = [outcome]

    for finding in ranked(report.findings):
        if finding.backend == backend.spec and finding.outcome == "fail":
            message = f"{finding.kind}: {notation.headline(finding)}"
            if finding.severity:
                message += f" ({finding.severity})"
            if finding.change:
                message += f": {notation.movement(finding)}"
            text = remarks.described(report, finding)
            if finding.known:
                add(finding.id, Skipped, f"known: {finding.reason or message}", text)
            else:
                add(finding.id, Failure, message, text)
    for result in report.results or ():
        if result.backend == backend.spec and result.outcome == "fail":
            add(
                result.name,
                Skipped,
                f"fails ({', '.join(result.kinds)}), and is counted under its finding",
            )
        elif result.backend == backend.spec:
            add(result.name, Skipped if result.outcome == "unsupported" else None, result.detail)
    for name, counts in backend.matrix.items() if report.results is None else ():
        if not counts.get("fail"):
            add(
                name,
                None if counts.get("pass") or counts.get("unspecified") else Skipped,
                "unsupported",
            )
    if backend.gating:
        add("the gate", Skipped, f"{backend.gating}: {closing_line(report)}")
    for finding in remarks.not_rechecked(report):
        if finding.backend == backend.spec and finding.outcome == "fail":
            add(finding.id, Skipped, "known, but not replayed")
    return tests
