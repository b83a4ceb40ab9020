"""Steps from a case towards a plainer one, of which the shrinker keeps those that still fail.

A move is a function from a case to a case, such as "drop the first axis" or "halve the kernel". It
need not keep the case valid or failing, since the shrinker checks both. A move that does not apply
gives the case back. `MOVES` has the options first, then the sizes, and the input's values last.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.fields import SPELLINGS, Quantization
from poolcheck.cases.neighbours import on_axes
from poolcheck.features.widths import LEAST_HUGE
from poolcheck.result import Array
from poolcheck.runner.triage.neighbour_moves import neighbour_moves
from poolcheck.windows import PER_AXIS

Move: TypeAlias = Callable[[Case], Case]

_LEAST_WIDE = 64  # Smaller numbers shrink quickly enough one at a time.


def with_values(case: Case, values: Array, **fields: Any) -> Case:
    return case.replace(input_shape=values.shape, input=inputs.numbers(values), **fields)


def with_item(items: tuple[int, ...], position: int, value: int) -> tuple[int, ...]:
    return (*items[:position], value, *items[position + 1 :])


def _set(**fields: Any) -> Move:
    return lambda case: case.replace(**fields)


def _cropped(case: Case, dimension: int, size: int, from_end: bool) -> Case:
    """Keep the first or the last `size` cells along one dimension of the input."""
    if dimension >= len(case.input_shape) or not 1 <= size < case.input_shape[dimension]:
        return case
    if case.input is None:
        return case.replace(input_shape=with_item(case.input_shape, dimension, size))
    start = (case.input_shape[dimension] - size) * from_end
    return with_values(case, case.values().take(range(start, start + size), dimension))


def _crop(dimension: int, amount: str, from_end: bool, case: Case) -> Case:
    if dimension >= len(case.input_shape):
        return case
    side = case.input_shape[dimension]
    stride = max(case.stride[dimension - 2], 1) if dimension >= 2 else 1
    size = {
        "one": 1 + (side - 1) % stride,
        "half": side - (side // stride // 2) * stride,
        "stride": side - stride,
        "cell": side - 1,
    }[amount]
    return _cropped(case, dimension, size, from_end)


def _without_axis(axis: int, where: float, case: Case) -> Case:
    if case.rank == 1 or axis >= case.rank or not case.input_shape[2 + axis]:
        return case
    kept = [other for other in range(case.rank) if other != axis]
    fields: dict[str, Any] = {
        name: tuple(values[other] for other in kept)
        for name in PER_AXIS
        if (values := getattr(case, name))
    }
    fields["pads"] = tuple(case.pads[start + other] for start in (0, case.rank) for other in kept)
    fields["neighbours"] = on_axes(case.neighbours, kept)
    if case.input is None:
        shape = case.input_shape[: 2 + axis] + case.input_shape[3 + axis :]
        return case.replace(input_shape=shape, **fields)
    cell = int(where * (case.input_shape[2 + axis] - 1))
    return with_values(case, case.values().take(cell, 2 + axis), **fields)


def _smaller(name: str, axis: int, shrink: Callable[[int], int], case: Case) -> Case:
    sizes = getattr(case, name)
    if axis >= len(sizes) or sizes[axis] <= 1:
        return case
    return case.replace(**{name: with_item(sizes, axis, shrink(sizes[axis]))})


def _smaller_in_step(name: str, axis: int, shrink: Callable[[int], int], case: Case) -> Case:
    """A smaller window, and an input shorter by as much, so that the edges stay as they were."""
    smaller = _smaller(name, axis, shrink, case)
    if smaller is case or not geometry.has_axes(case):
        return case
    old, new = ((each.kernel[axis] - 1) * each.dilation[axis] for each in (case, smaller))
    lost = old - new
    return _cropped(smaller, 2 + axis, case.input_shape[2 + axis] - lost, from_end=False)


def _narrowed(axis: int, by: int, case: Case) -> Case:
    """Every wide number of an axis divided alike, as a huge pad holds only with its huge kernel."""
    if axis >= case.rank:
        return case

    def divided(numbers: tuple[int, ...], *positions: int) -> tuple[int, ...]:
        for at in positions if numbers else ():
            if numbers[at] >= max(by, _LEAST_WIDE):
                numbers = with_item(numbers, at, geometry.ceil_div(numbers[at], by))
        return numbers

    fields = {name: divided(getattr(case, name), axis) for name in PER_AXIS}
    narrower = case.replace(**fields, pads=divided(case.pads, axis, case.rank + axis))
    return _cropped(narrower, 2 + axis, divided(case.input_shape, 2 + axis)[2 + axis], False)


def _fewer_pads(axis: int, ends: tuple[int, ...], shrink: Callable[[int], int], case: Case) -> Case:
    pads = case.pads
    for position in [end * case.rank + axis for end in ends] if axis < case.rank else ():
        pads = with_item(pads, position, max(0, shrink(pads[position])))
    return case.replace(pads=pads)


def _even_pads(pick: Callable[[int, int], int], case: Case) -> Case:
    return case.replace(pads=tuple(map(pick, case.pads[: case.rank], case.pads[case.rank :])) * 2)


def _explicit_pads(case: Case) -> Case:
    if case.auto_pad == "NOTSET" or not geometry.has_axes(case):
        return case
    axes = geometry.axes(case)
    pads = tuple(axis.begin for axis in axes) + tuple(axis.end for axis in axes)
    return case.replace(auto_pad="NOTSET", ceil_mode=False, pads=pads)


def _batch_as_channels(case: Case) -> Case:
    batch, channels, *spatial = case.input_shape
    return case.replace(input_shape=(1, batch * channels, *spatial)) if batch > 1 else case


def _not_empty(case: Case) -> Case:
    shape = (1, 1, *(side or 1 for side in case.input_shape[2:]))
    return case if case.cells else refilled("positive", case.replace(input_shape=shape))


def retyped(dtype: str, case: Case) -> Case:
    """The same values in another dtype; the ends of the range become the ends of the new range."""
    if dtype not in case.definition.dtypes(bool(case.quantization)):
        return case
    if dtype in inputs.INTEGER_DTYPES and case.dtype not in inputs.INTEGER_DTYPES:
        return case.replace(dtype=dtype, input=None, fill="distinct", gradient=False).written_out()
    if case.quantization:
        case = case.replace(
            quantization=case.quantization._replace(zero_point=1, output_zero_point=1)
        )
    if case.input is None:
        return case.replace(dtype=dtype)
    old, new = inputs.RANGES[case.dtype], inputs.RANGES[dtype]
    ends = {old.lowest or math.nan: new.lowest, old.highest: new.highest}
    values = [ends.get(value, value) for value in case.input]
    return case.replace(dtype=dtype, input=inputs.numbers(inputs.cast(values, dtype)))


def refilled(fill: str, case: Case) -> Case:
    return case.replace(input=None, fill=fill).written_out()


def _revalued(change: Callable[[Array, Array], Array], case: Case) -> Case:
    """`change` gets the values, and which of them are ordinary: not zero, special or extreme."""
    if not case.input:
        return case
    values, limits = inputs.widened(case.values()).ravel(), inputs.RANGES[case.dtype]
    size = np.abs(values.astype(float))
    ordinary = (size > 0) & (size >= limits.smallest_normal) & (size < limits.highest * 0.7)
    with np.errstate(all="ignore"):
        return case.replace(input=inputs.numbers(inputs.cast(change(values, ordinary), case.dtype)))


def _counting(values: Array, ordinary: Array) -> Array:
    return np.where(ordinary, np.cumsum(ordinary), values)


def _ranked(values: Array, ordinary: Array) -> Array:
    """Small whole numbers, with the same signs, order and ties."""
    ranks = np.searchsorted(np.unique(np.abs(values[ordinary])), np.abs(values)) + 1
    return np.where(ordinary, np.sign(values) * ranks, values)


def _untied(values: Array, ordinary: Array) -> Array:
    ranks = np.argsort(np.argsort(np.abs(values), kind="stable")) + 1
    return np.where(ordinary | (values == 0), np.where(values < 0, -ranks, ranks), values)


def _replacing(unwanted: Callable[[Array, Array], Array]) -> Move:
    def change(values: Array, ordinary: Array) -> Array:
        fresh = np.cumsum(np.ones_like(values)) + np.abs(values[ordinary]).max(initial=0) // 1
        return np.where(unwanted(values, ordinary), fresh, values)

    return partial(_revalued, change)


def _requantized(change: Callable[[Quantization], Quantization]) -> Move:
    def move(case: Case) -> Case:
        return case.replace(quantization=case.quantization and change(case.quantization))

    return move


def _with_plain_option(number: int, step: int, case: Case) -> Case:
    """One of the op's own options, at its plainest value or at one of the next."""
    for name, values in list(case.definition.options.items())[number : number + 1]:
        for value in list(dict.fromkeys(values))[step : step + 1]:
            return case.replace(**{name: value})
    return case


def _option_moves() -> Iterator[Move]:
    yield (
        lambda case: case.replace(quantization=None, dtype="float32") if case.quantization else case
    )
    yield _requantized(lambda q: Quantization(1.0, q.zero_point, 1.0, q.zero_point))
    yield _requantized(lambda q: Quantization(1.0, 0, 1.0, 0))
    yield _requantized(lambda q: q._replace(zero_point=0, output_zero_point=0))
    yield _requantized(lambda q: q._replace(zero_point=0))
    yield _requantized(lambda q: q._replace(output_zero_point=q.zero_point))
    for ratio in 1.0, 2.0, 0.5:
        yield _requantized(lambda q, ratio=ratio: q._replace(scale=1.0, output_scale=ratio))  # type: ignore[misc]
    yield from (
        partial(_with_plain_option, number, step) for step in range(3) for number in range(2)
    )
    yield _set(clamp=None)
    yield _set(spelling=())
    for word in SPELLINGS:
        yield lambda case, word=word: case.replace(
            spelling=tuple(w for w in case.spelling if w != word)
        )  # type: ignore[misc]
    for flag in "unbatched", "ceil_mode":
        yield _set(**{flag: False})
    yield lambda case: case.replace(gradient=False, gradient_layout="contiguous")
    yield _set(gradient_layout="contiguous")
    yield _set(mismatch=None)
    yield _set(stray_index=None)
    yield _set(layout="contiguous")
    yield partial(retyped, "float32")
    yield lambda case: retyped("float16", case) if case.dtype == "bfloat16" else case
    # Over many cells, the other fills reach the ends of a narrow type.
    yield lambda case: refilled("ties", case) if case.input is None else case
    yield partial(refilled, "positive")
    yield _not_empty
    yield _explicit_pads
    yield _set(auto_pad="NOTSET")
    yield lambda case: case.replace(auto_pad=case.auto_pad.replace("LOWER", "UPPER"))
    yield lambda case: case.replace(dilation=(1,) * case.rank)
    yield lambda case: case.replace(pads=(0, 0) * case.rank)
    yield partial(_even_pads, min)
    yield partial(_even_pads, max)
    yield lambda case: case.replace(stride=(1,) * case.rank)
    yield lambda case: case.replace(kernel=(1,) * len(case.kernel))
    yield lambda case: case.replace(random_u=case.random_u[:1] * case.rank)


def _size_moves() -> Iterator[Move]:
    to_one, halved = (lambda _: 1), (lambda n: (n + 1) // 2)

    def less(number: int) -> int:
        """Not of a huge one: thousands of steps may work, and a backend may be slow at each."""
        return number - 1 if number < LEAST_HUGE else number

    for dimension in 0, 1:
        yield from (partial(_crop, dimension, "one", from_end) for from_end in (False, True))
    yield _batch_as_channels
    yield from (partial(_without_axis, axis, where) for axis in range(3) for where in (0, 1, 0.5))
    yield from (partial(_narrowed, axis, by) for axis in range(3) for by in (2**16, 2**8, 2))
    for amount in "one", "half", "stride", "cell":
        for dimension in range(5):
            yield from (partial(_crop, dimension, amount, from_end) for from_end in (False, True))
    for axis in range(3):
        for shrink in to_one, halved, less:
            for name in "kernel", "dilation":
                yield partial(_smaller_in_step, name, axis, shrink)
            for name in "kernel", "dilation", "stride", "output_size":
                yield partial(_smaller, name, axis, shrink)
        for ends in (0, 1), (0,), (1,):
            yield from (
                partial(_fewer_pads, axis, ends, shrink)
                for shrink in (lambda _: 0, lambda n: n // 2, less)
            )


def _value_moves() -> Iterator[Move]:
    yield partial(_revalued, lambda values, _: np.arange(1, values.size + 1))
    yield partial(_revalued, lambda values, _: np.arange(values.size, 0, -1))
    yield partial(_revalued, lambda values, _: -np.arange(1, values.size + 1))
    yield partial(_revalued, lambda values, _: np.full(values.size, values[0]))
    yield _replacing(lambda values, _: values != values)
    yield _replacing(lambda values, _: values == np.inf)
    yield _replacing(lambda values, _: values == -np.inf)
    yield _replacing(lambda values, ordinary: ~ordinary & np.isfinite(values))
    yield partial(_revalued, lambda values, _: np.where(values == -np.inf, np.inf, values))
    yield from (partial(_revalued, change) for change in (_counting, _untied, _ranked))
    yield partial(_revalued, lambda values, ordinary: np.where(ordinary, np.abs(values), values))


MOVES = (*neighbour_moves(), *_option_moves(), *_size_moves(), *_value_moves())
