"""Exporters rename nodes, so pools are paired by what they read and where they lie."""

from __future__ import annotations

import itertools
import math

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import Dialect
from poolcheck.models.functions import Function, differs, squeezed, unpadded
from poolcheck.models.readers.pools import PoolNode
from poolcheck.models.reading import Size


def does_nothing(case: Case, dialect: Dialect) -> bool:
    if invalidity(case, dialect) or geometry.output_shape(case, dialect) != case.input_shape:
        return False
    return geometry.window_taps(case) == 1 and (case.divisor_override or 1) == 1


class Pairing:
    """`pairs` has pools of the source, each with the export's."""

    def __init__(self, size: Size, dialect: Dialect, source_dialect: Dialect) -> None:
        assert size.source
        self.dialect, self.source_dialect, self.source_fits = (
            dialect,
            source_dialect,
            size.source_fits,
        )
        sources, pools = [pool for pool in size.source.pools if pool.is_used], size.model.pools
        # They do not where a pool has gone. Merging two like pools changes no depth.
        self._depths_agree = {pool.depth for pool in sources} == {pool.depth for pool in pools}
        # Of like pools the first is served first, since the others may have been merged with it.
        repeats = [any(_is_twin(s, t) for t in sources[:m]) for m, s in enumerate(sources)]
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
            if m not in partner:
                twins = (sources[other] for other, own in partner.items() if own == n)
                if any(_is_twin(sources[m], twin) for twin in twins):
                    partner[m] = n
        self.pairs = [(sources[m], pools[n]) for m, n in partner.items()]

    def _distance(self, pool: PoolNode, source: PoolNode) -> tuple[int, ...]:
        case, other = pool.case, source.case
        if not case or not other or not source.input_shape:
            return 1, 0, 1, 1, pool.is_reduction != source.is_reduction
        planes = math.prod(case.input_shape[:2]) == math.prod(other.input_shape[:2])
        same_input = squeezed(unpadded(case, pool.padding)) == squeezed(
            unpadded(other, source.padding)
        )
        same_input |= squeezed(case.input_shape) == squeezed(other.input_shape)
        remoteness = 0 if (same_input if self.source_fits else planes) else 2 - planes
        return (
            remoteness,
            self._depths_agree and pool.depth != source.depth,
            remoteness == 2 or not self._alike(pool, source),
            pool.factor != source.factor,
            case.definition.family != other.definition.family,
        )

    def _alike(self, pool: PoolNode, source: PoolNode) -> bool:
        """But for a factor or a Pad."""
        ours, theirs = Function.of(pool, self.dialect), Function.of(source, self.source_dialect)
        never_negative = pool.never_negative or source.never_negative
        return any(
            not differs(ours.without(*parts), theirs.without(*parts), never_negative)
            for parts in ((), ("factor",), ("factor", "padding"))
        )

    def _may_pair(self, pool: PoolNode, source: PoolNode, remoteness: int) -> bool:
        """Either side may have means, and pools that do nothing, that the other rightly lacks."""
        if not pool.case or not source.case:
            return pool.is_reduction == source.is_reduction or not source.is_reduction
        if self._alike(pool, source):
            return remoteness < 2 or not self.source_fits
        if source.is_reduction or pool.is_reduction:
            is_global = set(geometry.output_shape(source.case)[2:]) == {1}
            return remoteness == 0 and (is_global or not pool.is_reduction)
        return not (pool.case.return_indices and does_nothing(pool.case, self.dialect))


def _is_twin(one: PoolNode, other: PoolNode) -> bool:
    if not one.case or not other.case or one.depth != other.depth:
        return False
    alike = one.case.replace(divisor_override=None, return_indices=False)
    return alike == other.case.replace(divisor_override=None, return_indices=False)
