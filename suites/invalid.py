"""The `invalid` suite: what must be refused, and the degenerate inputs that must not crash."""

from __future__ import annotations

from collections.abc import Iterator

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import activation_range
from poolcheck.cases.fields import Quantization
from poolcheck.cases.space import Space
from poolcheck.features.of_case import features
from poolcheck.ops import Variant
from poolcheck.suites.axes import Given, Mode, sliding_case
from poolcheck.suites.choices import Choices, choices_in
from poolcheck.suites.sizes import whole_case

_FINE = (4, 2, 1, 1, 0, 0)
# Length, kernel, stride, dilation and pads. One axis of a case is one of these.
_BROKEN = (
    *((4, kernel, 1, 1, 0, 0) for kernel in (0, -1)),
    *((4, 2, stride, 1, 0, 0) for stride in (0, -1)),
    *((4, 2, 1, dilation, 0, 0) for dilation in (0, -1)),
    *((4, 2, 1, 1, *pads) for pads in ((-1, -1), (-1, 0), (0, -1))),
    # No window fits: just, by far, for a division that truncates, and only through dilation.
    *((2, 3, 1, 1, 0, 0), (1, 7, 1, 1, 1, 1), (2, 3, 2, 1, 0, 0), (1, 5, 2, 1, 0, 0)),
    (2, 2, 1, 3, 0, 0),
    # Refused by torch alone: a pad above half the kernel, even if not above half the span.
    *((4, 2, 1, 1, 2, 2), (4, 1, 1, 1, 1, 1), (4, 3, 1, 2, 2, 2)),
    *((0, 2, 1, 1, 0, 0), (0, 2, 1, 1, 1, 1)),
)
_BROKEN_WITH_ONE_CELL = (
    *((4, 1, 1, 1, *pads) for pads in ((-1, 0), (0, -1), (-1, -1))),
    *((4, 1, stride, 1, 0, 0) for stride in (0, -1)),
    *((4, 1, 1, dilation, 0, 0) for dilation in (0, -1)),
    (0, 1, 1, 1, 0, 0),
)


def block(space: Space, variant: Variant) -> list[Case]:
    found = [case for choices in choices_in(space, variant) for case in _within(choices)]
    return [case for case in dict.fromkeys(found) if not space.refusal(case)]


def block_of_one_cell_windows(space: Space, variant: Variant, _: int) -> list[Case]:
    """The same broken arguments where a pool is a mere copy, and so may skip its checks."""
    found = [
        case
        for choices in choices_in(space, variant)
        if choices.op.windows == "sliding" and "invalid" not in choices.op.never_drawn
        for case in _with_one_cell_windows(choices)
    ]
    return [case for case in dict.fromkeys(found) if not space.refusal(case)]


def _with_one_cell_windows(choices: Choices) -> Iterator[Case]:
    rank, usual, fine = choices.rank, choices.modes[0], (4, 1, 1, 1, 0, 0)

    def plain(axes: list[Given], mode: Mode = usual) -> Case:
        return with_plainest_options(choices, sliding_case(choices.op.name, axes, mode))

    for broken in _BROKEN_WITH_ONE_CELL:
        for position in sorted({0, rank - 1}):
            yield plain([broken if axis == position else fine for axis in range(rank)])
    for auto_pad in "VALID", "SAME_UPPER":
        yield plain([(4, 1, 1, 1, 1, 1)] * rank, Mode(auto_pad))
    for name, value in choices.op.invalid_options:
        yield plain([fine] * rank).replace(**{name: value})


def with_plainest_options(choices: Choices, case: Case) -> Case:
    case = case.replace(**{name: values[0] for name, values in choices.options.items()})
    if choices.variant.quantized:
        case = case.replace(quantization=Quantization(0.5, 0, 0.5, 0))
    return case if False in choices.clamps else case.replace(clamp=activation_range(case, 0, 6))


def _within(choices: Choices) -> Iterator[Case]:
    """Each bad geometry with the plainest options on offer, and with each flag that there is."""
    geometries = _sliding(choices) if choices.op.windows == "sliding" else _by_output_size(choices)
    plain = [with_plainest_options(choices, case) for case in geometries]
    plain += [plain[0].replace(**{name: value}) for name, value in choices.op.invalid_options]
    plain = [case for case in plain if features(case).isdisjoint(choices.op.never_drawn)]
    yield from plain
    if True in choices.options.get("return_indices", ()):
        yield from (case.replace(return_indices=True) for case in plain)
    if True in choices.gradients and choices.options["dtype"][0] in inputs.FLOAT_DTYPES:
        yield from (case.replace(gradient=True) for case in plain[::3])


def _sliding(choices: Choices) -> Iterator[Case]:
    op, rank, mode = choices.op.name, choices.rank, choices.modes[0]
    yield sliding_case(op, [_FINE] * rank, mode)
    for broken in _BROKEN:
        for position in sorted({0, rank - 1}):
            axes = [broken if axis == position else _FINE for axis in range(rank)]
            yield sliding_case(op, axes, mode)
        yield sliding_case(op, [broken] * rank, mode._replace(ceil_mode=True))
    for auto_pad in "VALID", "SAME_UPPER", "SAME_LOWER":
        yield sliding_case(op, [(4, 3, 1, 1, 1, 1)] * rank, Mode(auto_pad))
        yield sliding_case(op, [(4, 2, 0, 1, 0, 0)] * rank, Mode(auto_pad))
    yield sliding_case(op, [(2, 3, 1, 1, 0, 0)] * rank, Mode("VALID"))
    yield sliding_case(op, [_FINE] * rank, Mode("VALID", ceil_mode=True))  # Paddle refuses it.
    for planes in (1, 0), (0, 2):
        yield sliding_case(op, [_FINE] * rank, mode, planes)


def _by_output_size(choices: Choices) -> Iterator[Case]:
    rank, twos = choices.rank, (2,) * choices.rank
    plain = whole_case(choices, (4,) * rank, twos)
    for planes in (1, 1), (1, 0), (0, 2):
        yield plain.replace(input_shape=(*planes, *(4,) * rank))
    yield plain.replace(input_shape=(1, 1, *(3,) * (rank - 1), 0))
    small = whole_case(choices, (3,) * rank, twos)
    for size in (0, -1) if plain.output_size else ():
        yield small.replace(output_size=(*twos[1:], size))
        yield small.replace(output_size=(size,) * rank)
    for fields in plain.windows.broken_fields():
        yield plain.replace(**fields)
