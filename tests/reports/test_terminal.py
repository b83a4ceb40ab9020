"""What is printed, and the verdict that every report shares."""

import pytest
from junitparser import JUnitXml

from poolcheck import Case
from poolcheck.findings.model_report import Node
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
    report = made_up(command="replay", results=[])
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


def in_every_format(report, printed):
    texts = "\n".join(printed(report)), html_page(report), markdown_summary(report)
    return [*texts, junit_xml(report).decode()]


def test_against_a_baseline_only_the_verdict_and_what_is_new_are_printed(made_up, printed):
    unspecified = {"outcome": "unspecified", "symptom": "an open point"}
    report = made_up({"known": True}, {"id": "regression"}, unspecified, baseline="known.toml")
    report.backends[0].unsupported = {"only on a GPU": 3}
    brief, full = ("\n".join(printed(report, verbose=verbose)) for verbose in (False, True))
    assert "regression" in brief and "1 known" in brief
    for rest in "id-0", "an open point", "only on a GPU", "dialect":
        assert rest in full and rest not in brief


def test_a_gate_that_is_not_whole_says_so_everywhere(made_up, printed):
    report = made_up(baseline="known.toml")
    report.backends[0].gating = gating = "partial"
    assert gating in printed(report)[0] and gating in printed(report)[-1]
    assert all(gating in text for text in in_every_format(report, printed))


def test_what_has_moved_since_the_baseline_is_said_everywhere(made_up, printed):
    moved = {"change": "was wrong in another way", "inside": ["old"]}
    report = made_up(moved, {"known": True, "mended": 7, "count": 2}, baseline="known.toml")
    report.untested = made_up({"id": "old", "known": True, "cause": "the old cause"}).findings
    (backend,) = report.backends
    backend.broke, backend.moved, backend.mended, backend.flaky = 4, 5, 7, 6
    missed = {"missed": ["k.c:4", "k.c:9"], "partly": ["k.c:9"]}
    backend.source_coverage = {"lines": [8, 9], "branches": [1, 2], **missed}
    for text in in_every_format(report, printed):
        assert "4 cases newly failing, 5 cases wrong in another way, 7 cases no longer" in text
        assert "6 cases excused as flaky" in text and "the old cause" in text
        assert "7 of its recorded cases no longer fail" in text
        assert "8 of 9 lines" in text and "no case reached: k.c:4" in text
        assert "never taken at: k.c:9" in text and "1 not replayed" not in text


def test_what_was_not_tested_is_named_in_plain_words(made_up, printed):
    report = made_up()
    (backend,) = report.backends
    backend.matrix = {f"max {rank}D": {"pass": 1} for rank in (1, 2)} | {"avg 1D": {"pass": 0}}
    backend.coverage, backend.dtypes = {"uneven pads": 0, "ties": 1}, {"float32": 2, "int8": 0}
    lines = printed(report, verbose=True)
    ops, *rest = lines[lines.index("Not tested on torch") + 1 :][:3]
    assert ops.startswith("  ops: max 3D; ") and "; avg; " in ops and "quantized avg" in ops
    assert rest == ["  types: int8", "  cases with: asymmetric pads"]
