"""Where the windows of a fractional pool lie. Their maxima are those of any max pool.

The windows are spread from the first cell to the last, at a step that need not be whole. With the
sample u, window i starts at floor((i + u) * step) - floor(u * step). Three windows of 2 cells on
an axis of 7 have the step 2.5. They start at 0, 2 and 5 for u = 0.5, and at 0, 3 and 5 for 0.7.

Libraries work that out in floats, so a product that is nearly whole may fall on either side.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from poolcheck.arrays.inputs import cast
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect
from poolcheck.oracles.windows import Placement, table_of
from poolcheck.result import Array


@dataclass(frozen=True)
class Formula:
    last_at_end: bool  # Otherwise the formula places the last window too, and a lone one at 0.
    types: tuple[str, str, str] | None = None  # The floats that hold u, i + u and the step.

    def starts(self, length: int, kernel: int, count: int, u: float) -> Array:
        i, last, steps = np.arange(count), length - kernel, max(count - 1, 1)
        if self.types is None:  # With the division last, a whole product comes out whole.
            products = (i + u) * last / steps
        else:
            of_u, of_sum, of_step = self.types
            sums = cast(i, of_sum) + cast(cast([u], of_u), of_sum)
            products = cast(sums, of_step) * (cast([last], of_step) / cast([steps], of_step))
        floors = np.floor(products.astype(float))
        return np.where(self.last_at_end & (i == count - 1), last, floors - floors[:1])

    @np.errstate(all="ignore")
    def __call__(self, case: Case, _: Dialect) -> list[Array]:
        along = map(self.starts, case.input_shape[2:], case.kernel, case.output_size, case.random_u)
        return [table_of(first, first + k) for first, k in zip(along, case.kernel, strict=True)]


def tables(case: Case, dialect: Dialect) -> list[Array]:
    return Formula(dialect.last_fractional_window != "by_formula")(case, dialect)


def other_placements(case: Case, dialect: Dialect) -> Iterator[tuple[str, Placement]]:
    """Each other placement that the dialect allows and that stays inside the input."""
    ends = {"open": (True, False), "at_end": (True,), "by_formula": (False,)}
    own, single, double = case.dtype, "float32", "float64"
    arithmetic = (double, double), (single, single), (single, double), (own, own)
    roundings = [(of_u, *rest) for of_u in (double, own) for rest in arithmetic]
    seen = [[table.tobytes() for table in tables(case, dialect)]]
    for types, at_end in itertools.product(
        [None, *roundings], ends[dialect.last_fractional_window]
    ):
        placed = (formula := Formula(at_end, types))(case, dialect)
        sides = zip(placed, case.input_shape[2:], strict=True)
        is_inside = all(((t[:, 0] >= 0) & (t[:, 1] <= length)).all() for t, length in sides)
        if is_inside and (key := [table.tobytes() for table in placed]) not in seen:
            seen.append(key)
            yield f"where a {'rounded' if types else 'lone'} fractional window lies", formula
