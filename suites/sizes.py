"""What the blocks of chosen sizes share: windows of any size, dressed as a case of a space."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.fields import Quantization
from poolcheck.features.of_case import features
from poolcheck.suites import draws
from poolcheck.suites.axes import Given, Mode, sliding_case
from poolcheck.suites.choices import Choices

_TRIES = 48  # A narrow backend may take only one way in seven to reach a width.


def tuned_first(ranks: Sequence[Choices]) -> list[Choices]:
    """Most tuned code is for two axes."""
    return sorted(ranks, key=lambda choices: choices.rank != 2)


def first_drawable(
    choices: Choices, make: Callable[[], Case | None], most_work: float
) -> Case | None:
    """`make` draws anew each time. The work is that of a naive kernel."""
    for _ in range(_TRIES):
        case = make()
        if case and geometry.naive_work(case) <= most_work and draws.is_drawable(choices, case):
            return case
    return None


def windows_case(choices: Choices, axes: Sequence[Given], mode: Mode) -> Case:
    if mode.auto_pad != "NOTSET":
        axes = [(*axis[:4], 0, 0) for axis in axes]
    return sliding_case(choices.op.name, axes, mode)


def whole_case(choices: Choices, lengths: Sequence[int], sizes: Sequence[int]) -> Case:
    """A pool whose windows cover the input, and number `sizes` if its kind of windows can."""
    fields = choices.op.window_kind.fields_giving(lengths, sizes)
    return Case(choices.op.name, (1, 1, *lengths), **fields)


def dressed(
    pick: draws.Pick, choices: Choices, case: Case, planes: Sequence[int] = (), fill: str = ""
) -> Case:
    """With its options drawn, less those that could hide a wrong tap or a wrong plane."""
    case = draws.with_options(pick, choices, case)
    batch, channels, *lengths = case.input_shape
    if planes:
        batch, channels = planes
    elif not choices.space.required:
        batch, channels = 1, min(channels, 2)
    fill = fill or ("scattered" if case.dtype in inputs.INTEGER_DTYPES else "distinct")
    case = case.replace(
        input_shape=(max(batch, 1), channels, *lengths),
        unbatched=case.unbatched and batch == 1,
        fill=fill if choices.space.only("fill", [fill]) else case.fill,
        clamp=None if False in choices.clamps else case.clamp,
    )
    if case.layout == "expanded":
        case = case.replace(layout="contiguous")
    if (given := case.quantization) and not case.clamp:  # Another scale may saturate.
        plain = case.replace(quantization=Quantization(*given[:2], *given[:2]))
        return case if choices.space.refusal(plain, features(plain)) else plain
    return case


def in_main_type(choices: Choices, case: Case) -> Case:
    """A 16-bit float cannot count that far, and libraries tune their main type."""
    if case.dtype not in ("float16", "bfloat16"):
        return case
    return case.replace(dtype=choices.options["dtype"][0])
