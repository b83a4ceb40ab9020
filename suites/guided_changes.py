"""How the next guided case is made from a kept one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.suites import draws
from poolcheck.suites.choices import Choices, choices_in
from poolcheck.suites.crossed_levels import clamp_of, fills_for, with_dtype

_FIRST_CASES = 12  # Of each op and rank.
_SMALL_NUMBERS = (1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9)
_VECTOR_NUMBERS = (4, 7, 8, 9, 12, 15, 16, 17, 24, 25, 31, 32, 33)
# Larger constants are limits of types or addresses, and the blind cases go past those.
_LARGEST_CONSTANT = 2**14
# Small calls are quick. A case with a large number may have a few taps for each of that number.
_MOST_WORK, _WORK_A_LARGE_NUMBER = 3000, 9
_BYTE, _MOST_STRETCHED_WORK = 256, 20_000
_OF_AN_AXIS = {
    True: ("length", "length", "output", "kernel", "stride", "dilation", "begin", "end"),
    False: ("length", "output"),
}


class Changer:
    """It knows what the backend offers, and the constants that its kernel has compared against."""

    def __init__(self, space: Space, pick: draws.Pick) -> None:
        self._pick = pick
        self._choices = {
            (variant, choices.rank): choices
            for variant in space.variants
            for choices in choices_in(space, variant)
        }
        self._constants: set[int] = set()
        self._learnt_numbers = list(_VECTOR_NUMBERS)
        self._changes: tuple[Callable[[Case], Case], ...] = (
            *[self._new_number] * 8,
            *[self._new_channels] * 3,
            *[self._related_numbers] * 2,
            *(self._new_mode, self._new_mode, self._new_fill, self._new_fill, self._new_clamp),
            *(self._new_option, self._new_op_or_type),
        )

    def first_cases(self) -> Iterator[Case]:
        for _ in range(_FIRST_CASES):
            for choices in self._choices.values():
                if case := draws.draw(self._pick, choices):
                    yield self._new_fill(case.replace(spelling=(), unbatched=False))

    def is_offered(self, case: Case) -> bool:
        return draws.is_drawable(self._choices_of(case), case)

    def learn(self, case: Case, constants: Iterable[int]) -> list[Case]:
        """Take in the constants that a case was compared against, and return cases to try next.

        Nothing says which number met a constant, so each of the case's numbers is put at it, and
        just past it.
        """
        new = sorted(set(constants) - self._constants)
        self._constants.update(new)
        trials: list[Case] = []
        for constant in (n for n in new if max(_SMALL_NUMBERS) <= n <= _LARGEST_CONSTANT):
            self._learnt_numbers += [constant - 1, constant, constant + 1, 2 * constant + 1]
            for name, axis in dict.fromkeys(self._numbers_of(case)):
                at_and_past = (_with_number(case, name, axis, constant + n) for n in (0, 1))
                trials += map(self._fitted, at_and_past)
        return trials

    def stretched(self, case: Case) -> Iterator[Case]:
        """With each of its sizes in turn past what a byte holds, and all else as it is."""
        same_tail = _BYTE + 1 + (case.input_shape[1] - 1) % 32
        for name, axis in dict.fromkeys(self._numbers_of(case)):
            if name in ("batch", "channels", "output", "kernel", "stride"):
                number = same_tail if name == "channels" else _BYTE + 2
                larger = _with_a_window(_with_number(case, name, axis, number))
                if max(larger.cells, geometry.naive_work(larger)) <= _MOST_STRETCHED_WORK:
                    yield larger

    def changed(self, case: Case) -> Case:
        """With one to five fields changed."""
        for _ in range(self._pick((1, 2, 2, 3, 3, 4, 5))):
            case = self._pick(self._changes)(case)
        return self._fitted(case)

    def _choices_of(self, case: Case) -> Choices:
        return self._choices[case.variant, case.rank]

    def _numbers_of(self, case: Case) -> list[tuple[str, int]]:
        """The names of the numbers that may change, each with its axis."""
        choices, names = self._choices_of(case), _OF_AN_AXIS[case.is_sliding]
        fixed = {"dilation"} if len(choices.numbers.dilation) == 1 else set()
        fixed |= choices.forbidden & {"dilation"}
        fixed |= {"begin", "end"} if case.auto_pad != "NOTSET" else set()
        along = [(name, axis) for name in names if name not in fixed for axis in range(case.rank)]
        return [("batch", 0), ("channels", 0), ("taps", 0), *along]

    def _new_number(self, case: Case) -> Case:
        pick = self._pick
        name, axis = pick(self._numbers_of(case))
        if name in ("begin", "end"):
            return _with_number(case, name, axis, pick((0, 0, 1, 1, 2, case.kernel[axis] - 1)))
        if pick(range(3 if name in ("length", "output", "taps") else 10)) == 0:
            return _with_number(case, name, axis, self._large_number())
        return _with_number(case, name, axis, pick(_SMALL_NUMBERS))

    def _new_channels(self, case: Case) -> Case:
        """Most tuned code switches on the channels, and has a tail after its whole vectors."""
        small, large = self._pick(_SMALL_NUMBERS), self._large_number()
        return _with_number(case, "channels", 0, self._pick((small, large, large, large + small)))

    def _large_number(self) -> int:
        """The smaller of two, as a large case costs as much as many small ones."""
        return min(self._pick(self._learnt_numbers), self._pick(self._learnt_numbers))

    def _related_numbers(self, case: Case) -> Case:
        """Fast paths compare a case's numbers with each other, as well as with constants."""
        if not case.is_sliding:
            return self._new_number(case)
        axis, other = self._pick(range(case.rank)), self._pick(range(case.rank))
        length = case.input_shape[2 + axis]
        ways = (
            {"stride": case.kernel[axis]},
            {"kernel": length},
            {"kernel": case.kernel[other], "stride": case.stride[other]},
            {"length": max(length + self._pick((-1, 1)), 1)},
            {"length": 1, "kernel": 1, "stride": 1, "dilation": 1, "begin": 0, "end": 0},
        )
        for name, number in self._pick(ways).items():
            case = _with_number(case, name, axis, number)
        return case

    def _new_mode(self, case: Case) -> Case:
        if not case.is_sliding:
            return self._new_number(case)
        auto_pad, ceil_mode = self._pick(self._choices_of(case).modes)
        pads = case.pads if auto_pad == "NOTSET" else (0, 0) * case.rank
        return case.replace(auto_pad=auto_pad, ceil_mode=ceil_mode, pads=pads)

    def _new_fill(self, case: Case) -> Case:
        choices = self._choices_of(case)
        fills = fills_for(choices, case.dtype, math.prod(case.input_shape[:2]))
        if self._pick(range(5)) == 0:
            fills = choices.fills[case.dtype in inputs.FLOAT_DTYPES]
        return case.replace(fill=self._pick(fills))

    def _new_clamp(self, case: Case) -> Case:
        if not self._pick(self._choices_of(case).clamps):
            return case.replace(clamp=None)
        clamp = clamp_of(self._pick, case, is_activation=self._pick((False, True)))
        return case.replace(clamp=clamp, gradient=False)

    def _new_option(self, case: Case) -> Case:
        choices = self._choices_of(case)
        name = self._pick(["layout", "gradient", *choices.op.options])
        if name != "gradient":
            return case.replace(**{name: self._pick(choices.options[name])})
        is_differentiable = case.dtype in inputs.FLOAT_DTYPES and not case.clamp
        return case.replace(gradient=is_differentiable and self._pick(choices.gradients))

    def _new_op_or_type(self, case: Case) -> Case:
        """The same windows, as two ops often share the conditions of their fast paths."""
        kind = case.definition.windows
        alike = [c for c in self._choices.values() if (c.rank, c.op.windows) == (case.rank, kind)]
        choices = self._pick(alike)
        unset = {name: getattr(Case, name) for name in case.definition.options}
        options = {name: choices.options[name][0] for name in choices.op.options}
        other = case.replace(op=choices.op.name, **unset | options)
        other = with_dtype(self._pick, choices, other, self._pick(choices.options["dtype"]))
        return self._new_clamp(other)

    def _fitted(self, case: Case) -> Case:
        """With an input long enough for a window, and halved numbers until the call is quick."""
        case = _with_a_window(case)
        largest = max(*case.input_shape, *case.kernel, geometry.window_taps(case))
        most_work = max(_MOST_WORK, _WORK_A_LARGE_NUMBER * min(largest, _LARGEST_CONSTANT))
        while max(case.cells, geometry.naive_work(case)) > most_work:
            case = self._halved(case)
        return case

    def _halved(self, case: Case) -> Case:
        """One of its numbers, and mostly one that it has not been kept for: not the largest."""
        numbers = [("batch", 0, case.input_shape[0]), ("channels", 0, case.input_shape[1])]
        for axis, size in enumerate(geometry.output_shape(case)[2:]):
            numbers.append(("output", axis, size))
            if case.is_sliding:
                numbers.append(("whole kernel", axis, geometry.axes(case)[axis].span))
            if size == 1:
                numbers.append(("length", axis, case.input_shape[2 + axis]))
        large = sorted((each for each in numbers if each[2] > 1), key=lambda each: each[2])
        name, axis, number = self._pick(large[:-1] * 3 + large)
        return _with_number(case, name, axis, number // 2)


def _with_a_window(case: Case) -> Case:
    for at, axis in enumerate(geometry.axes(case) if case.is_sliding else ()):
        if axis.size < 1:
            case = _with_number(case, "output", at, 1)
    return case


def _with_number(case: Case, name: str, axis: int, number: int) -> Case:
    match name:
        case "batch" | "channels" | "length":
            at = {"batch": 0, "channels": 1, "length": 2 + axis}[name]
            return _with_item(case, "input_shape", at, number)
        case "begin" | "end":
            return _with_item(case, "pads", axis + case.rank * (name == "end"), number)
        case "output" if case.is_sliding:
            return _with_number(case, "length", axis, _length_for(case, axis, number))
        case "output":
            return _with_item(case, "output_size", axis, number) if case.output_size else case
        case "whole kernel":  # With no dilation or pad, so that the axis is sure to get cheaper.
            for each, value in ("kernel", number), ("dilation", 1), ("begin", 0), ("end", 0):
                case = _with_number(case, each, axis, value)
            return _with_number(case, "length", axis, min(number, case.input_shape[2 + axis]))
        case "taps":  # They are shared out over the last two axes, as evenly as they divide.
            rows = max(n for n in range(1, math.isqrt(number) + 1) if number % n == 0)
            sides = [number] if case.rank == 1 else [*[1] * (case.rank - 2), rows, number // rows]
            for at, side in enumerate(sides):
                case = _with_number(case, "kernel" if case.is_sliding else "length", at, side)
            return case
    return _with_item(case, name, axis, number)


def _with_item(case: Case, field: str, at: int, number: int) -> Case:
    items = getattr(case, field)
    return case.replace(**{field: (*items[:at], number, *items[at + 1 :])})


def _length_for(case: Case, at: int, windows: int) -> int:
    """The length with so many windows, whose last window ends as the present last one does."""
    axis = geometry.axes(case)[at]
    return max(axis.length + (windows - axis.size) * axis.stride, 1)
