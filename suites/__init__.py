"""Where cases come from. `poolcheck.suites.strategies.cases` is the Hypothesis strategy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.suites import blocks

__all__ = ["cases"]


def cases(
    suite: str,
    profile: str = "default",
    seed: int = 0,
    *,
    ops: Sequence[str] | None = None,
    ranks: Sequence[int] | None = None,
    dtypes: Sequence[str] | None = None,
    quantized: bool | None = None,
    clamped: bool | None = None,
) -> Iterator[Case]:
    """The cases of a named suite, or of the path of a case file or a folder of them.

    A named suite has Lp pools, unpooling, int16, and quantised or clamped cases only if an
    argument names them.
    """
    return cases_within(Space.asked(ops, ranks, dtypes, quantized, clamped), suite, profile, seed)


def cases_within(space: Space, suite: str, profile: str, seed: int) -> Iterator[Case]:
    work = blocks.profile_named(profile)
    (suite,) = blocks.suite_names([suite])
    if suite in blocks.DRAWN_SUITES:
        for block in blocks.drawn_blocks(suite, space, work, seed):
            yield from block.cases()
        return
    for case in (*blocks.listed_cases(suite), *blocks.fitted_cases(suite, space)):
        if blocks.is_sent(suite, case, space) and not space.refusal(case):
            yield case
