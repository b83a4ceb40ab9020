"""The answer of `poolcheck model`: the files, and which sizes are safe on each target."""

from __future__ import annotations

from typing import NamedTuple

from poolcheck.findings.model_report import (
    POOLS_AGREE,
    SAFE,
    UNCHECKED,
    UNSAFE,
    VERDICTS,
    SizeVerdict,
)
from poolcheck.findings.notation import clipped, first_few, listed, printable
from poolcheck.findings.report import Report
from poolcheck.reports.model_sizes import SizeNames

VERDICT_MEANS = {
    SAFE: "Each pool and the whole model were run on the target, and agree",
    POOLS_AGREE: "Each pool agrees, but the whole model could not be compared on this target",
    UNCHECKED: "Something could not be compared, so nothing is promised",
    UNSAFE: "The export or the target computes something else",
}
_MOST_REASONS = 3


class Answer(NamedTuple):
    """The sizes that have one verdict on one target."""

    target: str
    verdict: str
    sizes: str
    why: str


def title(report: Report) -> str:
    model = report.model
    assert model
    against = f" against {model.source}" if model.source else ""
    tolerance = "" if model.tolerance is None else f", with a tolerance of {model.tolerance:g}"
    return printable(f"{model.file}{against}, on {listed(model.inputs or ['noise'])}{tolerance}")


def dimensions(report: Report) -> str:
    """Which axis each `--dim` was taken for."""
    found = report.model.dimensions if report.model else ()
    return printable("; ".join(f"{each.name} is {each.place}" for each in found))


def answers(report: Report) -> list[Answer]:
    """For each target, the best verdict first."""
    names, groups = SizeNames(report), dict[tuple[str, str], list[SizeVerdict]]()
    verdicts = report.model.verdicts if report.model else []
    for target in dict.fromkeys(each.target for each in verdicts):
        for verdict in reversed(VERDICTS):
            groups[target, verdict] = [
                v for v in verdicts if (v.target, v.verdict) == (target, verdict)
            ]
    found = []
    for (target, verdict), own in groups.items():
        reasons = list(dict.fromkeys(filter(None, (each.why for each in own))))
        why = first_few(reasons, _MOST_REASONS, "; ")
        if own:
            sizes = names.listed([each.sizes for each in own]) or _only_shape(report)
            found.append(
                Answer(printable(target), verdict, printable(sizes), clipped(printable(why), 300))
            )
    return found


def _only_shape(report: Report) -> str:
    shapes = (node.input_shape for node in report.whole or ())
    return "x".join(map(str, next(shapes, ()))) or "?"


def answer_lines(report: Report) -> list[str]:
    """A title, and the lines under it. Empty unless the report is of a model."""
    if not report.model:
        return []
    rows = answers(report)
    widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
    lines = [
        f"{target:<{widths[0]}}  {verdict:<{widths[1]}}  {sizes}{f': {why}' if why else ''}"
        for target, verdict, sizes, why in rows
    ]
    return [title(report), *lines, *([f"({said})"] if (said := dimensions(report)) else [])]
