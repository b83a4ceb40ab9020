"""Runs of consecutive cases that differ in one field each, for an operator that is reused.

A library creates an operator once and reshapes it for each call, and may overlook one argument
that has changed. Say that it keeps its table of input addresses whenever the height and the width
are as before. Drawn cases nearly always differ in those, so only two calls in a row that differ in
the channels alone show the fault. A block's cases run in order in one worker.

A run changes each field in turn, and then changes each back. So every field both grows and shrinks
on its own, and no case comes twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import activation_range
from poolcheck.cases.space import Space
from poolcheck.ops import Variant
from poolcheck.suites import draws, invalid, sizes
from poolcheck.suites.choices import Choices, choices_in

BLOCK_CASES = 70  # Roughly.


class _Change(NamedTuple):
    field: str
    value: Any
    positions: tuple[int, ...] = ()  # Of the items that get the value, if the field is a list.

    def applied(self, case: Case) -> Case:
        value = self.value
        if self.positions:
            items = enumerate(getattr(case, self.field))
            value = tuple(self.value if at in self.positions else item for at, item in items)
        return case.replace(**{self.field: value})

    def reverse(self, case: Case) -> _Change:
        """What undoes it, once it has been applied to this case."""
        before = getattr(case, self.field)
        return self._replace(value=before[self.positions[0]] if self.positions else before)


def block(space: Space, variant: Variant, index: int) -> list[Case]:
    """One run from a plain case, and one from a drawn case. The ranks take turns, a block each."""
    ranks = sizes.tuned_first(choices_in(space, variant))
    if not ranks:
        return []
    choices, pick = ranks[index % len(ranks)], draws.seeded(f"reuse {variant} {index}")
    starts = [_plain_case(choices), draws.draw(pick, choices, "blocked")]
    cases: list[Case] = []
    for start in filter(None, starts):
        start = sizes.dressed(pick, choices, start, (1, pick((3, 8))))
        start = sizes.in_main_type(choices, start).replace(gradient=False, unbatched=False)
        if draws.is_drawable(choices, start):
            cases += _run_from(start, choices)
    return cases


def _plain_case(choices: Choices) -> Case:
    if choices.op.windows == "sliding":
        case = sizes.windows_case(choices, [(5, 3, 2, 1, 0, 0)] * choices.rank, choices.modes[0])
    else:
        case = sizes.whole_case(choices, [6] * choices.rank, [2] * choices.rank)
    return invalid.with_plainest_options(choices, case)


def _run_from(case: Case, choices: Choices) -> Iterator[Case]:
    """A change that would leave what the backend offers is passed over."""
    yield case
    changes = list(_changes(case, choices))
    reverses = []
    for change in changes:
        if _is_step(choices, case, changed := change.applied(case)):
            reverses.append(change.reverse(case))
            yield (case := changed)
    for change in reverses:
        if _is_step(choices, case, changed := change.applied(case)):
            yield (case := changed)


def _is_step(choices: Choices, case: Case, changed: Case) -> bool:
    return changed != case and geometry.has_axes(changed) and draws.is_drawable(choices, changed)


def _changes(case: Case, choices: Choices) -> Iterator[_Change]:
    rank = case.rank
    for at, side in enumerate(case.input_shape):
        yield _Change("input_shape", side + (8 if at == 1 else 1 if at == 0 else 2), (at,))
    yield _Change("fill", "negative")
    is_square = "unlike axes" in choices.forbidden
    for axes in [tuple(range(rank))] if is_square else [(axis,) for axis in range(rank)]:
        for field in "kernel", "stride", "output_size", "dilation":
            if field in case.definition.fields:
                yield _Change(field, getattr(case, field)[axes[0]] + 1, axes)
        if case.is_sliding:
            ends = tuple(rank + axis for axis in axes)
            for positions in [axes + ends] if "uneven pads" in choices.forbidden else [axes, ends]:
                yield _Change("pads", int(not case.pads[positions[0]]), positions)
    if case.is_sliding:
        yield _Change("ceil_mode", not case.ceil_mode)
        yield _Change("auto_pad", "VALID" if case.auto_pad == "SAME_UPPER" else "SAME_UPPER")
    if given := case.quantization:
        yield _Change("quantization", given._replace(zero_point=3, output_zero_point=3))
        yield _Change("quantization", given._replace(output_scale=given.output_scale * 2))
    if not case.quantization and not case.clamp:
        is_float = case.dtype in inputs.FLOAT_DTYPES
        alike = [d for d in choices.options["dtype"] if (d in inputs.FLOAT_DTYPES) == is_float]
        yield _Change("dtype", next((d for d in alike if d != case.dtype), case.dtype))
    for field in "layout", *case.definition.options:
        others = [value for value in choices.options[field] if value != getattr(case, field)]
        yield from (_Change(field, value) for value in others[:1])
    if True in choices.clamps:
        yield _Change("clamp", activation_range(case, *((0, 6) if not case.clamp else (-1, 1))))
