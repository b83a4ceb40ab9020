"""Small pools with a Pad before them, or with a second pool, a Relu or a Clip after them."""

from __future__ import annotations

import itertools
import math

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.neighbour_steps import Neighbours
from poolcheck.cases.neighbours import RELU
from poolcheck.cases.space import Space
from poolcheck.cases.validity import validity
from poolcheck.features.of_case import features
from poolcheck.ops import Variant
from poolcheck.suites import draws, sizes
from poolcheck.suites.choices import Choices, choices_in

_ZERO_PAD = Neighbours(pad=(1,))  # In these patterns, `pad` says only that there is a Pad.
# The Pad of zeros stands several times, as it is the one that optimisers merge.
_PATTERNS = (
    *[_ZERO_PAD] * 4,
    _ZERO_PAD._replace(pad_value=-math.inf),
    _ZERO_PAD._replace(pad_value=3),
    _ZERO_PAD._replace(pad_mode="reflect"),
    _ZERO_PAD._replace(pad_mode="edge"),
    Neighbours(clip=RELU),
    Neighbours(clip=(0, 6)),
    Neighbours(clip=(-1, 1)),
    *[Neighbours(next_op="max"), Neighbours(next_op="avg")] * 2,
    _ZERO_PAD._replace(clip=RELU),
    _ZERO_PAD._replace(next_op="max", clip=(-2, math.inf)),
)
_CASES_A_PATTERN = 4
BLOCK_CASES = len(_PATTERNS) * _CASES_A_PATTERN
_MOST_WORK = 4000
# A maximum shows a merged Pad of zeros only where its cells are negative.
_FILLS = ("negative", "distinct")
# Where the pool's own answer is open or absent, the steps around it show nothing.
_UNTELLING = frozenset(("empty window", "negative SAME total", "no window fits"))


def is_offered(space: Space, variant: Variant) -> bool:
    takes_them = not variant.quantized and not Case(variant.op, (1, 1, 1)).definition.inverts
    return takes_them and bool(space.only("neighbours", [True]))


def block(space: Space, variant: Variant, index: int) -> list[Case]:
    ranks = sizes.tuned_first(choices_in(space, variant))
    pick = draws.seeded(f"neighbours {variant} {index}")
    found = []
    for pattern, turn in itertools.product(_PATTERNS, range(_CASES_A_PATTERN if ranks else 0)):
        choices = ranks[turn % len(ranks)]

        def make(pattern: Neighbours = pattern, choices: Choices = choices) -> Case | None:
            return _drawn(pick, choices, pattern)

        found.append(sizes.first_drawable(choices, make, _MOST_WORK))
    return [case for case in dict.fromkeys(found) if case]


def _drawn(pick: draws.Pick, choices: Choices, pattern: Neighbours) -> Case | None:
    # Half are the windows of real networks, which are the ones that a rewrite looks for.
    if not (case := draws.draw(pick, choices, pick(("", "favoured")))):
        return None
    case = sizes.dressed(pick, choices, case, (1, pick((1, 1, 2))), pick(_FILLS))
    case = case.replace(return_indices=False, gradient=False, unbatched=False, clamp=None)
    case = sizes.in_main_type(choices, case) if pick(range(4)) else case
    if case.dtype not in inputs.FLOAT_DTYPES or features(case) & _UNTELLING:
        return None
    if pattern.pad:
        begins = tuple(pick((1, 1, 1, 0, 2)) for _ in range(case.rank))
        ends = pick((begins, tuple(pick((0, 1, 2)) for _ in begins)))
        pattern = pattern._replace(pad=begins + ends)
        case = _lengthened(case, [begin + end for begin, end in zip(begins, ends, strict=True)])
    if pattern.next_op:
        case = _lengthened(case, [pick((1, 2, 3)) * stride for stride in case.stride])
        kernel = tuple(min(side, pick((2, 2, 3))) for side in geometry.output_shape(case)[2:])
        is_padded = pick(range(3)) == 0
        pattern = pattern._replace(
            next_kernel=kernel,
            next_stride=pick((kernel, (1,) * case.rank, (2,) * case.rank)),
            next_pads=tuple(side // 2 * is_padded for side in kernel),
        )
    case = case.replace(neighbours=pattern)
    return None if features(case) & _UNTELLING or validity(case).invalid else case


def _lengthened(case: Case, extra: list[int]) -> Case:
    lengths = [length + more for length, more in zip(case.input_shape[2:], extra, strict=True)]
    return case.replace(input_shape=(*case.input_shape[:2], *lengths))
