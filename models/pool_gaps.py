"""Whether a pool gives what the source's pool does, when both models run on the same input.

The last output is a poor witness in 8 bits. Moving an average in front of its ReLU shifted one
network's outputs by 7%, well within what rounding may do. At the pool, the same change was 50%.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from poolcheck.dialects.dialect import dialect_of
from poolcheck.models import gap
from poolcheck.models.agreement import BY_BITS, MOST_EXCUSED, NUDGE_MARGIN, Comparer
from poolcheck.models.engines import Ran
from poolcheck.models.functions import Function
from poolcheck.models.readers.pools import PoolNode
from poolcheck.result import Array
from poolcheck.workers.wire import unpack

_INPUT, _OUTPUT = 0, 1  # In `PoolNode.tensors`.


class PoolGap(NamedTuple):
    share: float  # By `typical_gap`.
    agrees: bool
    is_blank: bool = False  # The source's pool got values on which any pool would agree.
    is_rescaled: bool = False  # Each channel differs by a factor, which later weights may undo.
    reads_other_values: bool = False  # The two pools get different values in one shape.
    source_departs: bool = False  # The source's library computes other than its dialect says.


def pool_gap(
    comparer: Comparer, samples: Sequence[int], ours: PoolNode, theirs: PoolNode
) -> PoolGap | None:
    """Over these samples. None if the runs do not give the output of one of the two pools."""
    each_sample = (_on_sample(comparer, sample, ours, theirs) for sample in samples)
    if not (found := [each for each in each_sample if each]):
        return None
    found = [each for each in found if not each.is_blank] or found
    choose = min if comparer.runs.takes_the_best else max
    chosen = choose(found, key=lambda each: (not each.agrees, each.share))
    source_runs = (comparer.runs.ran(comparer.right, sample) for sample in samples)
    dialect = comparer.right.file.dialect
    return chosen._replace(source_departs=any(_departs(r, theirs, dialect) for r in source_runs))


def _on_sample(comparer: Comparer, sample: int, ours: PoolNode, theirs: PoolNode) -> PoolGap | None:
    source_run, own_run = (comparer.runs.ran(s, sample) for s in (comparer.right, comparer.other))
    want, got = _tapped(source_run, theirs), _tapped(own_run, ours)
    if want is None or got is None:
        return None
    x, own_x = _tapped(source_run, theirs, _INPUT), _tapped(own_run, ours, _INPUT)
    # The clamp or the factor that follows one pool may be inside the other.
    pairs = [
        (right, form)
        for right in _continued(want, theirs)
        for y in _continued(got, ours)
        for form in gap.forms(y, right.shape)
    ]
    if not pairs:
        return PoolGap(1.0, agrees=False)
    if comparer.bits == 8 and not want.dtype.kind == got.dtype.kind == "f":
        pairs = [(right, _fitted(y, right)) for right, y in pairs]
    want, got = min(pairs, key=lambda pair: gap.typical_gap(*pair))

    quantizations = (each.case.quantization for each in (ours, theirs) if each.case)
    ignored = max((each.output_scale / 2 for each in quantizations if each), default=0)
    # float32 is as exact for small values as for large ones. Narrower types lose the small ones.
    unit = min(1, float(np.abs(x).max())) if comparer.bits == 32 and x is not None else 1
    ignored += gap.NEGLIGIBLE * unit
    share = gap.typical_gap(want, got, ignored)
    # The errors of layers are independent, so they grow as the root of their number.
    allowed = min(comparer.precision.at_pool * math.sqrt(max(ours.layers, 1)), MOST_EXCUSED)
    allowed = max(allowed, comparer.tolerance or 0)
    for side, plain, nudged in comparer.nudged(sample) if share > allowed else ():
        pool = theirs if side.is_source else ours
        before, after = _tapped(plain, pool), _tapped(nudged, pool)
        if before is not None and after is not None and before.shape == after.shape:
            allowed = max(allowed, min(NUDGE_MARGIN * gap.typical_gap(before, after), MOST_EXCUSED))

    has_moved_relu = _lacks_a_relu(ours, own_x, x) or _lacks_a_relu(theirs, x, own_x)
    return PoolGap(
        share,
        agrees=share == 0 or (share <= allowed and not has_moved_relu),
        is_blank=share <= allowed and (not np.isfinite(want).any() or _is_flat(x, theirs)),
        is_rescaled=share > allowed >= gap.typical_gap(want, _rescaled(got, want), ignored),
        reads_other_values=_differ(x, own_x),
    )


def _differ(x: Array | None, other: Array | None) -> bool:
    if x is None or other is None or x.shape != other.shape:
        return False
    return gap.typical_gap(x, other) > BY_BITS[8].at_pool


def _tapped(ran: Ran, pool: PoolNode, which: int = _OUTPUT) -> Array | None:
    """With a batch axis and then the channels, whatever the format."""
    if pool.is_conditional or not (pool.case and pool.tensors and ran.has_weights):
        return None
    if (packed := ran.tapped.get(pool.tensors[which])) is None:
        return None
    y, planes = unpack(packed), pool.case.input_shape[:2]
    y = np.moveaxis(y, -1, 1) if pool.channels_last and y.ndim > 2 else y
    sides = y.shape[-pool.case.rank :] if y.size != math.prod(planes) else ()
    return y.reshape(*planes, *sides) if y.size == math.prod((*planes, *sides)) else y


def _continued(y: Array, pool: PoolNode) -> Iterator[Array]:
    yield y
    if pool.factor is not None:
        yield y * pool.factor
    if pool.then_clamped:
        yield np.clip(y, *pool.then_clamped)


def _lacks_a_relu(pool: PoolNode, x: Array | None, others_x: Array | None) -> bool:
    """Whether only this pool gets negative values to speak of, which no rounding explains."""
    if x is None or others_x is None or not x.dtype.kind == others_x.dtype.kind == "f":
        return False
    if pool.padding and pool.padding.value < 0:
        return False
    if pool.case and pool.case.is_max and (pool.then_clamped or pool.case.clamp):
        return False  # A ReLU may as well come after a maximum.
    negative_part = gap.typical_gap(x, np.maximum(x, 0), gap.NEGLIGIBLE)
    return bool(others_x.min() >= 0) and negative_part > BY_BITS[8].at_pool


def _is_flat(x: Array | None, pool: PoolNode) -> bool:
    """Whether it is all 0, or each plane has one value. An earlier maximum may rightly do that."""
    if x is None:
        return False
    planes = x.reshape(math.prod(x.shape[:2]), -1)
    is_level = not pool.depth and planes.shape[1] > 1 and (planes == planes[:, :1]).all()
    return bool(is_level or not x.any())


def _fitted(y: Array, like: Array) -> Array:
    """By the scale and zero point that bring it nearest, as an integer pool may state none."""
    y, like = y - y.mean(), like.astype(np.float64)
    return np.asarray(like.mean() + y * max((y * like).sum(), 0) / (np.square(y).sum() or 1))


def _rescaled(y: Array, like: Array) -> Array:
    """Each channel times the factor that brings it nearest."""
    axes = tuple(axis for axis in range(y.ndim) if axis != 1)
    y, like = y.astype(np.float64), like.astype(np.float64)
    size = np.square(y).sum(axes, keepdims=True)
    return np.asarray(y * (y * like).sum(axes, keepdims=True) / np.where(size, size, 1))


def _departs(ran: Ran, pool: PoolNode, dialect: str) -> bool:
    """Whether the library gave this pool's first plane another answer than the oracle does."""
    x, y, case = _tapped(ran, pool, _INPUT), _tapped(ran, pool), pool.case
    if x is None or y is None or not case or x.shape != case.input_shape:
        return False
    if case.dtype != "float32" or case.clamp or pool.is_reduction:
        return False
    oracle = Function.of(pool, dialect_of(dialect)).without("padding", "factor")
    if (want := oracle(x[0, 0].astype(np.float64))) is None:
        return False
    gaps = (gap.largest_gap(want, got, gap.NEGLIGIBLE) for got in gap.forms(y[0, 0], want.shape))
    return min(gaps, default=math.inf) > BY_BITS[32].at_output
