"""Every step there is, compiled when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial

from poolcheck.kernels.native import (
    across,
    along,
    cascade,
    centred,
    converting,
    direct,
    dividing,
    keys,
    powers,
    tabled,
    weaving,
)
from poolcheck.kernels.native.linking import link
from poolcheck.kernels.native.step import Step, Tile

_STRIDED = {f"stride{n}": partial(along.strided, stride=n) for n in along.UNROLLED_KERNELS}
_REDUCING: dict[str, Callable[[Step], None]] = {
    "stack": across.stack,
    "pile": across.pile,
    "slide": across.slide,
    **_STRIDED,
    "centred": centred.centred,
    "cascade": cascade.cascade,
    "fold": tabled.fold,
    "spread": tabled.spread,
    "pick": tabled.pick,
}
_DIVIDING = {"divide": dividing.divide, "divide_evenly": dividing.divide_evenly}
# These can divide their own sums, which hides the division behind their loads.
AVERAGING = ("stack", "centred", *_STRIDED)
_SUMMED = ("float32", "float64")
_COMPARED = (*_SUMMED, "int64", "int128")
# These do the same for both reductions, and are compiled once, under "max".
_OTHERS: dict[str, tuple[Callable[[Step], None], tuple[str, ...]]] = {
    "weave": (weaving.weave, _COMPARED),
    "unweave": (weaving.unweave, _COMPARED),
    "widen": (converting.widen, tuple(converting.WIDENED)),
    "narrow": (converting.narrow, tuple(converting.WIDENED)),
    "widen_far": (partial(converting.widen, wide_type="float64"), ("int8", "uint8")),
    "narrow_far": (partial(converting.narrow, wide_type="float64"), ("int8", "uint8")),
    "power": (powers.power, _SUMMED),
    "root": (powers.root, _SUMMED),
    "direct": (direct.direct, tuple(keys.KEYED)),
    "pack": (keys.pack, tuple(keys.KEYED)),
    "unpack": (keys.unpack, tuple(keys.KEYED)),
}


def specialisations() -> Iterator[tuple[str, str, str]]:
    """The method, type and reduction of every step."""
    for method in _REDUCING:
        yield from ((method, dtype, "max") for dtype in _COMPARED)
        # A strided sum always divides, except in a backward pass, where the stride is 1.
        if method not in _STRIDED or method == "stride1":
            yield from ((method, dtype, "sum") for dtype in _SUMMED)
    for method in (*AVERAGING, *_DIVIDING):
        yield from ((method, dtype, "mean") for dtype in _SUMMED)
    for method, (_, dtypes) in _OTHERS.items():
        yield from ((method, dtype, "max") for dtype in dtypes)


@cache
def address_of(method: str, dtype: str, reduction: str) -> int:
    emit = (_REDUCING | _DIVIDING).get(method) or _OTHERS[method][0]
    return link(
        f"{method}_{reduction}_{dtype}",
        1 + len(Tile._fields),
        lambda *arguments: emit(Step(reduction, dtype, *arguments)),
    )
