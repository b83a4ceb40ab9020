"""One case, window by window, with each backend's answer beside the oracle's."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.console import Console, RenderableType
from rich.table import Table

from poolcheck import geometry, inputs, notation
from poolcheck.case import Case
from poolcheck.dialect import Dialect
from poolcheck.oracles.reading import reference_for
from poolcheck.oracles.reference import Reference
from poolcheck.reports.terminal import plain
from poolcheck.result import Array, Result
from poolcheck.validity import invalidity

_ROWS = 40


class Shown(NamedTuple):
    """A backend's answer, and what was made of it."""

    verdict: str
    result: Result | None
    wrong: Mapping[str, Array]  # Masks, by kind.
    own_indices: Array | None = None  # As the backend numbers them.


def print_explanation(
    console: Console, case: Case, dialect: Dialect, answers: Mapping[str, Shown]
) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    say(f"{case.name}: {notation.op_and_rank(case)}, input {list(case.input_shape)}", "bold")
    say(notation.call(case))
    if reason := invalidity(case, dialect):
        say(f"It is invalid in the {dialect.name} dialect: {reason}.")
    else:
        reference = reference_for(case, dialect)
        say(f"In the {dialect.name} dialect the output is {list(reference.shape)}.")
        for number, axis in enumerate(geometry.axes(case, dialect) if case.is_sliding else ()):
            say(
                f"  axis {number}: size {axis.size}, span {axis.span}, "
                f"pads {axis.begin} and {axis.end}"
            )
        console.print(_windows(reference, dialect, answers))
    for spec, (verdict, result, *_) in answers.items():
        say(f"{spec}: {verdict}", "red" if verdict.startswith("fail") else "")
        if result and (reason or result.values.shape != reference.shape):
            say(f"  it gives {notation.excerpt(result.values)}")
    if case.gradient and not reason:
        upstream = notation.excerpt(inputs.upstream_gradient(reference.shape))
        say(f"input gradient, for the upstream gradient {upstream}:")
        say(f"  want {notation.excerpt(inputs.cast(reference.backward.gradient, case.dtype))}")
        for spec, shown in answers.items():
            if shown.result and shown.result.gradient is not None:
                say(
                    f"  {spec} {notation.excerpt(shown.result.gradient)}",
                    "red" * ("gradient" in shown.wrong),
                )
    console.print()


def _windows(reference: Reference, dialect: Dialect, answers: Mapping[str, Shown]) -> Table:
    case = reference.case
    table = Table(box=None, pad_edge=False)
    for heading in (
        "output",
        "cells",
        "taps",
        "index" if case.is_max else "divisor",
        "want",
        *answers,
    ):
        table.add_column(plain(heading), overflow="fold")
    want = inputs.cast(reference.values, case.dtype)
    masks = [
        m
        for a in answers.values()
        for k, m in a.wrong.items()
        if k != "gradient" and m.shape == want.shape
    ]
    wrong = (tuple(map(int, at)) for mask in masks for at in np.argwhere(mask)[: _ROWS // 2])
    rows = list(
        dict.fromkeys(itertools.chain(wrong, itertools.islice(np.ndindex(want.shape), _ROWS)))
    )
    for at in sorted(rows[:_ROWS]):
        window = reference.window(at[2:])
        taps = case.values()[at[:2]][np.ix_(*window)].ravel()
        listed = " ".join(map(notation.number, taps[:9])) + " ..." * (taps.size > 9)
        choice = (
            reference.indices[at]
            if case.is_max
            else getattr(reference, "divisors", want[0, 0] * 0)[at[2:]]
        )
        cells = [
            str(list(at)),
            _cells(case, dialect, at[2:], window),
            listed or "none",
            str(choice),
        ]
        table.add_row(
            *map(plain, cells),
            notation.number(want[at]),
            *(_answer(a, at) for a in answers.values()),
        )
    if want.size > _ROWS:
        table.caption = f"{_ROWS} of {want.size:,} windows"
    return table


def _cells(case: Case, dialect: Dialect, position: Sequence[int], window: list[range]) -> str:
    """Along each axis, the cells under the window: p is padding, and o overhang."""
    axes = geometry.axes(case, dialect) if case.is_sliding else ()
    parts = []
    for number, cells in enumerate(window):
        names = list(map(str, cells[:7]))
        if axes and (axis := axes[number]).kernel <= 7:
            taps = range(
                start := position[number] * axis.stride - axis.begin,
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


def _answer(shown: Shown, at: tuple[int, ...]) -> RenderableType:
    def element(array: Array | None) -> str:
        inside = (
            array is not None and array.ndim == len(at) and all(map(int.__lt__, at, array.shape))
        )
        return notation.number(array[at]) if array is not None and inside else "-"

    if shown.result is None:
        return "-"
    text = element(shown.result.values)
    text += f" @{element(shown.result.indices)}" if shown.result.indices is not None else ""
    wrong = any(element(mask) == "True" for kind, mask in shown.wrong.items() if kind != "gradient")
    return plain(f"{text} !" if wrong else text, "bold red" * wrong)
