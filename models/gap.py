"""How far the outputs of two runs of a model part."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from poolcheck.result import Array

FLOAT32_SHARE = 1e-3  # What rounding may add up to in a deep network.
# Below this, a difference is lost in the error of a sigmoid or a softmax. It is torch's own atol.
_NEGLIGIBLE = 1e-5
_FILLER = 1e30  # Libraries give infinity or the largest float for a window with no cell.


class Gap(NamedTuple):
    share: float = 0.0  # The largest difference, as a share of that output's largest value.
    output: str = ""
    shapes: str = ""  # How they differ, if they do.


def gap(want: Mapping[str, Array], got: Mapping[str, Array], same_file: bool) -> Gap:
    """The worst output's. Another format may name, order and lay out the outputs otherwise."""
    left, worst = dict(got), Gap()
    for name, right in want.items():
        names = [name] if same_file and name in left else list(left)
        found = [
            (_share(right, form), other)
            for other in names
            for form in _forms(left[other], right.shape, same_file)
        ]
        if not found:
            given = f"shape {list(left[names[0]].shape)}" if names else "nothing"
            return Gap(math.inf, name, f"it gives {given} for {name!r}, not {list(right.shape)}")
        share, other = min(found, key=lambda pair: pair[0])
        del left[other]
        worst = max(worst, Gap(share, name))
    return worst


def is_telling(outputs: Mapping[str, Array]) -> bool:
    """Whether a change would show, whichever of them it leads to. A label or a 0 hides it."""
    return bool(outputs) and all(
        y.size
        and (y.dtype.kind not in "biu" or y.dtype.name in ("int8", "uint8", "int16"))
        and np.abs(_real(y)).max() > 100 * _NEGLIGIBLE
        for y in outputs.values()
    )


def _forms(y: Array, shape: tuple[int, ...], same_file: bool) -> Iterator[Array]:
    """`y` in that shape, by each change of layout that leads there."""
    forms = [y]
    if not same_file and y.ndim >= 3:
        forms += [np.moveaxis(y, *axes) for axes in ((-1, 1), (1, -1), (0, -1))]
    for form in forms:
        if [n for n in form.shape if n != 1] == [n for n in shape if n != 1]:
            yield form.reshape(shape)


def _real(y: Array) -> Array:
    return np.abs(y) if y.dtype.kind == "c" else y.astype(np.float64)


def _share(want: Array, got: Array) -> float:
    want, got = (
        np.where(np.abs(y) > _FILLER, np.copysign(np.inf, y), y) for y in map(_real, (want, got))
    )
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        return math.inf
    largest = np.abs(want[finite] - got[finite]).max(initial=0)
    scale = np.abs(want[finite]).max(initial=0)
    return float(largest / max(scale, _NEGLIGIBLE / FLOAT32_SHARE))
