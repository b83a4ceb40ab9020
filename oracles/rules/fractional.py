"""Changed rules for where the windows of a fractional pool lie."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect
from poolcheck.oracles.fractional import Formula
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.rules.rule import Rule
from poolcheck.oracles.windows import table_of
from poolcheck.result import Array


def _samples(
    change: Callable[[tuple[float, ...]], tuple[float, ...]],
) -> Callable[[Reading], Reading]:
    def apply(reading: Reading) -> Reading:
        samples, usual = change(reading.case.random_u), reading.place
        if samples == reading.case.random_u or not usual:
            return reading
        return reading._replace(
            place=lambda case, dialect: usual(case.replace(random_u=samples), dialect)
        )

    return apply


def _starting(starts: Callable[[Array, float, float], Array]) -> Callable[[Reading], Reading]:
    """`starts` gets the windows' numbers, the sample and the step. The last is at the end."""

    def along(length: int, kernel: int, count: int, u: float) -> Array:
        i, last = np.arange(count), length - kernel
        first = np.where(i == count - 1, last, starts(i, u, last / max(count - 1, 1)).clip(0, last))
        return table_of(first, first + kernel)

    def place(case: Case, _: Dialect) -> list[Array]:
        return list(map(along, case.input_shape[2:], case.kernel, case.output_size, case.random_u))

    return lambda reading: reading._replace(place=place)


def _last_window(at_end: bool) -> Callable[[Reading], Reading]:
    def apply(reading: Reading) -> Reading:
        matters = "lone window" in reading.case.windows.features
        return reading._replace(place=Formula(at_end)) if matters else reading

    return apply


RULES = {
    "lone-window-first": Rule(
        "a single fractional window lies at the start of its axis",
        "fractional",
        _last_window(at_end=False),
        convention={"last_fractional_window": "by_formula"},
    ),
    "lone-window-last": Rule(
        "a single fractional window lies at the end of its axis",
        "fractional",
        _last_window(at_end=True),
        convention={"last_fractional_window": "at_end"},
    ),
    "samples-reversed": Rule(
        "it applies random_u to the axes in reverse order",
        "fractional",
        _samples(lambda samples: samples[::-1]),
    ),
    "first-sample-everywhere": Rule(
        "it uses the first axis's random_u on every axis",
        "fractional",
        _samples(lambda samples: samples[:1] * len(samples)),
    ),
    "ignores-sample": Rule(
        "it places the windows as if random_u were 0",
        "fractional",
        _samples(lambda samples: (0.0,) * len(samples)),
    ),
    "sample-shifts-windows": Rule(
        "it does not subtract floor(u * step), so the first window may start past cell 0",
        "fractional",
        _starting(lambda i, u, step: np.floor((i + u) * step)),
    ),
    "whole-fractional-step": Rule(
        "it rounds the step between fractional windows down to a whole number",
        "fractional",
        _starting(lambda i, _, step: i * int(step)),
    ),
}
