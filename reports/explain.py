"""One case, window by window, with each backend's answer beside the oracle's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import Dialect
from poolcheck.findings import notation
from poolcheck.findings.notation import excerpt, is_inside, number
from poolcheck.findings.report import Finding, Report
from poolcheck.oracles.avg import Average
from poolcheck.oracles.lp import Lp
from poolcheck.oracles.max import Max
from poolcheck.oracles.quantized import Quantized
from poolcheck.oracles.reading import reference_for
from poolcheck.oracles.reference import Reference
from poolcheck.oracles.unpool import Unpool
from poolcheck.reports import bug_words
from poolcheck.reports.broken_rules import broken_rule
from poolcheck.reports.terminal import details, line
from poolcheck.reports.upstream import upstream_link
from poolcheck.reports.witness import Witness
from poolcheck.result import Array, Result

_ROWS = 40
_TAPS = 9


class Shown(NamedTuple):
    """A backend's answer, and what was made of it."""

    verdict: str
    result: Result | None
    wrong: Mapping[str, Array]  # Masks, by kind.
    own_indices: Array | None = None  # As the backend numbers them.


def print_finding(console: Console, report: Report, finding: Finding) -> None:
    """All that the report has on it, with the rule that it breaks."""
    source, link = bug_words.source(Witness(report, finding)), upstream_link(finding)
    region = " or ".join(f"({', '.join(clause)})" for clause in finding.region)
    remarks = {
        "rule broken": broken_rule(finding),
        "source": source,
        "cases with": region,
        "reported": "" if link == finding.link else link,
        **{f"on {spec}": answer for spec, answer in finding.others.items()},
    }
    more = [line(f"  {name}: {text}") for name, text in remarks.items() if text]
    for text in *details(report, finding), *more:
        console.print(text, soft_wrap=True)


def print_explanation(
    console: Console, case: Case, dialect: Dialect, answers: Mapping[str, Shown]
) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(line(text, style), soft_wrap=True)

    say(f"Case {case.name}: {notation.op_and_rank(case)}, input {list(case.input_shape)}", "bold")
    say(notation.call(case))
    reference = None
    if reason := invalidity(case, dialect):
        say(f"It is invalid in the {dialect.name} dialect: {reason}.")
    else:
        reference = reference_for(case, dialect)
        say(f"In the {dialect.name} dialect the output is {list(reference.shape)}.")
        for at, axis in enumerate(geometry.axes(case, dialect)):
            say(
                f"  axis {at}: size {axis.size}, span {axis.span}, pads {axis.begin} and {axis.end}"
            )
        console.print(_table(reference, answers))
        if case.is_sliding and not case.definition.inverts:
            say(
                "  In cells, p is padding and o lies past the padding. ! marks a wrong answer.",
                "dim",
            )
    for spec, (verdict, result, _, own_indices) in answers.items():
        say(f"On {spec}: {verdict}", "red" if verdict.startswith("fail") else "")
        if result and (reference is None or result.values.shape != reference.shape):
            say(f"  it gives {excerpt(result.values)}")
        if result and _is_renumbered(result.indices, own_indices):
            say("  after @ is the index as it returned it: it numbers cells in its own way")
    if case.gradient and reference:
        for text, style in _gradients(reference, answers):
            say(text, style)
    console.print()


def _is_renumbered(ours: Array | None, own: Array | None) -> bool:
    return ours is not None and own is not None and not np.array_equal(ours, own)


def _gradients(reference: Reference, answers: Mapping[str, Shown]) -> Iterator[tuple[str, str]]:
    masks = [shown.wrong["gradient"] for shown in answers.values() if "gradient" in shown.wrong]
    first = np.argwhere(masks[0])[0].tolist() if masks else None
    upstream = excerpt(reference.upstream)
    want = inputs.cast(reference.backward.gradient, reference.case.dtype)
    yield f"input gradient, for the upstream gradient {upstream}:", ""
    yield f"  want {excerpt(want, first)}", ""
    for spec, (_, result, wrong, _) in answers.items():
        if result and result.gradient is not None:
            yield (
                f"  on {spec} {excerpt(result.gradient, first)}",
                "red" if "gradient" in wrong else "",
            )


def _table(reference: Reference, answers: Mapping[str, Shown]) -> Table:
    want = inputs.cast(reference.values, reference.case.dtype)
    masks = [
        mask
        for shown in answers.values()
        for kind, mask in shown.wrong.items()
        if kind != "gradient" and mask.shape == want.shape
    ]
    wrong = (tuple(map(int, at)) for mask in masks for at in np.argwhere(mask)[: _ROWS // 2])
    first = itertools.islice(np.ndindex(want.shape), _ROWS)
    table = Table(box=None, pad_edge=False)
    for at in sorted(list(dict.fromkeys(itertools.chain(wrong, first)))[:_ROWS]):
        cells = {"output": str(list(at)), **_working(reference, at), "want": number(want[at])}
        for heading in () if table.columns else (*cells, *answers):
            table.add_column(line(heading), overflow="fold")
        table.add_row(*map(line, cells.values()), *(_answer(a, at) for a in answers.values()))
    if want.size > _ROWS:
        table.caption = f"{_ROWS} of {want.size:,} outputs"
    return table


def _working(reference: Reference, at: tuple[int, ...]) -> dict[str, str]:
    """By heading, how the oracle comes to this output."""
    case = reference.case
    if isinstance(reference, Unpool):
        index = np.ravel_multi_index(at[2:], reference.shape[2:])
        won = np.argwhere(reference.chosen[at[:2]] == index).tolist()
        return {"index": str(index), "maximum of windows": _few(list(map(str, won)))}
    window = reference.window(at[2:])
    taps = case.values()[at[:2]][np.ix_(*window)].ravel()
    found = {
        "cells": _cells(case, reference.dialect, at[2:], window),
        "taps": _few(list(map(number, taps[: _TAPS + 1]))),
    }
    if isinstance(reference, Max):
        found["index"] = str(reference.indices[at])
    elif isinstance(reference, Average):
        found["divisor"] = str(reference.divisors[at[2:]])
    elif isinstance(reference, Lp):
        found["sum of powers"] = f"{reference.totals[at]:.7g}"
    if isinstance(reference, Quantized):
        found["unrounded"] = f"{reference.exact[at]:.6g}"
    return found


def _few(words: Sequence[str]) -> str:
    return " ".join(words if len(words) <= _TAPS else [*words[:_TAPS], "..."]) or "none"


def _cells(case: Case, dialect: Dialect, position: Sequence[int], window: list[range]) -> str:
    """Along each axis, the cells under the window: p is padding, and o overhang."""
    axes = geometry.axes(case, dialect)
    parts = []
    for along, cells in enumerate(window):
        names = list(map(str, cells[:7]))
        if axes and (axis := axes[along]).kernel <= 7:
            taps = range(
                start := position[along] * axis.stride - axis.begin,
                start + axis.span,
                axis.dilation,
            )
            names = [
                str(t) if t in cells else "p" if t < axis.length + axis.end else "o" for t in taps
            ]
        parts.append(
            " ".join(names) if len(cells) <= 7 else f"{cells[0]} {cells[1]} .. {cells[-1]}"
        )
    return " x ".join(f"({part})" for part in parts)


def _answer(shown: Shown, at: tuple[int, ...]) -> Text:
    if shown.result is None or not is_inside(at, shown.result.values.shape):
        return Text("-")
    text = number(shown.result.values[at])
    indices = shown.result.indices if shown.own_indices is None else shown.own_indices
    if indices is not None and is_inside(at, indices.shape):
        text += f" @{number(indices[at])}"
    masks = [mask for kind, mask in shown.wrong.items() if kind != "gradient"]
    wrong = any(is_inside(at, mask.shape) and mask[at] for mask in masks)
    return line(f"{text} !", "bold red") if wrong else line(text)
