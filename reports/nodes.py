"""A model's pooling nodes as lines of plain text. Names come from the model: escape them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from poolcheck.findings.model_report import SAFE, Node
from poolcheck.findings.notation import clipped, counted, printable
from poolcheck.findings.report import Report
from poolcheck.reports.model_sizes import SizeNames, span

WORD_MEANS = {  # The worst first.
    "FAIL": "A backend computes something else, and breaks its own dialect too",
    "CHANGED": "It computes something other than it does in the source",
    "differs": "A backend keeps its own dialect, and computes something else",
    "skipped": "It could not be checked",
    "partly": "It passes where it was compared, but that was not on every backend or in every part",
    "not run": "No target reads this format, and the source was not run beside it",
    "open": "A backend gives another of the answers that the model's meaning allows",
    "pass": "Everything that was compared agrees",
}
_WORST_FIRST = list(WORD_MEANS)
_FEW_REMARKS, _MOST_REMARKS = 3, 8
_NUMBERS = re.compile(r"\[[^a-z]*\]|-?\d[\d.e+-]*")
# GitHub shows no job summary past 1 MiB, and a character may take four bytes.
_MOST_CHARACTERS = 150_000
_WIDEST = 1000


def node_lines(report: Report) -> list[str]:
    """A row for each node, and under it what each backend does otherwise, and at which sizes."""
    groups, names = [*by_node(report.nodes), *by_node(report.whole)], SizeNames(report)
    words = [word(group) for group in groups]
    # The whole model passes only if every target has run it, at every size.
    if (
        report.model
        and words[-1] == "pass"
        and any(v.verdict != SAFE for v in report.model.verdicts)
    ):
        words[-1] = "partly"
    rows = [
        (own, _name(group[0]), group[0].op_type, _shapes(group))
        for own, group in zip(words, groups, strict=True)
    ]
    widths = [min(max(map(len, column)), 48) for column in zip(*rows, strict=True)]
    blocks, advised, reasons = [], set[str](), set[str]()
    for row, group in zip(rows, groups, strict=True):
        said = []
        for remark in remarks(group, names):
            # What stops a model at a size stops all of its pools.
            head, _, why = remark.partition(": ")
            is_repeated = head.startswith("skipped") and why in reasons
            said.append(f"{head}: as above" if is_repeated else remark)
            reasons.add(why)
        said += [text for text in advice(group) if text not in advised]
        advised.update(said)
        first = "  ".join([*map(str.ljust, row, widths), _compared(group, names)]).rstrip()
        blocks.append(
            [clipped(printable(line), _WIDEST) for line in (first, *(f"    {r}" for r in said))]
        )
    return _within_limit(blocks, [_WORST_FIRST.index(row[0]) for row in rows])


def advice(group: Sequence[Node]) -> list[str]:
    return list(dict.fromkeys(f"to avoid it: {text}" for node in group for text in node.advice))


def _compared(group: Sequence[Node], names: SizeNames) -> str:
    """What was compared with what, and at which sizes if that was not at all of them."""
    sizes: dict[str, list[dict[str, int]]] = {}
    for node in group:
        for text in node.compared:
            sizes.setdefault(text, []).append(node.sizes)
    parts = [text + names.where(own) * (len(own) < len(group)) for text, own in sizes.items()]
    return f"compared: {'; '.join(parts)}" if parts else ""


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
    if not (groups := by_node(report.nodes)):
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
    kinds = {
        "{} wrong on a backend": count(lambda node: "fail" in node.outcomes.values()),
        "{} changed by the export": count(lambda node: node.changed),
        "{} on which a backend differs": count(lambda node: "differs" in node.outcomes.values()),
        "{} that a backend cannot run": count(_lacks_a_backend),
    }
    text += "".join(f"; {words.format(number)}" for words, number in kinds.items() if number)
    if any(node.changed or node.fails for node in report.whole or ()):
        text += ". The whole model differs"
    return f"{text}."


def failures(nodes: Sequence[Node] | None) -> dict[str, str]:
    """By name, what fails the run without being a finding."""
    failing = (group for group in by_node(nodes) if any(n.changed or n.fails for n in group))
    names = SizeNames(Report(nodes=list(nodes or ())))
    return {group[0].name: "\n".join(remarks(group, names)) for group in failing}


def by_node(nodes: Sequence[Node] | None) -> list[list[Node]]:
    groups: dict[str, list[Node]] = {}
    for node in nodes or ():
        groups.setdefault(node.name, []).append(node)
    return list(groups.values())


def _lacks_a_backend(node: Node) -> bool:
    return node.status == "checked" and "unsupported" in node.outcomes.values()


def word(group: Sequence[Node]) -> str:
    """The worst that any of them has."""

    def own_word(node: Node) -> str:
        outcomes = node.outcomes.values()
        holds = {
            "FAIL": "fail" in outcomes,
            "CHANGED": node.changed,
            "differs": "differs" in outcomes,
            "skipped": node.status == "skipped",
            "partly": _lacks_a_backend(node),
            "not run": not (node.outcomes or node.compared),
            "open": "unspecified" in outcomes,
        }
        return next((text for text, so in holds.items() if so), "pass")

    return min(map(own_word, group), key=_WORST_FIRST.index)


def _name(node: Node) -> str:
    return node.name if len(node.name) <= 120 else f"{node.name[:40]}...{node.name[-77:]}"


def _shapes(group: Sequence[Node]) -> str:
    shapes = [node.input_shape for node in group if node.input_shape]
    ends = [(min(sides), max(sides)) for sides in zip(*shapes, strict=False)]
    return "x".join(span(low, high) for low, high in ends) or "?"


def remarks(group: Sequence[Node], names: SizeNames) -> Iterator[str]:
    """Of many remarks, those that differ only in their numbers are given as at the first size."""
    are_many = len({remark for node in group for remark in said_of(node)}) > _FEW_REMARKS
    said: dict[tuple[str, str], list[tuple[Node, str]]] = {}
    for node in group:
        for head, text in said_of(node):
            key = _NUMBERS.sub("", text) if are_many else text
            said.setdefault((head, key), []).append((node, text))
    for (head, _), found in list(said.items())[:_MOST_REMARKS]:
        (first, text), nodes = found[0], [node for node, _ in found]
        if any(other != text for _, other in found):
            text += f" (the numbers{names.where([first.sizes])})"
        yield f"{head}{names.where([node.sizes for node in nodes])}: {text}"
        if head in ("changed", "skipped"):
            yield from (f"  {line}" for line in first.shown)
    if len(said) > _MOST_REMARKS:
        yield f"and {len(said) - _MOST_REMARKS} more, which --json lists"


def said_of(node: Node) -> Iterator[tuple[str, str]]:
    verbs = {"fail": " fails", "unsupported": " cannot run it", "pass": "", "unspecified": ""}
    if node.changed:
        yield "changed", node.changed
    for spec, outcome in node.outcomes.items():
        is_news = outcome != "unsupported" or node.status == "checked"
        # A target that agrees with a changed file is no comfort.
        is_news = is_news and not (outcome == "pass" and node.changed)
        if is_news and (outcome != "pass" or spec in node.details):
            yield spec + verbs.get(outcome, " differs"), node.details.get(spec, "")
    if node.reason:
        yield "skipped" if node.status == "skipped" else "note", node.reason
