"""Tensors as programs pass them, and arguments and tensors that must be refused."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.fields import WrongSize
from poolcheck.cases.limits import MAX_NUMBER
from poolcheck.cases.space import Space
from poolcheck.features.of_case import features
from poolcheck.ops import Variant
from poolcheck.suites import draws, invalid, sizes
from poolcheck.suites.axes import sliding_case
from poolcheck.suites.choices import Choices, choices_in

_CASES_A_WAY = 6
_FINE = (4, 2, 2, 1, 0, 0)


def ways_in(space: Space) -> list[dict[str, Any]]:
    """The changes of a case that the space has only by naming them."""
    ways: list[dict[str, Any]] = [{"layout": view} for view in space.only("layout", inputs.VIEWS)]
    ways += [
        {"gradient_layout": layout, "gradient": True}
        for layout in space.only("gradient_layout", inputs.ALL_LAYOUTS[1:])
    ]
    ways += [
        {"spelling": (word,), "gradient": False}
        for word in space.only("spelling", ("short_lists", "strided_out"))
    ]
    return ways


def block(space: Space, variant: Variant, index: int) -> list[Case]:
    ranks, pick = choices_in(space, variant), draws.seeded(f"tensors {variant} {index}")
    found = []
    for way, turn in itertools.product(ways_in(space), range(_CASES_A_WAY if ranks else 0)):
        choices = ranks[turn % len(ranks)]
        if case := draws.draw(pick, choices):
            # A layout says nothing of a single plane.
            planes = pick(((2, 3), (2, 1), (1, 3), (1, 8))) if turn else (2, 2)
            case = sizes.dressed(pick, choices, case, planes).replace(**way)
            has_gradient = case.definition.has_gradient and case.dtype in inputs.FLOAT_DTYPES
            if (has_gradient or not case.gradient) and draws.is_drawable(choices, case):
                found.append(case)
    return list(dict.fromkeys(found))


def block_of_short_lists(space: Space, variant: Variant, _: int) -> list[Case]:
    """A list can be short only if all axes are alike, which few drawn cases are."""
    found = (
        invalid.with_plainest_options(
            choices, sliding_case(variant.op, [_FINE] * choices.rank, choices.modes[0], (1, 1))
        ).replace(spelling=("short_lists",))
        for choices in choices_in(space, variant)
        if choices.op.windows == "sliding"
    )
    return [case for case in found if not space.refusal(case)]


def block_to_refuse(space: Space, variant: Variant, _: int) -> list[Case]:
    found = (
        case
        for choices in choices_in(space, variant)
        for case in (*_wrong_tensors(choices), *_wrapping_windows(choices))
    )
    return [case for case in dict.fromkeys(found) if not space.refusal(case)]


def _wrong_tensors(choices: Choices) -> Iterator[Case]:
    op, rank = choices.op, choices.rank
    if op.windows == "sliding":
        case = sliding_case(op.name, [_FINE] * rank, choices.modes[0], (2, 2))
    else:
        case = sizes.whole_case(choices, [4] * rank, [2] * rank).replace(
            input_shape=(2, 2, *[4] * rank)
        )
    case = invalid.with_plainest_options(choices, case)
    if op.inverts and choices.space.only("stray_index", [True]):
        cells = math.prod(case.input_shape[2:])
        # The last wraps to a cell of the plane, in 32 bits.
        yield from (case.replace(stray_index=index) for index in (-1, cells, 2**20, 2**32))
    differentiable = op.has_gradient and case.dtype in inputs.FLOAT_DTYPES
    if not differentiable or not choices.space.only("mismatch", [True]):
        return
    shape = geometry.output_shape(case)
    for tensor in ("gradient", "indices") if case.is_max else ("gradient",):
        # An adaptive average's backward op learns the output size from the gradient.
        for axis in range(len(shape) if case.is_sliding or case.is_max else 2):
            for size in 0, shape[axis] - 1, shape[axis] + 1:
                yield case.replace(gradient=True, mismatch=WrongSize(tensor, axis, size))


def _wrapping_windows(choices: Choices) -> Iterator[Case]:
    """No window fits, unless its span wraps to one that does."""
    if choices.op.windows != "sliding" or choices.op.inverts:
        return
    modes = [mode for mode in choices.modes if not mode.auto_pad.startswith("SAME")]
    limit = choices.space.limit or MAX_NUMBER
    windows = [(2**bits + 2, 1) for bits in (8, 16, 32)]
    windows += [(2**bits + 1, 2**bits) for bits in (8, 16, 32)]
    for (kernel, dilation), mode in itertools.product(windows, modes[:1]):
        axes = [*[_FINE] * (choices.rank - 1), (4, kernel, 1, dilation, 0, 0)]
        if "unlike axes" in choices.forbidden:
            axes = axes[-1:] * choices.rank
        case = invalid.with_plainest_options(choices, sliding_case(choices.op.name, axes, mode))
        if kernel <= limit and "invalid" in features(case):
            yield case
