"""The cases of unpooling that the other blocks leave out: its gradient, and a dilated maximum.

Baselines pin those other blocks, so they cannot gain these cases.
"""

from __future__ import annotations

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.features.of_case import features
from poolcheck.ops import OPS, Variant
from poolcheck.suites import draws
from poolcheck.suites.axes import Mode, sliding_case
from poolcheck.suites.choices import Choices, choices_in

BLOCK_CASES = 90


def block(space: Space, variant: Variant, index: int) -> list[Case]:
    ranks, pick = choices_in(space, variant), draws.seeded(f"unpooling {variant} {index}")
    never_drawn = set(OPS[variant.op].never_drawn) - {"dilation"}
    offer, found = space.as_offer(), [case for choices in ranks for case in _copies(choices)]
    for turn in range(BLOCK_CASES if ranks else 0):
        if not (case := draws.draw(pick, pick(ranks), pick(("",) * 14 + draws.SIZES))):
            continue
        found.append(_dilated(pick, case) if turn % 3 == 0 else _differentiated(pick, space, case))
    return [
        case
        for case in dict.fromkeys(found)
        if never_drawn.isdisjoint(features(case)) and not offer.refusal(case)
    ]


def _copies(choices: Choices) -> list[Case]:
    """Gradients in each layout, of windows that share no cell, so that only the layout matters."""
    case = sliding_case(choices.op.name, [(2, 1, 1, 1, 0, 0)] * choices.rank, Mode(), (1, 2))
    dtype = choices.options["dtype"][0]
    layouts = choices.options["layout"]
    return [case.replace(dtype=dtype, layout=layout, gradient=True) for layout in layouts]


def _differentiated(pick: draws.Pick, space: Space, case: Case) -> Case:
    layouts = space.only("gradient_layout", ("contiguous", "contiguous", "channels_last", "sliced"))
    return case.replace(gradient=True, gradient_layout=pick(layouts or ["contiguous"]))


def _dilated(pick: draws.Pick, case: Case) -> Case:
    """The input grows by as much as the windows do, so that their number stays."""
    dilation = tuple(pick((1, 2, 2, 3)) for _ in case.kernel)
    sides = zip(case.input_shape[2:], case.kernel, dilation, strict=True)
    lengths = [length + (kernel - 1) * (gap - 1) for length, kernel, gap in sides]
    return case.replace(input_shape=(*case.input_shape[:2], *lengths), dilation=dilation)
