"""From the arguments of a call to the geometry of each axis, or to an error that says why not."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from poolcheck.errors import InvalidPool
from poolcheck.kernels.quantization import Rescaling

PerAxis: TypeAlias = int | Sequence[int]

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_LONGEST = 1 << 60  # Leaves the compiled code room to add such numbers in 64 bits.


class Axis(NamedTuple):
    """`size` windows over `length` cells. Kernel 0 marks adaptive windows that are uneven."""

    length: int
    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    begin: int = 0
    end: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def is_global(self) -> bool:
        return self == whole_axis(self.length)

    @property
    def is_untouched(self) -> bool:
        return self.kernel == 1 and self == (self.length, self.length, 1, 1, 1, 0, 0)


class PoolRequest(NamedTuple):
    """`reduction` is "max", or "sum" for an average. `backward` asks for an average's gradient."""

    axes: tuple[Axis, ...]
    reduction: str
    indices: bool = False
    backward: bool = False
    count_include_pad: bool = False
    divisor_override: int | None = None
    power: float | None = None  # An Lp pool reduces |x|^power, and takes the root.
    shares: bool = False  # In place of the root, its derivative times the upstream gradient.
    rescaling: Rescaling | None = None


def whole_axis(length: int) -> Axis:
    return Axis(length, 1, length, length)


def sliding_axes(
    lengths: tuple[int, ...],
    kernel: PerAxis,
    stride: PerAxis,
    pads: PerAxis,
    dilation: PerAxis,
    auto_pad: str,
    ceil_mode: bool,
) -> tuple[Axis, ...]:
    # A cache would take (2.0, 2.0) for (2, 2), so only plain integers go through it.
    plain = type(kernel) is type(stride) is type(pads) is type(dilation) is int
    find = _remembered_sliding if plain and type(auto_pad) is str else _sliding
    return find(lengths, kernel, stride, pads, dilation, auto_pad, bool(ceil_mode))


def _sliding(
    lengths: tuple[int, ...],
    kernel: PerAxis,
    stride: PerAxis,
    pads: PerAxis,
    dilation: PerAxis,
    auto_pad: str,
    ceil_mode: bool,
) -> tuple[Axis, ...]:
    rank = len(lengths)
    kernels = _integers("kernel", kernel, rank, least=1)
    strides = _integers("stride", stride, rank, least=1)
    dilations = _integers("dilation", dilation, rank, least=1)
    margins = _integers("pads", pads, 2 * rank, least=0)
    if auto_pad not in _AUTO_PADS:
        raise InvalidPool(f"auto_pad must be one of {', '.join(_AUTO_PADS)}, not {auto_pad!r}")
    if auto_pad != "NOTSET" and any(margins):
        raise InvalidPool(f"pads {margins} cannot be given together with auto_pad {auto_pad}")
    each_axis = zip(lengths, kernels, strides, dilations, margins, margins[rank:], strict=False)
    return tuple([_sliding_axis(*numbers, auto_pad, ceil_mode) for numbers in each_axis])


_remembered_sliding: Callable[..., tuple[Axis, ...]] = lru_cache(maxsize=256)(_sliding)


@lru_cache(maxsize=4096)
def _sliding_axis(
    length: int,
    kernel: int,
    stride: int,
    dilation: int,
    begin: int,
    end: int,
    auto_pad: str,
    ceil_mode: bool,
) -> Axis:
    span = (kernel - 1) * dilation + 1
    if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        total = max(0, (length - 1) // stride * stride + span - length)
        begin = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        end = total - begin
    padded = begin + length + end
    steps, rest = divmod(padded - span, stride)
    if ceil_mode and auto_pad == "NOTSET":
        steps += rest > 0
        steps -= steps * stride >= begin + length
    if steps < 0:
        raise InvalidPool(
            f"no window fits: it spans {span} cells, and the padded axis has {padded}"
        )
    if max(padded, span) > _LONGEST:
        raise InvalidPool(f"a window or a padded axis of {max(padded, span)} cells is too long")
    # What has no effect takes one value, so that equal pools take equal paths.
    stride = stride if steps else kernel
    return Axis(length, steps + 1, kernel, stride, dilation if kernel > 1 else 1, begin, end)


def adaptive_axes(lengths: tuple[int, ...], output_size: PerAxis) -> tuple[Axis, ...]:
    return _adaptive(lengths, _integers("output_size", output_size, len(lengths), least=1))


@lru_cache(maxsize=256)
def _adaptive(lengths: tuple[int, ...], sizes: tuple[int, ...]) -> tuple[Axis, ...]:
    return tuple(
        Axis(length, size, 0)
        if length % size
        else Axis(length, size, length // size, length // size)
        for length, size in zip(lengths, sizes, strict=True)
    )


def checked_divisor(divisor_override: int | None) -> int | None:
    if divisor_override is None:
        return None
    try:
        divisor = operator.index(divisor_override)
    except TypeError:
        raise TypeError(f"divisor_override must be an integer, not {divisor_override!r}") from None
    if divisor == 0:
        raise InvalidPool("divisor_override must not be 0")
    return divisor


def _integers(name: str, given: Any, count: int, least: int) -> tuple[int, ...]:
    if type(given) is int and given >= least:
        return (given,) * count
    try:
        if hasattr(given, "__len__") and getattr(given, "shape", None) != ():
            numbers = tuple(map(operator.index, given))
        else:
            numbers = (operator.index(given),) * count
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of them, not {given!r}") from None
    if len(numbers) != count:
        raise InvalidPool(f"{name} must be one number or {count} for this input, not {numbers}")
    if min(numbers) < least:
        raise InvalidPool(f"{name} must be at least {least}, not {given!r}")
    return numbers
