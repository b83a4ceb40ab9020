"""What is printed, and the verdict that every report shares."""

import pytest
from junitparser import JUnitXml

from poolcheck import Case
from poolcheck.report import Node
from poolcheck.reports.junit import junit_xml
from poolcheck.reports.pages import html_page, markdown_summary
from poolcheck.reports.verdict import closing_line, verdict


def test_a_long_report_leads_with_the_worst_new_finding_and_stays_short(made_up, printed):
    lax, known = {"severity": "lax"}, {"severity": "memory", "known": True}
    report = made_up(*[known] * 90, *[lax] * 90, {"severity": "memory", "cause": "the worst"})
    lines = printed(report)
    assert len(lines) <= 120
    assert lines[0] == "Failed: 91 new failing findings (1 memory, 90 lax), 90 known."
    assert next(row for row in lines[:25] if "cause:" in row) == "  cause: the worst"
    assert sum(row.startswith("FAIL") for row in lines) == 3
    assert "  ... and 90 more, which --verbose lists" not in printed(report, verbose=True)
    assert sum(row.startswith(("FAIL", "KNOWN")) for row in printed(report, verbose=True)) == 181


def test_each_finding_has_a_line(made_up, printed):
    report = made_up(*[{}] * 40, *[{"known": True}] * 20)
    text = "\n".join(printed(report)) + "\n"
    assert all(f"id-{n}  " in text or f"id-{n}\n" in text for n in range(60))


def test_the_last_line_has_the_verdict_and_the_extent(made_up, printed):
    assert printed(made_up())[-1] == "No failing findings. Judged 1,000 cases."
    gated = made_up({"known": True}, baseline="known.toml")
    assert printed(gated)[0].startswith("Gate passed against the baseline known.toml")
    assert printed(gated)[-1] == "No new failing findings, 1 known. Judged 1,000 cases."
    gated.backends[0].with_output = 36
    assert closing_line(gated).endswith("Little evidence: only 36 cases on torch had an output.")


@pytest.mark.parametrize("trouble", [{"error": "the disk is full"}, {"complete": False}])
def test_a_run_that_exits_2_is_never_green(made_up, trouble):
    report = made_up(**trouble)
    assert verdict(report).tone == "void"
    assert "No failing" not in closing_line(report)
    assert JUnitXml.fromstring(junit_xml(report)).errors == 1


def test_a_run_that_judged_nothing_is_not_green(made_up):
    report = made_up(command="replay")
    report.backends[0].counts.update({"pass": 0, "unsupported": 3})
    assert (verdict(report).tone, closing_line(report)) == ("void", "Nothing was judged.")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (
            {"change": "was right", "inside": ["late-start"]},
            "was right when the baseline was recorded; it lies inside the known fault late-start",
        ),
        (
            {"earlier": [Case("global_avg", (1, 1, 1))], "repeats": 60},
            "this call, 60 times over:\n    global_avg 1D  x = [1]\n  then x = [1 2]",
        ),
        (
            {"kind": "rejects-valid", "stage": "backward", "got": "", "detail": "KeyError"},
            "got  in the backward pass, KeyError",
        ),
    ],
)
def test_a_finding_says_how_it_came_about(made_up, printed, fields, said):
    assert said in "\n".join(printed(made_up(fields)))


def test_what_was_learnt_of_a_backend_is_printed(made_up, printed):
    report = made_up(untested=made_up({"id": "old-fault", "known": True}).findings)
    (backend,) = report.backends
    backend.supports, backend.left_out = 'supports = {"rank": [2]}', ["lp"]
    backend.dialect_file = 'extends = "torch"\noverhang = "counted"\n'
    lines = printed(report)
    assert {'  supports = {"rank": [2]}', '  overhang = "counted"'} <= set(lines)
    assert any("left out" in row and row.endswith(": lp.") for row in lines)
    assert any("old-fault" in row for row in lines)
    assert "1 not replayed" in lines[-1]


def test_a_node_that_the_export_changed_is_red_in_every_report(made_up, printed):
    node = Node("pool_7", "MaxPool", [1, 1, 4], changed="it gains a window")
    report = made_up(command="model", nodes=[node])
    lines = printed(report)
    assert verdict(report).tone == "red" and "1 changed by the export" in lines[-1]
    for text in "\n".join(lines), html_page(report), markdown_summary(report):
        assert "pool_7" in text and "it gains a window" in text
    assert JUnitXml.fromstring(junit_xml(report)).failures == 1
