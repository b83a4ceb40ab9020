"""Users' text stays text, in every format."""

import ast
import io
import re

import pytest
from driving import HOSTILE, line, mutant
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from rich.console import Console

from poolcheck import Case
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.findings.report import Hazard, ResultRow
from poolcheck.reports.explain import Shown, print_explanation
from poolcheck.reports.junit import junit_xml
from poolcheck.reports.pages import html_page, markdown_summary
from poolcheck.reports.repro import write_reproductions

TEXT = f'::error::{HOSTILE}\n::error::x\r\x85\u2028\u202e\x00\ud800 https://a.example/"><b>'


@pytest.fixture(scope="module")
def report(judged):
    report = judged(mutant("pads_with_zero"), line("max", [-1], 2, pads=1))
    (backend,), (finding,) = report.backends, report.findings
    finding.case = finding.case.replace(label=TEXT)
    for name in "name", "cause", "reason", "link", "symptom", "detail", "change":
        setattr(finding, name, TEXT)
    finding.id, finding.inside, finding.others = f"../{TEXT}", [TEXT], {"torch": TEXT}
    backend.version, backend.notes, backend.unsupported = TEXT, [TEXT], {TEXT: 1}
    report.error = report.baseline = TEXT
    report.results = [ResultRow(TEXT, backend.spec, "unsupported", detail=TEXT)]
    report.hazards = [Hazard("a rule", finding.case, {backend.spec: TEXT})]
    report.fixed = report.untested = report.changed = [finding]
    return report


def is_printable(text):
    return text.replace("\n", "").isprintable()


def is_inert(markdown):
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    return is_printable(markdown) and "<b>" not in html and "</script>" not in html


def starts_a_line(text):
    return re.search(r"^\s*(::|<)", text, re.M)


@pytest.mark.parametrize("verbose", [False, True])
def test_the_terminal(report, printed, verbose):
    text = "\n".join(printed(report, verbose=verbose, saved_as=TEXT))
    assert "\\x1b[2J" in text
    assert is_printable(text) and not starts_a_line(text)


def test_an_explanation(report):
    case, stream = Case.from_dict(line("max", [1], 1)).replace(label=TEXT), io.StringIO()
    print_explanation(Console(file=stream), case, PORTABLE, {"mine": Shown(TEXT, None, {})})
    assert is_printable(stream.getvalue()) and not starts_a_line(stream.getvalue())


def test_the_page_and_the_summary(report):
    page = html_page(report)
    assert is_printable(page)
    assert page.count("</script>") == 1 and "<b>" not in page
    assert is_inert(markdown_summary(report))


def test_junit(report):
    xml = junit_xml(report)
    assert is_printable(xml.decode().replace("\t", ""))
    assert any("</script>" in test.name for suite in JUnitXml.fromstring(xml) for test in suite)


def test_scripts_and_bug_reports(report, tmp_path):
    (script,) = write_reproductions(report, tmp_path / "bugs")
    assert script.parent == tmp_path / "bugs"
    assert is_printable(script.read_text())
    assert "error" not in ast.unparse(ast.parse(script.read_text()))
    assert is_inert(script.with_suffix(".md").read_text())
    assert is_inert((tmp_path / "bugs/index.md").read_text())
