"""Drawing one case: an edge class of geometry, at a size at which kernels switch code."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import ACTIVATIONS, activation_range, stored_clamp
from poolcheck.cases.fields import Quantization
from poolcheck.features.of_case import features
from poolcheck.suites.axes import Given, Mode, sliding_case
from poolcheck.suites.choices import Choices, Edge, with_planes

Choice = TypeVar("Choice")

SIZES = ("channels", "rows", "deep", "favoured channels", "favoured rows", "medium", "long")
# On both sides of the vector widths 4, 8, 16, 32 and 64.
_WIDTHS = (3, 4, 4, 5, 7, 8, 8, 9, 12, 15, 16, 16, 16, 17, 24, 31, 32, 32, 33, 63, 64, 65)
# Kernel, stride and pad.
_FAVOURED = (
    *((2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 2, 1), (3, 2, 0), (3, 1, 1), (3, 1, 0), (2, 1, 0)),
    *((3, 3, 0), (4, 4, 0), (5, 1, 2), (7, 2, 3)),
)
# By rank, the sides of a window. An 8-bit counter wraps at 256 taps, where a bfloat16 sum of ones
# stalls too; a float16 one does at 2,048.
_SIDES = {
    "medium": ((6, 7, 8, 9, 10, 27, 33, 70), (6, 6, 7, 8, 9, 10), (3, 4, 5, 6)),
    "broad": ((7, 8, 9, 10), (7, 8, 9, 10), (4, 5)),  # As Paddle2ONNX's own test draws them.
    "long": ((256, 257, 300, 520, 2500), (16, 17, 18, 23, 52), (7, 7, 8, 14)),
}
_DEEP = (range(8, 20), range(5, 13), range(5, 10))
# Every float type holds most of these exactly. The last two are rounded, and the last may become 1.
_SAMPLES = (0.5, 0.25, 0.75, 0.125, 0.875, 0.390625, 0.640625, 0.015625, 0.984375, 0.3, 0.999)
_MOST_TAPS = 12_000  # Outputs times window: a backend may be a naive loop in Python.
_TRIES = 24
# What `requires` demands may be rare among the draws. If so many show none, there is none.
_TRIES_FOR_REQUIRED = 400


class Pick(Protocol):
    def __call__(self, choices: Sequence[Choice], /) -> Choice: ...


def seeded(seed: str) -> Pick:
    """Python promises the stream of `random()`, and not that of `choice`."""
    chance = random.Random(seed).random

    def pick(choices: Sequence[Choice], /) -> Choice:
        return choices[int(chance() * len(choices))]

    return pick


def draw(pick: Pick, choices: Choices, size: str = "", edge: Edge | None = None) -> Case | None:
    """A valid case within the space, of that size and edge if there is one."""
    if not choices.space.required:
        return _tried(pick, choices, size, edge, _TRIES)
    return _tried(pick, choices, size, edge, _TRIES_FOR_REQUIRED) if _has_any(choices) else None


@lru_cache(maxsize=256)
def _has_any(choices: Choices) -> bool:
    pick = seeded("required")
    return any(_tried(pick, choices, size, None, _TRIES_FOR_REQUIRED) for size in ("", *SIZES))


def _tried(pick: Pick, choices: Choices, size: str, edge: Edge | None, tries: int) -> Case | None:
    for attempt in range(tries):
        if attempt > _TRIES:
            size = pick(("", *SIZES))
        elif attempt == _TRIES // 3:
            size, edge = "", None
        case = _DRAWS[choices.op.windows](pick, choices, size, edge)
        case = with_options(pick, choices, case, size)
        if is_drawable(choices, case) and (not size or _taps(case) <= _MOST_TAPS):
            return case
    return None


def is_drawable(choices: Choices, case: Case) -> bool:
    present = features(case)
    allowed = "invalid" not in present and choices.forbidden.isdisjoint(present)
    return allowed and not choices.space.refusal(case, present)


def _taps(case: Case) -> int:
    return max(case.cells, math.prod(geometry.output_shape(case)) * geometry.window_taps(case))


def _sliding(pick: Pick, choices: Choices, size: str, edge: Edge | None) -> Case:
    mode, rank = edge.mode if edge else pick(choices.modes), choices.rank
    edges = choices.edges[mode]
    # Mostly one clear edge among plain axes; else two edges, or any mixture.
    mixture = pick(range(8))
    first = (
        edge.axes if edge else pick(edges).axes if mixture < 6 else pick(choices.any_class[mode])
    )
    axes = [pick(first)]
    while len(axes) < rank:
        others = edges[0] if mixture < 4 else pick(edges)
        axes.insert(pick(range(len(axes) + 1)), pick(others.axes[:40]))
    if size.startswith("favoured"):
        axes = [_favoured(pick, mode, pick(_FAVOURED[: 12 if rank < 3 else 9]))] * rank
    elif size == "blocked" or "unlike axes" in choices.forbidden or pick(range(5)) == 4:
        axes = [pick(first)] * rank  # Square, as most networks have it, and as a scalar spells it.
    if size in _SIDES:
        side = pick(_SIDES[size][rank - 1])
        axes = [_with_kernel(axis, side, mode) for axis in axes]
    more = [pick((0, 0, 0, 0, 1, 2, 3, 7)[: 9 - rank]) for _ in axes]
    if size.endswith("rows"):
        more[-1] = pick(_WIDTHS) - geometry.resolve(axes[-1], *mode, False).size
    elif size == "deep":
        more = [pick(_DEEP[rank - 1]) - geometry.resolve(a, *mode, False).size for a in axes]
    elif size == "broad":
        more = [pick((2, 3)) for _ in axes]
    elif size:
        more = [min(extra, size != "blocked") for extra in more]
    # Whole strides more add windows in the middle, and leave both edges as they were.
    axes = [(a[0] + max(extra, 0) * a[2], *a[1:]) for a, extra in zip(axes, more, strict=True)]
    return sliding_case(choices.op.name, axes, mode)


def _favoured(pick: Pick, mode: Mode, window: tuple[int, int, int]) -> Given:
    kernel, stride, pad = window
    if mode.auto_pad != "NOTSET":
        pad = 0
    return kernel - 2 * pad + pick(range(stride)), kernel, stride, 1, pad, pad


def _with_kernel(axis: Given, side: int, mode: Mode) -> Given:
    """A wider window, over an input that is longer by as much."""
    length, kernel, stride, dilation, begin, end = axis
    if mode.auto_pad.startswith("SAME"):  # Or it would have a window for nearly every cell.
        stride = max(stride, side - side // 3)
    return max(1, length + (side - kernel) * dilation), side, stride, dilation, begin, end


def _adaptive(pick: Pick, choices: Choices, size: str, _: Edge | None) -> Case:
    rank, whole = choices.rank, choices.op.windows == "global"
    counts = (
        [1] if whole else choices.space.values.get("output_size", range(1, (10, 7, 5)[rank - 1]))
    )
    sizes = [pick(counts) for _ in range(rank)]
    if size in _SIDES or size.endswith(("channels", "blocked")):
        sizes = [pick(counts[: 4 - (size == "long") * 2 - (rank == 3)]) for _ in range(rank)]
    if size == "deep" and not whole:
        sizes = [pick(_DEEP[rank - 1]) for _ in range(rank)]
    if size.endswith("rows") and not whole:
        sizes[-1] = pick(_WIDTHS)
    if "unlike axes" in choices.forbidden or pick(range(4)) == 3:
        sizes = [min(sizes)] * rank
    if size in _SIDES:
        side = pick(_SIDES[size][rank - 1])
        lengths = [n * side + pick((0, 0, 1, n - 1)) for n in sizes]
    elif whole:
        lengths = [pick((7, *range(1, (20, 9, 5)[rank - 1]))) for _ in sizes]
        lengths[-1] = pick(_WIDTHS) if size.endswith("rows") else lengths[-1]
    elif pick(range(3)) == 0 or "uneven windows" in choices.forbidden:
        lengths = [n * pick((1, 2, 2, 3)) for n in sizes]
    else:
        lengths = [pick(range(1, n * (4 - rank // 2) + 2)) for n in sizes]
    fields = choices.op.window_kind.fields_giving(lengths, sizes)
    return Case(choices.op.name, (1, 1, *lengths), **fields)


def _fractional(pick: Pick, choices: Choices, size: str, edge: Edge | None) -> Case:
    """The output sizes of an adaptive pool, with a kernel and some cells to spare."""
    counts, rank = _adaptive(pick, choices, size, edge).output_size, choices.rank
    if pick(range(4)):  # Most pools have several windows on each axis.
        counts = tuple(count + 2 if count < 3 and size not in _SIDES else count for count in counts)
    sides = _SIDES[size][rank - 1] if size in _SIDES else (1, 2, 2, 2, 3, 3, 4)
    kernel = [pick(choices.space.values.get("kernel", sides)) for _ in counts]
    samples = [pick(_SAMPLES) for _ in counts]
    if "unlike axes" in choices.forbidden or pick(range(2)):
        kernel = kernel[:1] * rank
    if "unlike samples" in choices.forbidden or pick(range(3)) == 0:
        samples = samples[:1] * rank
    spare = [pick((0, 1, 1, 2, 3, n // 2 + 1, n - 1, n + 1, 2 * n + 1)) for n in counts]
    lengths = [k + n - 1 + more for k, n, more in zip(kernel, counts, spare, strict=True)]
    fields: dict[str, Any] = {"kernel": tuple(kernel), "random_u": tuple(samples)}
    return Case(choices.op.name, (1, 1, *lengths), output_size=counts, **fields)


# By the kind of windows, what draws them.
_DRAWS = {
    "sliding": _sliding,
    "adaptive": _adaptive,
    "global": _adaptive,
    "fractional": _fractional,
}


def with_options(pick: Pick, choices: Choices, case: Case, size: str = "") -> Case:
    """The same windows, with everything else drawn."""
    fields: dict[str, Any] = {name: pick(values) for name, values in choices.options.items()}
    planes = pick(choices.planes if not size else choices.planes[:12])
    if size.endswith("channels"):
        planes = pick((1, 1, 1, 2)), pick(_WIDTHS)
    if size == "blocked":  # Libraries keep such kernels for their main type.
        planes, fields["dtype"] = (1, pick((16, 16, 16, 32))), choices.options["dtype"][0]
    fields |= with_planes(planes, case.input_shape[2:])
    floats = fields["dtype"] in inputs.FLOAT_DTYPES
    fills = choices.fills[floats]
    if size == "long" and floats and pick(range(2)) and "fractions" in fills:
        fills = ["fractions"]  # Rounding shows only where every bit is in use.
    if choices.variant.quantized:
        fields["quantization"] = _quantization(pick, choices, fields["dtype"])
    gradient = floats and pick(choices.gradients)
    spelling = pick(choices.spellings)
    fields |= {"input": None, "fill": pick(fills), "gradient": gradient, "spelling": spelling}
    case = case.replace(**fields, clamp=None)
    # No pick is spent where no clamp is offered: baselines pin those draws.
    if True in choices.clamps and pick(choices.clamps):
        return case.replace(clamp=_clamp(pick, choices, case), gradient=False)
    return case


def _clamp(pick: Pick, choices: Choices, case: Case) -> tuple[float, float]:
    """As ReLU, ReLU6 or ReLU_N1_TO_1 give it, or between two values of the input."""
    lowest, highest = stored_clamp(case)
    if pick(range(2)) and "other clamp" not in choices.forbidden:
        values = inputs.widened(inputs.generate(case.fill, min(case.cells, 64), case.dtype))
        finite = sorted(value for value in values.tolist() if math.isfinite(value)) or [0]
        low, high = sorted((pick(finite), pick(finite)))
        return pick(((low, high), (low, high), (low, highest), (lowest, high)))
    return activation_range(case, *pick(list(ACTIVATIONS.values())))


def _quantization(pick: Pick, choices: Choices, dtype: str) -> Quantization:
    lowest, highest = (int(end) for end in inputs.RANGES[dtype][:2])
    middle = (lowest + highest + 1) // 2
    zeros = (0, 0, lowest, middle, middle, 1, 10, lowest + 100, highest)
    scale = pick((1.0, 0.5, 0.1, 0.0235, 0.0078125, 3.7, 0.0003))
    zero = pick(zeros[: 1 if "zero point" in choices.forbidden else None])
    if "requantized" in choices.forbidden or pick(range(2)) == 0:
        return Quantization(scale, zero, scale, zero)
    # Halving makes ties, and a finer step saturates.
    output_scale = float(f"{scale * pick((1, 2, 0.5, 0.25, 0.7, 3.3, 0.05)):.6g}")
    return Quantization(scale, zero, output_scale, pick((zero, *zeros)))


def in_other_fills(pick: Pick, choices: Choices, case: Case, count: int) -> list[Case]:
    """The case and its like on other inputs, which a run can stack into one call."""
    fills = list(dict.fromkeys(choices.fills[case.dtype in inputs.FLOAT_DTYPES]))
    fills = [fill for fill in fills if fill != case.fill]
    while len(fills) >= count:
        fills.remove(pick(fills))
    others = [case.replace(fill=fill) for fill in fills]
    if not choices.minds_values:
        return [case, *others]
    return [case, *(other for other in others if is_drawable(choices, other))]
