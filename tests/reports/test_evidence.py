"""What a finding, its picture and its bug report say is true of its witness."""

import io
import json
import runpy

import numpy as np
import pytest
from driving import DATA, backend_file, line, mutant, poolcheck
from rich.console import Console

from poolcheck import Case, notation
from poolcheck.dialect import BUILT_IN, PORTABLE, dialect_of
from poolcheck.region import Clause
from poolcheck.report import KINDS
from poolcheck.report_schema import read_report
from poolcheck.reports import bug_words, upstream
from poolcheck.reports.explain import print_explanation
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
        ("y[..., 1:] = np.nan", "2 of 3 outputs differ: it gives NaN"),
        ("y[..., 0] += 0.5", "1 of 3 outputs differs, by up to 0.5"),
        ("y *= 1.01", "3 of 3 outputs differ, by up to 1.0e-02 of the right value"),
        ("y = y[..., 1:]", "the output is 1x1x2, where 1x1x3 is due"),
        ("raise KeyError(7)", "it raises KeyError: 7"),
    ],
)
def test_a_fault_that_no_rule_explains_says_how_it_differs(judged, tmp_path, change, sentence):
    report = judged(spoiling(tmp_path, change), line("max", [1, 2, 3], 1))
    assert report.findings[0].cause == sentence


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
    report = judged("onnxruntime", case, triggers=["dilation"], others={"paddle": "[2 3 1 2]"})
    (script,) = write_reproductions(report, tmp_path)
    title, body = script.with_suffix(".md").read_text().split("\n", 1)
    assert title == "# onnxruntime: MaxPool raises Fail on a valid input with dilation"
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
        assert bug_words.broken_rule(finding).endswith(".")
        assert bug_words.source(witness) not in ["", *open_sources]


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
