"""Every small number of taps, of channels and of windows in a row, one at a time.

A kernel that takes nine taps in a pass has a line of code for each remainder, and only a window of
14, 23 or 32 taps reaches the fifth. The crossed cases have classes of such numbers. These cases
leave none out, up to two or three passes of any usual kernel.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.ops import Variant
from poolcheck.suites import draws, sizes
from poolcheck.suites.choices import Choices, choices_in
from poolcheck.suites.widths import counting_types

_NUMBERS = range(1, 37)
BLOCK_CASES = 3 * len(_NUMBERS)
_CHANNELS_WITH_EVERY_TAIL = 31  # 16 + 8 + 4 + 2 + 1.


def block(space: Space, variant: Variant, index: int) -> list[Case]:
    """In the most tuned rank, with one type for each block."""
    dtypes = counting_types(space, variant)[index:][:1]
    ranks = choices_in(space & Space.of({"dtype": dtypes}), variant) if dtypes else []
    if not ranks:
        return []
    choices = sizes.tuned_first(ranks)[0]
    made = _cases(draws.seeded(f"counts {variant} {index}"), choices)
    return [case for case in dict.fromkeys(made) if draws.is_drawable(choices, case)]


def _cases(pick: draws.Pick, choices: Choices) -> Iterator[Case]:
    def tiles(kernel: tuple[int, int], windows: int, channels: int) -> Case:
        """One row of windows side by side. `kernel` has the sides of the last two axes."""
        sides = [math.prod(kernel)] if choices.rank == 1 else [1, *kernel][-choices.rank :]
        counts = [*[1] * (choices.rank - 1), 1 if choices.op.windows == "global" else windows]
        lengths = [side * count for side, count in zip(sides, counts, strict=True)]
        if choices.op.windows == "sliding":
            axes = [(n, side, side, 1, 0, 0) for n, side in zip(lengths, sides, strict=True)]
            case = sizes.windows_case(choices, axes, choices.modes[0])
        else:
            case = sizes.whole_case(choices, lengths, counts)
        case = sizes.dressed(pick, choices, case, (1, channels))
        # These options would each lead to other code than the tuned kernel.
        plainest = {name: choices.options[name][0] for name in choices.op.options}
        return case.replace(**plainest, gradient=False)

    for number in _NUMBERS:
        rows = max(n for n in range(1, math.isqrt(number) + 1) if number % n == 0)
        yield tiles((rows, number // rows), 5, _CHANNELS_WITH_EVERY_TAIL)
        yield tiles((2, 2), 2, number)
        yield tiles((2, 2), number, pick((1, 3)))
