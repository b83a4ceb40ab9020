"""A model's pooling nodes as lines of plain text. Names come from the model: escape them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from poolcheck.report import Node, Report

_WORST_FIRST = ("FAIL", "CHANGED", "differs", "skipped", "partly", "pass")
_MOST_RUNS = 8
_MOST_REMARKS = 8


def node_lines(report: Report) -> list[str]:
    """A row for each node, and under it what each backend does otherwise, and at which sizes."""
    groups = _by_node(report)
    rows = [(_word(group), _name(group[0]), group[0].op_type, _shapes(group)) for group in groups]
    widths = [min(max(map(len, column)), 48) for column in zip(*rows, strict=True)]
    lines = []
    for row, group in zip(rows, groups, strict=True):
        lines.append("  ".join(map(str.ljust, row, widths)).rstrip())
        lines += [f"    {remark}" for remark in _remarks(group)]
    return ["".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines]


def nodes_summary(report: Report) -> str:
    """One sentence, or "" unless the report is of a model."""
    if not (groups := _by_node(report)):
        return ""

    def count(holds: Callable[[Node], object]) -> int:
        return sum(any(map(holds, group)) for group in groups)

    skipped = count(lambda node: node.status == "skipped")
    partly = skipped + count(lambda node: node.status == "checked") - len(groups)
    sizes = len({tuple(node.sizes.items()) for group in groups for node in group})
    remarks = {
        "{} wrong on a backend": count(lambda node: "fail" in node.outcomes.values()),
        "{} changed by the export": count(lambda node: node.changed),
        "{} on which a backend differs": count(_differs),
        "{} that a backend cannot run": count(_lacks_a_backend),
    }
    return (
        f"{len(groups)} pooling node{'s' * (len(groups) != 1)}"
        + f" at {sizes} sizes" * (sizes > 1)
        + f": {len(groups) - skipped} checked, {skipped} skipped"
        + f" ({partly} only at some sizes)" * bool(partly)
        + "".join(f"; {text.format(number)}" for text, number in remarks.items() if number)
        + "."
    )


def _by_node(report: Report) -> list[list[Node]]:
    groups: dict[str, list[Node]] = {}
    for node in report.nodes or ():
        groups.setdefault(node.name, []).append(node)
    return list(groups.values())


def _differs(node: Node) -> bool:
    return not {"differs", "unspecified"}.isdisjoint(node.outcomes.values())


def _lacks_a_backend(node: Node) -> bool:
    return node.status == "checked" and "unsupported" in node.outcomes.values()


def _word(group: Sequence[Node]) -> str:
    def word(node: Node) -> str:
        holds = (
            *("fail" in node.outcomes.values(), node.changed, _differs(node)),
            *(node.status == "skipped", _lacks_a_backend(node), True),
        )
        return next(text for text, so in zip(_WORST_FIRST, holds, strict=True) if so)

    return min(map(word, group), key=_WORST_FIRST.index)


def _name(node: Node) -> str:
    return node.name if len(node.name) <= 120 else f"{node.name[:40]}...{node.name[-77:]}"


def _shapes(group: Sequence[Node]) -> str:
    shapes = [node.input_shape for node in group if node.input_shape]
    ends = [(min(sides), max(sides)) for sides in zip(*shapes, strict=False)]
    return "x".join(f"{low}" + f"..{high}" * (high > low) for low, high in ends) or "?"


def _remarks(group: Sequence[Node]) -> Iterator[str]:
    said: dict[tuple[str, str], list[Node]] = {}
    for node in group:
        for remark in _said_of(node):
            said.setdefault(remark, []).append(node)
    for (head, text), nodes in list(said.items())[:_MOST_REMARKS]:
        yield f"{head}{_where(nodes, group)}: {text}"
    if len(said) > _MOST_REMARKS:
        yield f"and {len(said) - _MOST_REMARKS} more, which --json lists"
    for advice in dict.fromkeys(text for node in group for text in node.advice):
        yield f"to avoid it: {advice}"


def _said_of(node: Node) -> Iterator[tuple[str, str]]:
    verbs = {"fail": "fails", "unsupported": "cannot run it"}
    if node.changed:
        yield "changed", node.changed
    for spec, outcome in node.outcomes.items():
        if outcome != "pass" and (outcome != "unsupported" or node.status == "checked"):
            yield f"{spec} {verbs.get(outcome, 'differs')}", node.details.get(spec, "")
    if node.reason:
        yield "skipped" if node.status == "skipped" else "note", node.reason


def _where(nodes: Sequence[Node], group: Sequence[Node]) -> str:
    """The swept sizes of `nodes`, with the dimensions that make no difference left out."""
    values = {name: {node.sizes.get(name) for node in group} for name in group[0].sizes}
    names = [name for name in values if len(values[name]) > 1]
    if len(nodes) == len(group):
        return " at every size" * bool(names)
    points = {tuple(node.sizes.get(name, 0) for name in names) for node in nodes}
    for name in list(names):
        at = names.index(name)
        rest = {point[:at] + point[at + 1 :] for point in points}
        if len(rest) * len(values[name]) == len(points):
            points = rest
            names.remove(name)
    if not names:
        return ""
    by_others: dict[tuple[int, ...], list[int]] = {}
    for point in sorted(points):
        by_others.setdefault(point[:-1], []).append(point[-1])
    parts = [
        " ".join(f"{name}={size}" for name, size in zip(names, (*others, _runs(last)), strict=True))
        for others, last in by_others.items()
    ]
    return " at " + "; ".join(parts[:_MOST_RUNS]) + "; ..." * (len(parts) > _MOST_RUNS)


def _runs(sizes: Sequence[int]) -> str:
    steps = {after - before for before, after in pairwise(sizes)}
    if len(sizes) > _MOST_RUNS and len(steps) == 1 and steps != {1}:
        return f"{sizes[0]}, {sizes[1]}, ... {sizes[-1]} (every {steps.pop()})"
    present = set(sizes)
    starts = [size for size in sizes if size - 1 not in present]
    ends = [size for size in sizes if size + 1 not in present]
    return ", ".join(f"{a}" + f"..{b}" * (b > a) for a, b in zip(starts, ends, strict=True))
