"""Whether each pool of an export computes what it does in the program that it came from."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from poolcheck import geometry, inputs, notation
from poolcheck.case import Case
from poolcheck.dialect import Dialect
from poolcheck.models.probes import padded
from poolcheck.models.readers import Size
from poolcheck.models.readers.pools import Padding, Pool, Shape
from poolcheck.models.remedies import without_divisor
from poolcheck.oracles.reading import reference_for
from poolcheck.result import Array
from poolcheck.validity import invalidity

# The oracle computes in float64, but a file keeps a factor as a float32 or a float16.
_FACTOR_ERROR, _EXACT = 1e-3, 1e-9
_SHOWN = 12


class Comparison(NamedTuple):
    """Of one pool of the export, or of one of the source that has no counterpart there."""

    pool: Pool
    changed: str = ""
    advice: str = ""
    doubt: str = ""  # Why it could not be compared.


class _Function(NamedTuple):
    """A pool on one plane, with the Pad before it and the factor after it."""

    case: Case
    dialect: Dialect
    padding: Padding | None = None
    factor: float | None = None


def compared(size: Size, dialect: Dialect, source_dialect: Dialect) -> Iterator[Comparison]:
    assert size.source
    pairing = _Pairing(size, dialect, source_dialect)
    for pool in size.model.pools:
        sources = [source for source, own in pairing.pairs if own is pool]
        found = [pairing.comparison(pool, source) for source in sources]
        if found:
            yield max(found, key=lambda each: (bool(each.changed), bool(each.doubt)))
        elif pool.case and not pool.is_reduction and not _does_nothing(pool.case, dialect):
            unused = (source for source in size.source.pools if not source.is_used)
            if not any(source.input_shape == pool.input_shape for source in unused):
                yield Comparison(pool, "the source has no such pool")
    for source in size.source.pools:
        if source.is_used and not any(source is paired for paired, _ in pairing.pairs):
            yield from _missing(source, size, source_dialect)


def _missing(source: Pool, size: Size, dialect: Dialect) -> Iterator[Comparison]:
    case, shapes = source.case, size.model.shapes
    if case and size.aligned and source.input_shape and not invalidity(case, dialect):
        if _does_nothing(case, dialect):
            return
        cells = math.prod(geometry.output_shape(case, dialect))
        if shapes is not None and cells not in map(math.prod, shapes):
            yield Comparison(source, "the export has no pool for it, nor a tensor of its size")
            return
    yield Comparison(source, doubt="the export has no pooling node for it, and may use other ops")


def _squeezed(shape: Sequence[int]) -> Shape:
    return tuple(side for side in shape if side != 1)


def _does_nothing(case: Case, dialect: Dialect) -> bool:
    if invalidity(case, dialect) or geometry.output_shape(case, dialect) != case.input_shape:
        return False
    return geometry.window_taps(case) == 1 and (case.divisor_override or 1) == 1


class _Pairing:
    """Exporters rename nodes, so pools are paired by what they read and where they lie."""

    def __init__(self, size: Size, dialect: Dialect, source_dialect: Dialect) -> None:
        assert size.source
        self.dialect, self.source_dialect, self.aligned = dialect, source_dialect, size.aligned
        sources, pools = [pool for pool in size.source.pools if pool.is_used], size.model.pools
        # They do not where a pool has gone. Merging two like pools changes no depth.
        self._depths_agree = {pool.depth for pool in sources} == {pool.depth for pool in pools}
        # Of like pools the first is served first, since the others may have been merged with it.
        repeats = [any(self._is_twin(s, t) for t in sources[:m]) for m, s in enumerate(sources)]
        ranked = sorted(
            (*self._distance(pool, source), repeats[m], abs(m - n), m, n)
            for (m, source), (n, pool) in itertools.product(enumerate(sources), enumerate(pools))
        )
        partner: dict[int, int] = {}
        for *distance, m, n in ranked:
            is_free = m not in partner and n not in partner.values()
            if is_free and self._may_pair(pools[n], sources[m], distance[0]):
                partner[m] = n
        # An exporter makes one node of two that it writes alike, and that read one tensor.
        for *_, m, n in ranked:
            twins = [sources[other] for other, own in partner.items() if own == n]
            if m not in partner and any(self._is_twin(sources[m], twin) for twin in twins):
                partner[m] = n
        self.pairs = [(sources[m], pools[n]) for m, n in partner.items()]

    def _distance(self, pool: Pool, source: Pool) -> tuple[int, ...]:
        case, other = pool.case, source.case
        if not case or not other or not source.input_shape:
            return 1, 0, 1, pool.is_reduction != source.is_reduction
        planes = math.prod(case.input_shape[:2]) == math.prod(other.input_shape[:2])
        same_input = _squeezed(_unpadded(pool)) == _squeezed(_unpadded(source))
        same_input |= _squeezed(case.input_shape) == _squeezed(other.input_shape)
        remoteness = 0 if (same_input if self.aligned else planes) else 2 - planes
        return (
            remoteness,
            self._depths_agree and pool.depth != source.depth,
            remoteness == 2 or bool(self.comparison(pool, source).changed),
            case.definition.family != other.definition.family,
        )

    def _may_pair(self, pool: Pool, source: Pool, remoteness: int) -> bool:
        """Either side may have means, and pools that do nothing, that the other rightly lacks."""
        if not pool.case or not source.case:
            return pool.is_reduction == source.is_reduction or not source.is_reduction
        if not self.comparison(pool, source).changed:
            return remoteness < 2 or not self.aligned
        if source.is_reduction or pool.is_reduction:
            is_global = set(geometry.output_shape(source.case)[2:]) == {1}
            return remoteness == 0 and (is_global or not pool.is_reduction)
        return not (pool.case.return_indices and _does_nothing(pool.case, self.dialect))

    @staticmethod
    def _is_twin(one: Pool, other: Pool) -> bool:
        if not one.case or not other.case or one.depth != other.depth:
            return False
        alike = one.case.replace(divisor_override=None, return_indices=False)
        return alike == other.case.replace(divisor_override=None, return_indices=False)

    def comparison(self, pool: Pool, source: Pool) -> Comparison:
        if not pool.case:
            return Comparison(pool)
        if not source.case:
            return Comparison(pool, doubt=f"{source.name!r} of the source: {source.reason}")
        ours = _Function(_plane(pool.case), self.dialect, pool.padding, pool.factor)
        theirs = _Function(_plane(source.case), self.source_dialect, source.padding, source.factor)
        same_input = _squeezed(ours.case.input_shape) == _squeezed(theirs.case.input_shape)
        # A Pad or a factor on one side only may be written in a way that is not recognised.
        ours_may = [ours, *[ours._replace(factor=None)] * (theirs.factor is None)]
        theirs = theirs if ours.factor else theirs._replace(factor=None)
        pairs = [(own, theirs) for own in ours_may]
        if (same_input or not self.aligned) and not (ours.padding and theirs.padding):
            pairs += [(a._replace(padding=None), b._replace(padding=None)) for a, b in pairs]
        if ours.factor is None and source.factor:
            pairs.append((ours, theirs._replace(factor=source.factor)))
        if not all(found := [_difference(*pair) for pair in pairs]):
            return Comparison(pool)
        what, advice = _in_words(pool.case, source.case)
        return Comparison(pool, f"in the source, {source.name!r} {what}{found[0]}", advice)


def _plane(case: Case) -> Case:
    """What it computes on real numbers."""
    plain = {"dtype": "float64", "quantization": None, "return_indices": False, "unbatched": False}
    return case.replace(input_shape=(1, 1, *case.input_shape[2:]), **plain)


def _unpadded(pool: Pool | _Function) -> Shape:
    assert pool.case
    shape, rank = pool.case.input_shape, pool.case.rank
    pads = pool.padding.pads if pool.padding else (0, 0) * rank
    return (*shape[:2], *(n - sum(pads[axis::rank]) for axis, n in enumerate(shape[2:])))


@lru_cache(maxsize=4096)
def _difference(ours: _Function, theirs: _Function) -> str:
    """The end of a sentence, or "" if they agree on the export's input."""
    sides = _unpadded(ours)[2:]
    if (other := _regrouped(sides, theirs)) is None:
        return "; it pools other axes"
    cells = math.prod(sides)
    # Counting from 1 reads best. Shuffled values of each sign show what that cannot.
    shuffled = inputs.generate("fractions", cells, "float64")
    error = _FACTOR_ERROR if ours.factor != theirs.factor else _EXACT
    for x in np.arange(1.0, cells + 1), shuffled, -shuffled:
        want, got = (
            _computed(theirs, x.reshape(1, 1, *other)),
            _computed(ours, x.reshape(1, 1, *sides)),
        )
        if want is None or got is None:
            if want is not got:
                return f"; only the {'export' if want is None else 'source'} has an answer"
            continue
        alike = _squeezed(want.shape) == _squeezed(got.shape)
        if alike and np.allclose(got.ravel(), want.ravel(), error, 0, equal_nan=True):
            continue
        if max(cells, want.size, got.size) <= _SHOWN and x[0] == 1:
            given, right, wrong = (
                notation.excerpt(a.squeeze().astype("f4")) for a in (x, want, got)
            )
            return f"; on {given} it gives {right}, and the export {wrong}"
        return f"; the export gives {'other values' if alike else 'another shape'}"
    return ""


def _regrouped(sides: Shape, function: _Function) -> Shape | None:
    """`sides` at the function's rank: an exporter writes a 1D pool as a 2D one of height 1."""
    own = list(sides)
    while len(own) > function.case.rank and 1 in own:
        own.remove(1)
    return (
        (*[1] * (function.case.rank - len(own)), *own) if len(own) <= function.case.rank else None
    )


def _computed(function: _Function, x: Array) -> Array | None:
    x = padded(x, function.padding) if function.padding else x
    case = function.case.replace(input_shape=x.shape, input=x.ravel())
    if not x.size or invalidity(function.case.replace(input_shape=x.shape), function.dialect):
        return None
    return reference_for(case, function.dialect).values * (function.factor or 1)


def _in_words(case: Case, source: Case) -> tuple[str, str]:
    """What the source's pool has that the export lost, and what to do about it."""
    if source.divisor_override and not case.divisor_override:
        lost = f"has divisor_override {source.divisor_override}, which is lost"
        return lost, without_divisor(source)
    if source.output_size and case.is_sliding:
        size, kernel = notation.sizes(source.output_size), notation.sizes(case.kernel)
        return (
            f"is adaptive, to {size}, and the export has frozen it as a window of {kernel}",
            "export once for each input size, or resize the input to the size that was traced",
        )
    return f"is {source.op} {notation.arguments(source)}".rstrip(), ""
