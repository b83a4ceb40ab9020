"""What a finding, its picture and its bug report say is true of its witness."""

import io
import json
import runpy

import numpy as np
import pytest
from driving import DATA, backend_file, line, mutant, poolcheck
from rich.console import Console

from poolcheck import Case
from poolcheck.dialects.dialect import BUILT_IN, PORTABLE, dialect_of
from poolcheck.features.region import Clause
from poolcheck.findings import notation
from poolcheck.findings.report import KINDS
from poolcheck.findings.report_schema import read_report
from poolcheck.reports import bug_words, upstream
from poolcheck.reports.broken_rules import broken_rule
from poolcheck.reports.explain import print_explanation
from poolcheck.reports.junit import junit_xml
from poolcheck.reports.pages import html_page, markdown_summary
from poolcheck.reports.picture import grids, legend
from poolcheck.reports.repro import write_reproductions
from poolcheck.reports.witness import Witness

INT8 = {"dtype": "int8", "quantization": {"scale": 0.5, "zero_point": 3}}


def drawn(report):
    return {grid.title: grid for grid in grids(Witness(report, report.findings[0]))}


def marked(grid, look):
    """By coordinates, the text of the cells that have this look."""
    return {
        tuple(at for at in (part.depth, row, column) if at is not None): cell.text
        for part in grid.slices
        for row, cells in part.rows
        for column, cell in zip(part.columns, cells, strict=True)
        if look in cell.look.split()
    }


def spoiling(folder, change):
    source = f"def pool(case, x):\n    y = plain.forward(case, x)\n    {change}\n    return y"
    return backend_file(folder, source)


def test_indices_are_shown_as_the_backend_numbers_them(judged, tmp_path):
    pytest.importorskip("onnx")
    case = {"op": "max", "input_shape": [1, 2, 1, 2], "input": [1, 2, 3, 4], "kernel": [1, 2]}
    report = judged("onnx-reference", case | {"return_indices": True})
    (finding,) = report.findings
    assert finding.want == "[[[[1]] [[3]]]]"
    (script,) = write_reproductions(report, tmp_path)
    names = {}
    with pytest.raises(AssertionError, match="want index"):
        exec(script.read_text(), names)
    assert finding.got == notation.excerpt(names["indices"])


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ("y[..., 1:] = np.nan", "the output has NaN in place of 2"),
        ("y[..., 0] += 0.5", "the output is too high by up to 0.5"),
        ("y *= 0.99", "the output is too low by a relative error of up to 1.0e-02"),
        ("y = y[..., 1:]", "the output is 1x1x2, not 1x1x3"),
        ("raise KeyError(7)", "it raises KeyError: 7"),
    ],
)
def test_a_fault_that_no_rule_explains_says_how_it_differs(judged, tmp_path, change, sentence):
    report = judged(spoiling(tmp_path, change), line("max", [1, 2, 3], 1))
    assert report.findings[0].cause == sentence


@pytest.mark.parametrize(
    ("index", "how"),
    [
        (2, "to a cell of the window that is not its maximum"),
        (3, "outside its window"),
        (-1, "outside its channel"),
    ],
)
def test_a_fault_that_no_rule_explains_says_what_it_needs(judged, tmp_path, index, how):
    spec = spoiling(tmp_path, f"y[1][..., 0] = {index}")
    case = line("max", [5, 5, 1, 5], 3, return_indices=True)
    terms = ["channels last", "gradient", "not uneven pads"]
    (finding,) = judged(spec, case, triggers=terms, region=[["max", *terms]]).findings
    needs = "with channels last and a gradient, and without asymmetric pads"
    assert finding.cause == f"only {needs}: an index points {how}"
    finding.region.append(["avg"])
    assert notation.needs(finding) == needs
    finding.confirmed = False
    assert notation.needs(finding) == ""


def test_a_wrong_answer_is_shown_beside_a_crash(made_up, printed, tmp_path):
    report = made_up({"kind": "crash", "beside": ["max 2D  x = 8x8", "want [4]", "got  [3]"]})
    (script,) = write_reproductions(report, tmp_path)
    texts = "\n".join(printed(report)), script.with_suffix(".md").read_text()
    for text in *texts, html_page(report), markdown_summary(report), junit_xml(report).decode():
        assert "x = 8x8" in text and "got  [3]" in text


def test_the_picture_keeps_a_far_wrong_cell_and_marks_them_all(judged, tmp_path):
    change = "y[0, 0, 7, 14, 11:13] = y[0, 1, 0, 0, 0] = 0"
    case = {"op": "max", "input_shape": [1, 2, 8, 15, 13], "kernel": 1, "fill": "positive"}
    pictures = drawn(judged(spoiling(tmp_path, change), case))
    assert marked(pictures["actual output"], "wrong") == {(7, 14, 11): "0", (7, 14, 12): "0"}
    assert "1 more wrong cell elsewhere" in pictures["actual output"].remark
    assert list(marked(pictures["input, and the window of [7, 14, 11]"], "tap")) == [(7, 14, 11)]
    assert {"tap", "wrong", "right", "focus"} == set(legend(list(pictures.values())))


def test_a_gradient_s_picture_has_the_windows_that_feed_the_wrong_cell(judged):
    case = line("avg", [5, 6, 7, 8], 2, gradient=True)
    pictures = drawn(judged(mutant("gradient_overwrites"), case))
    assert marked(pictures["upstream gradient"], "feeds") == {(0,): "1", (1,): "2"}
    taps = marked(pictures["input, and the windows that hold [1]"], "tap")
    assert list(taps.values()) == ["5", "6", "7"]


def test_an_unpool_s_picture_has_what_the_backend_was_given(judged):
    spec = mutant("unpool_adds").replace("mutants", "mutants_unpool")
    pictures = drawn(judged(spec, line("max_unpool", [1, 5, 2, 3], 2)))
    assert marked(pictures["values to unpool"], "feeds") == {(0,): "5", (1,): "5"}
    assert marked(pictures["actual output"], "wrong") == {(1,): "10"}


@pytest.mark.parametrize(
    ("case", "heading", "row"),
    [
        (line("max", [4, 9], 2), "index", "(0 1) 4 9 1 9"),
        (line("avg", [5, 6], 3, pads=[1, 0], **INT8), "unrounded", "(p 0 1) 5 6 2 5.5 6"),
        (line("lp", [3, -4], 2, p=2), "sum of powers", "(0 1) 3 -4 25 5"),
        (line("max_unpool", [1, 5, 2], 2), "maximum of windows", "[0, 0, 1] 1 [0] [1] 5"),
    ],
)
def test_an_explanation_shows_the_working(case, heading, row):
    print_explanation(Console(file=(stream := io.StringIO())), Case.from_dict(case), PORTABLE, {})
    text = " ".join(stream.getvalue().split())
    assert heading in text and row in text


def test_a_bug_report_has_what_a_maintainer_needs(judged, tmp_path):
    pytest.importorskip("onnxruntime")
    case = line("max", [1, 2, 3], 2, dilation=3, pads=2)
    needs = ["dilation", "pad of a whole kernel"]
    report = judged("onnxruntime", case, triggers=needs, others={"paddle": "[2 3 1 2]"})
    (script,) = write_reproductions(report, tmp_path)
    title, body = script.with_suffix(".md").read_text().split("\n", 1)
    assert title.startswith("# onnxruntime: MaxPool raises Fail on a valid input with dilation")
    assert "**Source.** ONNX allows any pad" in body
    assert "| paddle  | \\[2 3 1 2\\] |" in body
    assert "**Reported before.** <https://github.com/microsoft/onnxruntime/issues/801>" in body
    with pytest.raises(Exception, match="Pad should be smaller"):
        runpy.run_path(str(script))


def test_the_index_is_ranked_with_unspecified_results_apart(made_up, tmp_path):
    open_one = {"outcome": "unspecified", "severity": "", "symptom": "a point"}
    report = made_up(open_one, {"severity": "memory", "known": True}, {"severity": "lax"}, {})
    write_reproductions(report, tmp_path)
    index = (tmp_path / "index.md").read_text()
    order = ["(id-3.md)", "(id-2.md)", "(id-1.md)", "## Unspecified", "(id-0.md)"]
    assert np.all(np.diff([index.index(text) for text in order]) > 0)


@pytest.mark.parametrize("dialect", BUILT_IN)
def test_every_kind_has_a_title_a_rule_and_a_source(made_up, dialect):
    report = made_up(*({"kind": kind, "symptom": "negative pad"} for kind in KINDS))
    report.backends[0].dialect = dialect
    own = dialect_of(dialect)
    open_sources = [text for key, text in own.sources.items() if own.rules.get(key) == "open"]
    for finding in report.findings:
        witness = Witness(report, finding)
        assert bug_words.title(witness).startswith("torch: max_pool1d ")
        assert broken_rule(finding).endswith(".")
        # An open rule about invalid arguments still says which answers there are.
        misfits = [] if finding.kind == "accepts-invalid" else open_sources
        assert bug_words.source(witness) not in ["", *misfits]


@pytest.mark.parametrize(
    ("case", "fields", "said", "unsaid"),
    [
        (line("max", [1, 2], 2), {}, "largest", "inf"),
        (line("max", ["-inf"], 1), {}, "-inf", "NaN"),
        (line("max", ["nan", 1], 2), {}, "NaN", "inf"),
        (line("max", [1, 2], 2, **INT8), {}, "largest", "rounded"),
        (line("avg", [1], 2, stride=2, ceil_mode=True, count_include_pad=True), {}, "past", "NaN"),
        (line("max", [1, 2], 2), {"kind": "index"}, "its own window", "padding"),
        (line("max", [1], 1, pads=1), {"kind": "index", "want": "[-1 0 -1]"}, "padding", "NaN"),
        (line("max", [1], 1), {"kind": "crash"}, "valid call", "error"),
        (line("max", [1], 1, stride=0), {"kind": "crash"}, "error", "valid call"),
        (line("max", [1], 1), {"kind": "crash", "detail": "it writes past"}, "buffers", "error"),
    ],
)
def test_a_quoted_rule_fits_its_case(made_up, case, fields, said, unsaid):
    rule = broken_rule(made_up({"case": Case.from_dict(case)} | fields).findings[0])
    assert said in rule and unsaid not in rule


def test_upstream_reports_are_written_in_our_words():
    for entry in upstream.entries():
        assert Clause.parse(entry["witness"]).terms and set(entry["kinds"]) <= set(KINDS)


def test_a_report_of_the_first_release_gives_scripts_and_explanations(tmp_path):
    old = DATA / "formats/report-1.json"
    findings = json.loads(old.read_text())["findings"]
    explained = poolcheck(tmp_path, "explain", old)
    assert explained.status == 0
    assert explained.out.count("rule broken: ") == len(findings) > 0
    assert len(write_reproductions(read_report(old), tmp_path)) == len(findings)
    assert "Little evidence" not in (tmp_path / "index.md").read_text()
