"""A pool with its Pad and its factor as a function of one plane, and where two of them differ."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import Dialect
from poolcheck.findings import notation
from poolcheck.models.probes import padded
from poolcheck.models.readers.pools import Padding, PoolNode, Shape
from poolcheck.oracles.reading import reference_for
from poolcheck.result import Array

# The oracle computes in float64, but a file keeps a factor as a float32 or a float16.
_FACTOR_ERROR, _EXACT = 1e-3, 1e-9
_TINY = 12  # Cells of an input that is shown as it is.
_MOST_TRIED = 64  # Shapes, in the search for a tiny one.
_LOWEST = float(np.finfo(np.float16).min)  # From here down, a pad stands for -inf.


class Function(NamedTuple):
    case: Case  # Of one plane, with the Pad's border.
    dialect: Dialect
    padding: Padding | None = None
    factor: float | None = None

    @staticmethod
    def of(pool: PoolNode, dialect: Dialect) -> Function:
        """What it computes on real numbers."""
        assert pool.case
        case = pool.case.replace(
            input_shape=(1, 1, *pool.case.input_shape[2:]),
            dtype="float64",
            quantization=None,
            clamp=None,  # The other format has a node of its own for that. The runs compare it.
            return_indices=False,
            unbatched=False,
            layout="contiguous",
        )
        padding = pool.padding if pool.padding and any(pool.padding.pads) else None
        if padding and padding.value <= _LOWEST:
            padding = padding._replace(value=-math.inf)
        return Function(case, dialect, padding, pool.factor)

    @property
    def sides(self) -> Shape:
        """Before the Pad."""
        return unpadded(self.case, self.padding)[2:]

    def without(self, *parts: str) -> Function:
        padding = None if "padding" in parts else self.padding
        return self._replace(padding=padding, factor=None if "factor" in parts else self.factor)

    def __str__(self) -> str:
        steps = [f"{notation.op_and_rank(self.case)}  {notation.arguments(self._shown)}".strip()]
        if padding := self.padding:
            filler = f"with {padding.value:g}" if padding.mode == "constant" else padding.mode
            steps.insert(0, f"Pad {list(padding.pads)} {filler}")
        if self.factor is not None:
            steps.append(f"times {self.factor:.6g}")
        return ", then ".join(steps)

    @property
    def _shown(self) -> Case:
        return self.case.replace(dtype="float32")

    def __call__(self, x: Array) -> Array | None:
        """None if it has no answer. `x` has the spatial axes alone."""
        sides = _regrouped(x.shape, self.case.rank)
        if sides is None or not x.size:
            return None
        x = x.reshape(1, 1, *sides)
        x = padded(x, self.padding) if self.padding else x
        case = self.case.replace(input_shape=x.shape)
        if not x.size or invalidity(case, self.dialect):
            return None
        if min(geometry.output_shape(case, self.dialect)) < 1:
            return None
        values = reference_for(case.replace(input=x.ravel()), self.dialect).values
        return values if self.factor is None else values * self.factor


class Difference(NamedTuple):
    words: str  # The end of a sentence.
    example: tuple[str, ...] = ()  # An input, and what each gives.


def squeezed(shape: Sequence[int]) -> Shape:
    return tuple(side for side in shape if side != 1)


def unpadded(case: Case, padding: Padding | None) -> Shape:
    shape, rank = case.input_shape, case.rank
    pads = padding.pads if padding else (0, 0) * rank
    return (*shape[:2], *(n - sum(pads[axis::rank]) for axis, n in enumerate(shape[2:])))


def _regrouped(sides: Shape, rank: int) -> Shape | None:
    """An exporter writes a 1D pool as a 2D one of height 1."""
    own = list(sides)
    while len(own) > rank and 1 in own:
        own.remove(1)
    return (*[1] * (rank - len(own)), *own) if len(own) <= rank else None


@lru_cache(maxsize=4096)
def differs(ours: Function, theirs: Function, never_negative: bool) -> bool:
    """On the export's input."""
    return ours != theirs and bool(_parting(ours, theirs, ours.sides, never_negative))


def difference(ours: Function, theirs: Function, never_negative: bool) -> Difference:
    """How two that differ do, with an input that is small enough to check by hand."""
    if _regrouped(ours.sides, theirs.case.rank) is None:
        return Difference("it pools other axes")
    found = _parting(ours, theirs, ours.sides, never_negative)
    assert found
    x, want, got = found
    if want is None or got is None:
        return Difference(f"only the {'export' if want is None else 'source'} has an answer")
    alike = squeezed(want.shape) == squeezed(got.shape)
    words = f"the export gives {'other values' if alike else 'another shape'}"
    if x.size > _TINY:
        x, want, got = _tiny(ours, theirs, never_negative) or found
    assert want is not None and got is not None
    given, right, wrong = (
        notation.excerpt(np.atleast_1d(a.squeeze()).astype("f4")) for a in (x, want, got)
    )
    if math.prod(ours.sides) <= _TINY:
        words = f"on {given} it gives {right}, and the export {wrong}"
    return Difference(words, (given, right, wrong))


_Parting = tuple[Array, Array | None, Array | None]


def _parting(
    ours: Function, theirs: Function, sides: Shape, never_negative: bool
) -> _Parting | None:
    cells = math.prod(sides)
    # Counting from 1 reads best. Shuffled values of each sign show what that cannot.
    counted, shuffled = np.arange(1.0, cells + 1), inputs.generate("fractions", cells, "float64")
    fills = [counted, shuffled] if never_negative else [counted, -counted, shuffled, -shuffled]
    error = _FACTOR_ERROR if ours.factor != theirs.factor else _EXACT
    for fill in fills:
        x = fill.reshape(sides)
        want, got = theirs(x), ours(x)
        if want is None or got is None:
            return None if want is got else (x, want, got)
        alike = squeezed(want.shape) == squeezed(got.shape)
        if not alike or not np.allclose(got.ravel(), want.ravel(), error, 0, equal_nan=True):
            return x, want, got
    return None


def _tiny(ours: Function, theirs: Function, never_negative: bool) -> _Parting | None:
    """Among the least sides that hold a window, and those up to a stride and a cell more."""
    lengths = []
    for axis, side in enumerate(ours.sides):
        case, spare = ours.case, ours.case.input_shape[axis + 2] - side
        # An adaptive pool's example is no help if it has more windows than cells.
        least = min(side, max([1, *case.output_size, *theirs.case.output_size]))
        if case.is_sliding:
            own = geometry.axes(case)[axis]
            least = max(least, own.span - own.begin - own.end - spare)
        lengths.append(sorted({side, *range(least, min(side, least + case.stride[axis] + 2))}))
    for sides in sorted(itertools.product(*lengths), key=math.prod)[:_MOST_TRIED]:
        found = _parting(ours, theirs, sides, never_negative)
        if found and found[1] is not None and found[2] is not None:
            return found
    return None
