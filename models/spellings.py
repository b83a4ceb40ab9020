"""The same pool as a converter would write it for a target that lacks the model's own form."""

from __future__ import annotations

from collections.abc import Iterator

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect


def spellings(case: Case, dialect: Dialect) -> Iterator[Case]:
    """Each computes what `case` does in `dialect`, at this size. The nearest come first."""
    yield (case := case.replace(unbatched=False))
    if case.output_size:
        family, sides = case.definition.family, case.input_shape[2:]
        if set(case.output_size) == {1}:
            yield case.replace(op=f"global_{family}", output_size=())
        if any(side % size for side, size in zip(sides, case.output_size, strict=True)):
            return
        window = tuple(side // size for side, size in zip(sides, case.output_size, strict=True))
        yield (case := case.replace(op=family, output_size=(), kernel=window, stride=window))
    if not case.is_sliding or case.definition.inverts:
        return
    axes = geometry.axes(case, dialect)
    pads = (*(axis.begin for axis in axes), *(axis.end for axis in axes))
    written_out = case.replace(auto_pad="NOTSET", pads=pads, ceil_mode=False)
    same = case.replace(auto_pad="SAME_UPPER", pads=(0, 0) * case.rank, ceil_mode=False)
    for other in written_out, same:
        if geometry.axes(other, dialect) == axes:
            yield other
            if other.count_include_pad and not any(pads):
                yield other.replace(count_include_pad=False)
