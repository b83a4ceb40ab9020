"""The shrinker's steps for what a case has around its pool: a Pad, a second pool and a Clip."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from poolcheck.cases.case import Case
from poolcheck.cases.neighbour_steps import Neighbours

_NO_PAD = {"pad": (), "pad_mode": "constant", "pad_value": 0}
_NO_NEXT_POOL = {"next_op": "", "next_kernel": (), "next_stride": (), "next_pads": ()}


def _changed(fields: dict[str, Any], case: Case) -> Case:
    """The input keeps the cells that a Pad made, so without the Pad the pool's answer stays."""
    if not case.neighbours:
        return case
    around = case.neighbours._replace(**fields)
    return case.replace(neighbours=None if around == Neighbours() else around)


def _less(name: str, position: int, case: Case) -> Case:
    sizes = list(getattr(case.neighbours, name, ()))
    if position >= len(sizes) or not sizes[position]:
        return case
    sizes[position] -= 1
    return _changed({name: tuple(sizes)}, case)


def _even_pad(case: Case) -> Case:
    if not (case.neighbours and case.neighbours.pad):
        return case
    return _changed({"pad": (1,) * len(case.neighbours.pad)}, case)


def neighbour_moves() -> Iterator[Callable[[Case], Case]]:
    for fields in Neighbours()._asdict(), _NO_NEXT_POOL, {"clip": ()}, _NO_PAD:
        yield partial(_changed, fields)
    yield _even_pad
    for name in "next_pads", "next_kernel", "next_stride":
        yield from (partial(_less, name, axis) for axis in range(3))
    yield from (partial(_less, "pad", position) for position in range(6))
