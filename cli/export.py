"""The `export` command."""

from importlib import util

from poolcheck import suites
from poolcheck.adapters.registry import install_hint
from poolcheck.cli import options as o
from poolcheck.cli.console import note, output
from poolcheck.dialect import dialect_of
from poolcheck.reports import vectors
from poolcheck.reports.terminal import plain
from poolcheck.suites.blocks import suite_names


def export(
    *, out: o.Out, selection: o.Selection, profile: o.Profile = "quick", dialect: o.Dialect = None
) -> None:
    """Write suites as JSON Lines with expected outputs, and as ONNX test directories."""
    plan, rules = selection.plan(profile), dialect_of(dialect or "portable")
    if not (with_onnx := util.find_spec("onnx") is not None):
        note(
            "onnx is not installed, so no ONNX tests are written. "
            f"To add it: {install_hint('onnxruntime')}"
        )
    cases = (
        case
        for suite in suite_names(plan.suites)
        for case in suites.cases_within(plan.asked, suite, plan.profile, plan.seed)
    )
    written = vectors.export(cases, rules, out, with_onnx)
    lines = [f"Wrote {written.vectors:,} vectors to {out / 'vectors.jsonl'}"]
    lines += [f"Wrote {written.onnx_tests:,} ONNX tests to {out / 'onnx'}"] * with_onnx
    for line in lines:
        output().print(plain(line))
