"""A model's report on the page: a grid of nodes by sizes, and a finding for each change."""

from __future__ import annotations

from typing import NamedTuple

from poolcheck.findings.model_report import POOLS_AGREE, SAFE, Node
from poolcheck.findings.notation import printable
from poolcheck.findings.report import Report
from poolcheck.reports import nodes
from poolcheck.reports.model_answer import VERDICT_MEANS
from poolcheck.reports.model_sizes import SizeNames

_MOST_COLUMNS = 40  # With more sizes, those that look alike share a column.
# A node that passes, at a size at which something else does not. Green there would mislead.
SAME = "same"


class Cell(NamedTuple):
    word: str
    tip: str = ""


class SizeGrid(NamedTuple):
    corner: str
    columns: list[str]
    targets: dict[str, list[Cell]]
    nodes: dict[str, list[Cell]]

    def meanings(self) -> dict[str, str]:
        """Of the words in it."""
        used = {cell.word for row in (*self.targets.values(), *self.nodes.values()) for cell in row}
        known = VERDICT_MEANS | {word.lower(): text for word, text in nodes.WORD_MEANS.items()}
        known[SAME] = "This agrees, but the size is not safe on every target"
        return {word: text for word, text in known.items() if word in used}


class Change(NamedTuple):
    """What fails the run although it is no case on a backend, and so has no `Finding`."""

    node: str
    op_type: str
    culprit: str
    headline: str
    where: str
    lines: list[str]
    sizes: int


def size_grid(report: Report) -> SizeGrid:
    names, columns = SizeNames(report), dict[tuple[tuple[str, int], ...], dict[str, list[Node]]]()
    for node in *(report.nodes or ()), *(report.whole or ()):
        columns.setdefault(tuple(node.sizes.items()), {}).setdefault(node.name, []).append(node)
    verdicts: dict[object, dict[str, Cell]] = {key: {} for key in columns}
    for each in report.model.verdicts if report.model else ():
        verdicts[tuple(each.sizes.items())][each.target] = Cell(each.verdict, each.why)
    targets = list(dict.fromkeys(name for column in verdicts.values() for name in column))
    rows = list(dict.fromkeys(name for column in columns.values() for name in column))

    groups: dict[object, tuple[list[dict[str, int]], list[Cell]]] = {}
    for key, column in columns.items():
        cells = [verdicts[key].get(target, Cell("")) for target in targets]
        is_clear = bool(cells) and all(cell.word in (SAFE, POOLS_AGREE) for cell in cells)
        cells += [_cell(column.get(name, []), is_clear) for name in rows]
        if cells[-1].word in ("pass", SAME) and any(
            each.word != SAFE for each in verdicts[key].values()
        ):
            cells[-1] = cells[-1]._replace(
                word="partly"
            )  # Some target has not run the whole model.
        look = tuple(cell.word for cell in cells) if len(columns) > _MOST_COLUMNS else key
        groups.setdefault(look, ([], cells))[0].append(dict(key))

    titles = [names.listed(sizes) for sizes, _ in groups.values()]
    corner = titles[0].rpartition("=")[0] if len(names.swept) == 1 else ""
    by_row = list(map(list, zip(*(cells for _, cells in groups.values()), strict=True)))
    return SizeGrid(
        printable(corner),
        [printable(title.removeprefix(f"{corner}=")) or "its own size" for title in titles],
        dict(zip(map(printable, targets), by_row, strict=False)),
        dict(zip(map(printable, rows), by_row[len(targets) :], strict=True)),
    )


def _cell(found: list[Node], is_clear: bool) -> Cell:
    """A node in a loop is there several times at one size."""
    if not found:
        return Cell("")
    word = nodes.word(found).lower()
    said = (f"{head}: {text}" for node in found for head, text in nodes.said_of(node))
    return Cell(SAME if word == "pass" and not is_clear else word, printable("; ".join(said))[:300])


def changes(report: Report) -> list[Change]:
    names, found = SizeNames(report), []
    is_any_pool_changed = any(node.changed for node in report.nodes or ())
    for group in *nodes.by_node(report.nodes), *nodes.by_node(report.whole):
        is_explained = is_any_pool_changed and not group[0].op_type
        if failing := [n for n in group if n.fails or (n.changed and not is_explained)]:
            lines = [*nodes.remarks(failing, names), *nodes.advice(failing)]
            first, where = failing[0], names.listed([node.sizes for node in failing])
            wrong = [t for t, said in first.outcomes.items() if said in ("fail", "differs")]
            culprit = "the export" if first.changed else ", ".join(wrong)
            headline = first.changed or first.details[wrong[0]]
            name, op_type, *said = map(
                printable, (first.name, first.op_type, culprit, headline, where)
            )
            found.append(
                Change(
                    name, op_type, said[0], said[1], said[2], [*map(printable, lines)], len(failing)
                )
            )
    return found
