"""A model's pooling nodes as lines of plain text. Names come from the model: escape them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from poolcheck.notation import clipped, counted
from poolcheck.report import Node, Report

_WORST_FIRST = ("FAIL", "CHANGED", "differs", "skipped", "partly", "open", "pass")
_MOST_RUNS = 8
_MOST_SPANS = 16
_FEW_REMARKS, _MOST_REMARKS = 3, 8
_NUMBERS = re.compile(r"\[[^a-z]*\]|-?\d[\d.e+-]*")
# GitHub shows no job summary past 1 MiB, and a character may take four bytes.
_MOST_CHARACTERS = 150_000
_WIDEST = 1000


def node_lines(report: Report) -> list[str]:
    """A row for each node, and under it what each backend does otherwise, and at which sizes."""
    groups = [*_by_node(report.nodes), *_by_node(report.whole)]
    rows = [(_word(group), _name(group[0]), group[0].op_type, _shapes(group)) for group in groups]
    widths = [min(max(map(len, column)), 48) for column in zip(*rows, strict=True)]
    blocks, advised, reasons = [], set[str](), set[str]()
    for row, group in zip(rows, groups, strict=True):
        advice = dict.fromkeys(text for node in group for text in node.advice)
        remarks = []
        for remark in _remarks(group):
            # What stops a model at a size stops all of its pools.
            head, _, why = remark.partition(": ")
            is_repeated = head.startswith("skipped") and why in reasons
            remarks.append(f"{head}: as above" if is_repeated else remark)
            reasons.add(why)
        remarks += [f"to avoid it: {text}" for text in advice if text not in advised]
        advised.update(advice)
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip(), *(f"    {r}" for r in remarks)]
        blocks.append([clipped(_escaped(line), _WIDEST) for line in lines])
    return _within_limit(blocks, [_WORST_FIRST.index(row[0]) for row in rows])


def _escaped(line: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def _within_limit(blocks: Sequence[list[str]], ranks: Sequence[int]) -> list[str]:
    """The worst rows are kept, and the last, which is the whole model's."""
    kept, room = set(), _MOST_CHARACTERS
    for number in sorted(range(len(blocks)), key=lambda n: (n < len(blocks) - 1, ranks[n])):
        if (room := room - sum(len(line) + 1 for line in blocks[number])) < 0:
            break
        kept.add(number)
    lines = [line for number in sorted(kept) for line in blocks[number]]
    if left_out := len(blocks) - len(kept):
        lines.append(f"and {counted(left_out, 'more node')}, which --json lists")
    return lines


def nodes_summary(report: Report) -> str:
    """One or two sentences, or "" unless the report is of a model."""
    if not (groups := _by_node(report.nodes)):
        return ""

    def count(holds: Callable[[Node], object]) -> int:
        return sum(any(map(holds, group)) for group in groups)

    skipped = count(lambda node: node.status == "skipped")
    text = counted(len(groups), "pooling node")
    if (sizes := len({tuple(node.sizes.items()) for group in groups for node in group})) > 1:
        text += f" at {sizes} sizes"
    text += f": {len(groups) - skipped} checked, {skipped} skipped"
    if partly := skipped + count(lambda node: node.status == "checked") - len(groups):
        text += f" ({partly} only at some sizes)"
    remarks = {
        "{} wrong on a backend": count(lambda node: "fail" in node.outcomes.values()),
        "{} changed by the export": count(lambda node: node.changed),
        "{} on which a backend differs": count(lambda node: "differs" in node.outcomes.values()),
        "{} that a backend cannot run": count(_lacks_a_backend),
    }
    text += "".join(f"; {words.format(number)}" for words, number in remarks.items() if number)
    if any(node.changed or node.fails for node in report.whole or ()):
        text += ". The whole model differs"
    return f"{text}."


def failures(nodes: Sequence[Node] | None) -> dict[str, str]:
    """By name, what fails the run without being a finding."""
    failing = (group for group in _by_node(nodes) if any(n.changed or n.fails for n in group))
    return {group[0].name: "\n".join(_remarks(group)) for group in failing}


def _by_node(nodes: Sequence[Node] | None) -> list[list[Node]]:
    groups: dict[str, list[Node]] = {}
    for node in nodes or ():
        groups.setdefault(node.name, []).append(node)
    return list(groups.values())


def _lacks_a_backend(node: Node) -> bool:
    return node.status == "checked" and "unsupported" in node.outcomes.values()


def _word(group: Sequence[Node]) -> str:
    def word(node: Node) -> str:
        outcomes = node.outcomes.values()
        holds = {
            "FAIL": "fail" in outcomes,
            "CHANGED": node.changed,
            "differs": "differs" in outcomes,
            "skipped": node.status == "skipped",
            "partly": _lacks_a_backend(node),
            "open": "unspecified" in outcomes,
        }
        return next((text for text, so in holds.items() if so), "pass")

    return min(map(word, group), key=_WORST_FIRST.index)


def _name(node: Node) -> str:
    return node.name if len(node.name) <= 120 else f"{node.name[:40]}...{node.name[-77:]}"


def _shapes(group: Sequence[Node]) -> str:
    shapes = [node.input_shape for node in group if node.input_shape]
    ends = [(min(sides), max(sides)) for sides in zip(*shapes, strict=False)]
    return "x".join(_span(low, high) for low, high in ends) or "?"


def _span(low: int, high: int) -> str:
    return f"{low}..{high}" if high > low else f"{low}"


def _remarks(group: Sequence[Node]) -> Iterator[str]:
    """Of many remarks, those that differ only in their numbers are given as at the first size."""
    are_many = len({remark for node in group for remark in _said_of(node)}) > _FEW_REMARKS
    said: dict[tuple[str, str], list[tuple[Node, str]]] = {}
    for node in group:
        for head, text in _said_of(node):
            key = _NUMBERS.sub("", text) if are_many else text
            said.setdefault((head, key), []).append((node, text))
    for (head, _), found in list(said.items())[:_MOST_REMARKS]:
        (first, text), nodes = found[0], [node for node, _ in found]
        if any(other != text for _, other in found):
            text += f" (the numbers{_where([first], group)})"
        yield f"{head}{_where(nodes, group)}: {text}"
        if head in ("changed", "skipped"):
            yield from (f"  {line}" for line in first.shown)
    if len(said) > _MOST_REMARKS:
        yield f"and {len(said) - _MOST_REMARKS} more, which --json lists"


def _said_of(node: Node) -> Iterator[tuple[str, str]]:
    verbs = {"fail": " fails", "unsupported": " cannot run it", "pass": "", "unspecified": ""}
    if node.changed:
        yield "changed", node.changed
    for spec, outcome in node.outcomes.items():
        is_news = outcome != "unsupported" or node.status == "checked"
        if is_news and (outcome != "pass" or spec in node.details):
            yield spec + verbs.get(outcome, " differs"), node.details.get(spec, "")
    if node.reason:
        yield "skipped" if node.status == "skipped" else "note", node.reason


def _where(nodes: Sequence[Node], group: Sequence[Node]) -> str:
    """The swept sizes of `nodes`, with the dimensions that make no difference left out."""
    values = {name: {node.sizes.get(name) for node in group} for name in group[0].sizes}
    names = [name for name in values if len(values[name]) > 1]
    is_whole = not group[0].op_type  # It is run at some sizes only, so those are named.
    if len(nodes) == len(group) and not is_whole:
        return " at every size" if names else ""
    points = {tuple(node.sizes.get(name, 0) for name in names) for node in nodes}
    for name in [] if is_whole else list(names):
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
    return " at " + "; ".join(parts if len(parts) <= _MOST_RUNS else [*parts[:_MOST_RUNS], "..."])


def _runs(sizes: Sequence[int]) -> str:
    steps = {after - before for before, after in pairwise(sizes)}
    if len(sizes) > _MOST_RUNS and len(steps) == 1 and steps != {1}:
        return f"{sizes[0]}, {sizes[1]}, ... {sizes[-1]} (every {steps.pop()})"
    present = set(sizes)
    starts = [size for size in sizes if size - 1 not in present]
    ends = [size for size in sizes if size + 1 not in present]
    spans = list(map(_span, starts, ends))
    return ", ".join(spans if len(spans) <= _MOST_SPANS else [*spans[:_MOST_SPANS], "..."])
