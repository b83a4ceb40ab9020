"""What was found at each size, and at which sizes the whole model is run to go with it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from poolcheck.models import whole
from poolcheck.models.against import Comparison
from poolcheck.models.readers import Size
from poolcheck.models.runs import Agreement
from poolcheck.report import Node

_FEW = 4  # A sweep of no more sizes is run whole at each.
_MOST_RUNS = 16  # Besides the sizes at which only a run can compare.
# Later ops dilute a change, so only a gap so many times smaller shows that there is none.
_WELL_BELOW = 10


@dataclass(eq=False)
class Point:
    size: Size
    nodes: list[Node] = field(default_factory=list)
    comparisons: list[tuple[Node, Comparison]] = field(default_factory=list)
    whole: Node | None = None
    agreement: Agreement | None = None  # Of the whole export with its source.


def worth_running(points: Sequence[Point]) -> list[Point]:
    """The ends, the first size of each finding, and sizes at which only a run can compare."""
    if len(points) <= _FEW:
        return list(points)
    running = [point for point in points if not point.size.model.stops] or points
    aligned = [point for point in running if point.size.aligned]
    firsts: dict[object, Point] = {}
    for point in points:
        for finding in _findings(point):
            firsts.setdefault(finding, point)
    doubtful = [p for p in aligned if any(c.settled_by == "this size" for _, c in p.comparisons)]
    ends = [points[0], points[-1], running[0], running[-1], *aligned[:1]]
    chosen = {*list(dict.fromkeys([*ends, *firsts.values()]))[:_MOST_RUNS], *doubtful}
    return [point for point in points if point in chosen]


def _findings(point: Point) -> list[object]:
    found: list[object] = [_stops(point)]
    for node in point.nodes:
        found += [(node.name, *said) for said in node.details.items()]
    return found + [node.name for node, comparison in point.comparisons if comparison.changed]


def _stops(point: Point) -> tuple[str, ...]:
    """What the files say against a size, less the numbers, which vary."""
    sides = point.size.model, point.size.source
    texts = *(side.stops if side else "" for side in sides), whole.other_shapes(point.size)
    return tuple(re.sub(r"\d+", "", text) for text in texts)


def conclude(points: Sequence[Point]) -> None:
    """Once the runs are done: they overrule what the files alone suggest."""
    ran = [point for point in points if point.whole]
    sound = [p for p in ran if p.whole and p.whole.status == "checked" and not p.whole.changed]
    refuted = {_stops(point) for point in sound}
    told = [point.agreement for point in ran if point.agreement and point.agreement.by_values]
    for point in points:
        _settle(point, told)
        if not point.whole and _stops(point) not in refuted:
            node = whole.unrun(point.size)
            point.whole = node if node.changed or node.status == "skipped" else None
        if point.whole:
            # The source's own size, where that is outside the sweep, has no nodes.
            whole.explain(point.whole, point.nodes or [n for each in points for n in each.nodes])


def _settle(point: Point, told: Sequence[Agreement]) -> None:
    here = [point.agreement] if point.agreement and point.agreement.by_values else []
    is_explained = any(each.changed and not each.settled_by for _, each in point.comparisons)
    for node, found in point.comparisons:
        runs = {"": [], "this size": here, "any size": told}[found.settled_by]
        gaps = [run.share for run in runs if run.holds]
        if gaps and min(gaps) * _WELL_BELOW <= found.effect:
            continue
        doubt = found.doubt
        if gaps:
            doubt = f"the models part by {min(gaps):.2g}, which may be rounding or this change"
        elif found.settled_by and not runs and any(run.holds for run in told):
            doubt = doubt or "the models agree at another size, but were not both run at this one"
        # The runs part, and nothing else accounts for it.
        is_proven = bool(runs) and not gaps and not is_explained
        if found.changed and (is_proven or not doubt):
            node.changed, node.shown = found.changed, list(found.shown)
        elif doubt and node.status == "checked":
            node.status, node.reason = "skipped", f"it cannot be compared: {doubt}"
            node.shown = list(found.shown)
        if found.advice and (node.changed or doubt):
            node.advice.append(found.advice)
