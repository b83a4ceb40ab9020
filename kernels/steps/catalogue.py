"""Every step there is, compiled when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from poolcheck.kernels.native.linking import link
from poolcheck.kernels.native.memory import REGISTER_BYTES, VECTOR_BYTES
from poolcheck.kernels.native.step import Step, Tile
from poolcheck.kernels.steps import (
    any_windows,
    channels_last,
    converting,
    dividing,
    index_keys,
    long_windows,
    outer_axis,
    powers,
    scatter,
    small_stride,
    square,
    whole_planes,
)


class Method(NamedTuple):
    emit: Callable[[Step], None]
    variants: list[tuple[str, str]]  # The type, and the reduction or what else tells them apart.
    vector_bytes: int = VECTOR_BYTES


def _each(dtypes: Iterable[str], *modes: str) -> list[tuple[str, str]]:
    return list(product(dtypes, modes))


_FLOATS, _BYTES = ("float32", "float64"), ("int8", "uint8")
_MAX, _BYTE_MAX = _each((*_FLOATS, "int64", "int128"), "max"), _each(_BYTES, "max")
# A "mean" divides its own sums, which hides the division behind its loads.
_SUM, _MEAN = _each(_FLOATS, "sum"), _each(_FLOATS, "mean")
_CONVERSIONS = [*converting.WIDENED.items(), *_each((*_BYTES, "int16"), "float64")]
_INDEXED = _each(index_keys.KEYED, "max")

# A strided sum always divides, except in a backward pass, where the stride is 1.
METHODS = {
    "few_rows": Method(outer_axis.few_rows, _MAX + _BYTE_MAX + _SUM + _MEAN),
    "many_rows": Method(outer_axis.many_rows, _MAX + _BYTE_MAX + _SUM),
    "sliding_rows": Method(outer_axis.sliding_rows, _MAX + _BYTE_MAX + _SUM),
    **{
        f"{emit.__name__}_short": Method(emit, _BYTE_MAX, REGISTER_BYTES)
        for emit in (outer_axis.few_rows, outer_axis.many_rows, outer_axis.sliding_rows)
    },
    **{
        f"stride{n}": Method(
            partial(small_stride.strided, stride=n), _MAX + _MEAN + _SUM * (n == 1)
        )
        for n in small_stride.UNROLLED_KERNELS
    },
    **{
        f"square{kernel}_{n}": Method(
            partial(square.square, kernel=kernel, stride=n),
            _each(["float32"], "max", "mean", *["sum"] * (n == 1)),
            REGISTER_BYTES,
        )
        for kernel, n in square.SQUARES
    },
    "long_windows": Method(long_windows.long_windows, _MAX + _SUM),
    "each_window": Method(any_windows.each_window, _MAX + _SUM),
    "close_windows": Method(any_windows.close_windows, _MAX + _SUM, REGISTER_BYTES),
    "each_tap": Method(any_windows.each_tap, _MAX + _SUM),
    "small_planes": Method(
        whole_planes.small_planes, _each(_FLOATS, "max", "mean"), REGISTER_BYTES
    ),
    "byte_planes": Method(whole_planes.byte_planes, _BYTE_MAX),
    "argmax": Method(channels_last.argmax, _INDEXED, REGISTER_BYTES),
    "byte_mean": Method(channels_last.byte_mean, _each(_BYTES, "mean"), REGISTER_BYTES),
    "pack": Method(index_keys.pack, _INDEXED),
    "unpack": Method(index_keys.unpack, _INDEXED),
    "divide": Method(dividing.divide, _MEAN),
    "divide_evenly": Method(dividing.divide_evenly, _MEAN),
    "widen": Method(converting.widen, _CONVERSIONS),
    "narrow": Method(converting.narrow, _CONVERSIONS),
    "power": Method(powers.power, _each(_FLOATS, "")),
    "root": Method(powers.root, _each(_FLOATS, "")),
    "share": Method(powers.share, _each(_FLOATS, "")),
    "slope": Method(powers.slope, _each(_FLOATS, "")),
    "scatter": Method(scatter.scatter, _SUM + _each(("int8", "float16", "int32", "int64"), "")),
}


def specialisations() -> Iterator[tuple[str, str, str]]:
    """The method, type and reduction of every step."""
    return ((name, *variant) for name, method in METHODS.items() for variant in method.variants)


@cache
def address_of(name: str, dtype: str, reduction: str) -> int:
    emit, _, vector_bytes = METHODS[name]
    return link(
        f"{name}_{reduction}_{dtype}",
        1 + len(Tile._fields),
        lambda *arguments: emit(Step(reduction, dtype, vector_bytes, *arguments)),
    )
