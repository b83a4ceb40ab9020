"""Whether each pool of an export is written to compute what it does in the source.

The oracle computes both pools, each with the Pad before it and the factor after it. Some
differences are certain: a ceil mode that is lost changes the output at some sizes. Others are only
suspicions, since other nodes may make up for them: a lost factor may have gone into the next
weights. `rulings.py` holds those against the runs of both models.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import dialect_of
from poolcheck.findings import notation
from poolcheck.models.functions import Function, difference, differs, squeezed
from poolcheck.models.pairing import Pairing, does_nothing
from poolcheck.models.readers.pools import PoolNode
from poolcheck.models.reading import Model, Size
from poolcheck.models.remedies import without_divisor

DYNAMIC_SOURCE = "export the source with dynamic_shapes, so that it says what other sizes mean"


class Comparison(NamedTuple):
    """Of a pool of the export with one of the source. Either is None if the other has no match."""

    pool: PoolNode | None
    source: PoolNode | None
    difference: str = ""  # How the two are written differently.
    advice: str = ""
    shown: tuple[str, ...] = ()
    doubt: str = ""  # Why the two nodes alone do not tell whether they are the same.
    # If other nodes may make up for it, the run of both models that could show that.
    can_be_cleared_by: Literal["", "a run at this size", "a run at any size"] = ""
    effect: float = 1.0  # How far it moves the pool's output, as a share. All, where not known.
    # The source's Pad was worked out for its fixed shapes, so a run at another size means nothing.
    has_fixed_pad: bool = False

    @property
    def is_certain(self) -> bool:
        """Whether the two are written differently in a way that nothing can make up for."""
        return bool(self.difference) and not self.can_be_cleared_by


def comparisons(model: Model, size: Size) -> list[Comparison]:
    return list(_Comparer(model).at(size)) if model.source else []


class _Comparer:
    def __init__(self, model: Model) -> None:
        assert model.source
        self.dialect = dialect_of(model.file.dialect)
        self.source_dialect = dialect_of(model.source.dialect)
        # Where the source cannot take a size, its own size says which pools go together.
        self._at_source_size: dict[tuple[str, str], PoolNode] = {}
        if model.source_size:
            pairs = Pairing(model.source_size, self.dialect, self.source_dialect).pairs
            self._at_source_size = {(source.name, pool.name): pool for source, pool in pairs}

    def at(self, size: Size) -> Iterator[Comparison]:
        assert size.source
        pairs = self._pairs(size)
        for pool in size.model.pools:
            if found := [self._pair(pool, source, size) for source, own in pairs if own is pool]:
                yield from found
            elif pool.case and not pool.is_reduction and not does_nothing(pool.case, self.dialect):
                unused = (source for source in size.source.pools if not source.is_used)
                if not any(source.input_shape == pool.input_shape for source in unused):
                    yield Comparison(
                        pool,
                        None,
                        "the source has no such pool",
                        can_be_cleared_by="a run at this size",
                    )
        for source in size.source.pools:
            if source.is_used and not any(source is paired for paired, _ in pairs):
                yield from self._missing(source, size)

    def _pairs(self, size: Size) -> list[tuple[PoolNode, PoolNode]]:
        assert size.source
        if size.source_fits or not self._at_source_size:
            return Pairing(size, self.dialect, self.source_dialect).pairs
        pairs = ((source, pool) for source in size.source.pools for pool in size.model.pools)
        return [pair for pair in pairs if (pair[0].name, pair[1].name) in self._at_source_size]

    def _missing(self, source: PoolNode, size: Size) -> Iterator[Comparison]:
        case, dialect = source.case, self.source_dialect
        if not (case and size.source_fits and source.input_shape and does_nothing(case, dialect)):
            yield Comparison(
                None,
                source,
                "the export has no pool for it",
                can_be_cleared_by="a run at this size",
            )

    def _pair(self, pool: PoolNode, source: PoolNode, size: Size) -> Comparison:
        if not pool.case:
            return Comparison(pool, source)
        if not source.case or not source.input_shape:
            why = f"{source.name!r} of the source: {source.reason}"
            return Comparison(pool, source, doubt=why, can_be_cleared_by="a run at this size")
        found = self._as_written(pool, source, size.source_fits)
        if size.refusal and not found.difference:  # Its code may take another way at this size.
            return Comparison(pool, source, doubt=f"in the source, {size.refusal}")
        own_there = self._at_source_size.get((source.name, pool.name))
        if size.source_fits or not own_there or not own_there.case:
            return found
        # A source with fixed shapes holds the numbers that its code worked out at one size.
        there = self._as_written(own_there, source, True)
        if not found.difference and _is_same_padding(source) and not _keeps_to_same(pool):
            doubt = "the source's Pad is that of SAME at its one size, and may have been computed"
            return Comparison(pool, source, advice=DYNAMIC_SOURCE, doubt=doubt)
        if not found.difference:
            return found
        if own_there.padding != pool.padding:  # The exporter saw the source compute it.
            if there.difference or (_is_same_padding(source) and _keeps_to_same(pool)):
                return there._replace(pool=pool, has_fixed_pad=True)
            doubt = "its Pad follows the size, and the source's is fixed at one size"
            return Comparison(pool, source, advice=DYNAMIC_SOURCE, doubt=doubt)
        if not there.difference and _may_follow_the_size(pool.case, source):
            doubt = "its windows follow the size, and the source's are fixed at one size"
            return Comparison(pool, source, advice=DYNAMIC_SOURCE, doubt=doubt)
        return found

    def _as_written(self, pool: PoolNode, source: PoolNode, source_fits: bool) -> Comparison:
        assert pool.case and source.case
        ours, theirs = Function.of(pool, self.dialect), Function.of(source, self.source_dialect)
        never_negative = pool.never_negative or source.never_negative
        if not differs(ours, theirs, never_negative):
            return Comparison(pool, source)
        words, example = difference(ours, theirs, never_negative)
        what, advice = _in_words(ours, theirs)
        shown = [f"source  {theirs}", f"export  {ours}"]
        shown += map(str.__add__, ("on      ", "source  ", "export  "), example)
        found = Comparison(
            pool, source, f"in the source, {source.name!r} {what}; {words}", advice, (*shown,)
        )
        # A factor may have gone into the next weights, and a Pad may be written in another way.
        same_input = squeezed(ours.case.input_shape) == squeezed(theirs.case.input_shape)
        excuses = {}
        if None in (ours.factor, theirs.factor):
            excuses["factor"] = "its factor may be applied elsewhere"
        if (same_input or not source_fits) and None in (ours.padding, theirs.padding):
            excuses["padding"] = "its Pad may be written in another way"
        for parts in *([part] for part in excuses), list(excuses):
            if parts and not differs(ours.without(*parts), theirs.without(*parts), never_negative):
                found = found._replace(doubt=excuses[parts[0]])
                if "factor" in parts:
                    found = found._replace(effect=_factor_effect(ours, theirs))
                # What makes up for it at one size may not at the next.
                return found._replace(
                    can_be_cleared_by="a run at this size" if source_fits else "a run at any size"
                )
        return found


def _factor_effect(ours: Function, theirs: Function) -> float:
    a, b = (1.0 if each.factor is None else each.factor for each in (ours, theirs))
    return abs(a - b) / max(abs(a), abs(b))


def _same_pads(pool: PoolNode) -> tuple[int, ...] | None:
    """What SAME_UPPER would put around the input of its Pad."""
    function = Function.of(pool, dialect_of("portable"))
    case = function.case.replace(input_shape=(1, 1, *function.sides), auto_pad="SAME_UPPER")
    if not case.is_sliding or not geometry.has_axes(case):
        return None
    axes = geometry.axes(case)
    return (*(axis.begin for axis in axes), *(axis.end for axis in axes))


def _is_same_padding(pool: PoolNode) -> bool:
    return pool.padding is not None and pool.padding.pads == _same_pads(pool)


def _keeps_to_same(pool: PoolNode) -> bool:
    assert pool.case
    if pool.case.auto_pad == "SAME_UPPER":
        return True
    if pool.padding:
        return _is_same_padding(pool)
    # An exporter may have merged the Pad into the pool.
    bare = replace(pool, case=pool.case.replace(pads=(0, 0) * pool.case.rank))
    return pool.case.pads == _same_pads(bare)


def _may_follow_the_size(case: Case, source: PoolNode) -> bool:
    assert source.case
    if case.auto_pad.startswith("SAME"):
        return bool(source.padding)
    return not case.is_sliding and source.case.kernel == source.case.input_shape[2:]


def _in_words(ours: Function, theirs: Function) -> tuple[str, str]:
    """What the source's pool has that the export lost, and what to do about it."""
    case, source = ours.case, theirs.case
    if source.divisor_override and not case.divisor_override:
        lost = f"has divisor_override {source.divisor_override}, which is lost"
        return lost, without_divisor(source)
    if source.output_size and case.is_sliding:
        size, kernel = notation.sizes(source.output_size), notation.sizes(case.kernel)
        return (
            f"is adaptive, to {size}, and the export has frozen it as a window of {kernel}",
            "export once for each input size, or resize the input to the size that was traced",
        )
    if ours.padding and theirs.padding and ours.padding.pads != theirs.padding.pads:
        return "has a Pad of other widths", ""
    if ours.padding and theirs.padding and ours.padding != theirs.padding:
        return "has a Pad of other values", ""
    if ours.factor != theirs.factor:
        return "has another factor after it", ""
    return "is another pool", ""
