"""Suites cut into blocks, each of which gives the same cases wherever and whenever it is built."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from poolcheck.cases.case import Case
from poolcheck.cases.space import NAMED_ONLY, Space
from poolcheck.cases.validity import invalidity
from poolcheck.errors import UsageError, choose, unknown
from poolcheck.ops import OPS, VARIANTS, Variant
from poolcheck.suites import (
    counts,
    crossed,
    grid,
    invalid,
    layers,
    limits,
    neighbours,
    reuse,
    tensors,
    unpooling,
    widths,
)
from poolcheck.suites.choices import choices_in
from poolcheck.suites.files import read_cases
from poolcheck.suites.profiles import PROFILES, Profile

DRAWN_SUITES = ("search", "grid", "invalid")
GUIDED = "guided"  # Its cases come from the kernel itself: see guided.py.
DEFAULT_SUITES = (*DRAWN_SUITES, "regressions", GUIDED)
SUITES = (*DEFAULT_SUITES, "upstream", "large")
_FULL_WEIGHT = 28  # A backend that offers more ops than this weighs gets more work, not thinner.
_FILLS_BLOCK_CASES = 700
_SEARCH_BLOCK_CASES = 1000
_PARTS_OF_GRID = {
    "grid": grid.block,
    "fills": grid.block_of_fills,
    "vast": grid.block_of_vast_sizes,
}
# Parts of the grid for what a space has only by naming it, each with its key and value. The other
# parts do without these, so that naming one leaves their cases, and so their pins, as they were.
_NAMED_PARTS = {"int16": ("dtype", "int16"), "clamp": ("clamp", True)}
_SHARE_OF_A_NAMED_PART = 0.25
# Parts of chosen sizes and tensors, each with the rough number of its cases in a block.
_CHOSEN_PARTS: dict[str, tuple[Callable[[Space, Variant, int], list[Case]], int]] = {
    "widths": (widths.light_block, 60),
    "heavy": (widths.heavy_block, 40),  # Each weighs as much as ten others.
    "types": (widths.block_in_each_type, 40),
    "padding": (widths.padding_block, 5),
    "layers": (layers.light_block, 10),
    "network": (layers.heavy_block, 20),
    "shapes": (layers.block_of_shapes, layers.SHAPE_CASES),
    "tensors": (tensors.block, 40),
    "neighbours": (neighbours.block, neighbours.BLOCK_CASES),
    "lists": (tensors.block_of_short_lists, 3),
    "refusals": (tensors.block_to_refuse, 40),
    "one_cell": (invalid.block_of_one_cell_windows, 40),
    "limits": (limits.light_block, 80),
    "heavy_limits": (limits.heavy_block, 40),
    "long_windows": (limits.long_window_block, 1),
    "counts": (counts.block, counts.BLOCK_CASES),
    "reuse": (reuse.block, reuse.BLOCK_CASES),
    **{table: (partial(crossed.block, table), crossed.BLOCK_CASES) for table in crossed.TABLES},
    "unpooling": (unpooling.block, unpooling.BLOCK_CASES),
}
HEAVY_PARTS = (
    *("vast", "heavy", "types", "padding", "network", "heavy_limits", "long_windows", "counts"),
)
_NO_PADDING = {("padding",)}  # The terms of what `requires = ["not padding"]` rules out.
_NO_PADS = Space.of({}, {"it takes no explicit pads": ["explicit pads"]})
_HEAVY_BLOCKS_A_NETWORK = 3
_FEWEST_HEAVY = 5  # Who cannot afford so many blocks may well be a loop in Python, and gets none.
_FIXED_PARTS = "|".join([*_PARTS_OF_GRID, *_NAMED_PARTS, *_CHOSEN_PARTS, "invalid"])
_GRID_CASES_A_VAST_BLOCK = 2000
_LISTED_CASES = 1000
_LISTED_CELLS = 2_000_000


@dataclass(frozen=True)
class Block:
    suite: str  # A drawn suite, a part of the grid, or where the listed cases are from.
    space: Space = Space()  # noqa: RUF009
    variant: Variant | None = None
    index: int = 0
    size: int = 0  # Roughly.
    seed: int = 0
    listed: tuple[Case, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.suite} {self.variant} {self.index}"

    @staticmethod
    def named(name: str, space: Space) -> Block | None:
        """None if this release has no such fixed block."""
        parts = re.fullmatch(rf"({_FIXED_PARTS}) (.+) (\d{{1,6}})", name)
        if not parts or parts[2] not in VARIANTS:
            return None
        size = _FILLS_BLOCK_CASES if parts[1] == "fills" else grid.BLOCK_CASES
        return Block(parts[1], space, VARIANTS[parts[2]], int(parts[3]), size)

    @property
    def is_fixed(self) -> bool:
        """Whether it is the same on every seed, so that its cases can be pinned."""
        return self.suite != "search"

    def cases(self) -> Sequence[Case]:
        return _drawn(self) if self.variant else self.listed


@lru_cache(maxsize=32)  # Backends that offer the same take turns at the same blocks.
def _drawn(block: Block) -> list[Case]:
    assert block.variant
    if block.suite in _CHOSEN_PARTS:
        return _CHOSEN_PARTS[block.suite][0](block.space, block.variant, block.index)
    if block.suite in _NAMED_PARTS:
        key, value = _NAMED_PARTS[block.suite]
        space = block.space.as_offer() & Space.of({key: [value]})
        return grid.block(space, block.variant, block.index, block.suite)
    plain = _without_named(block.space, block.variant)
    if block.suite == "invalid":
        return invalid.block(plain, block.variant)
    if block.suite != "search":
        return _PARTS_OF_GRID[block.suite](plain, block.variant, block.index)
    from poolcheck.suites import search  # Hypothesis is slow to import, and only this needs it.

    return search.block(block.space, block.variant, block.seed, block.index, block.size)


def _without_named(space: Space, variant: Variant) -> Space:
    """Less what it has only by naming it, except where that would leave no case."""
    for key, named_only in NAMED_ONLY.items():
        rest = [value for value in space.values.get(key, ()) if value not in named_only]
        if rest and rest != list(space.values[key]):
            narrower = space & Space.of({key: rest})
            if choices_in(narrower, variant):
                space = narrower
    return space


def _named_parts(space: Space, variant: Variant) -> Iterator[str]:
    """Those that add to what the other parts draw."""
    for part, (key, value) in _NAMED_PARTS.items():
        if not space.only(key, [value]) or _without_named(space, variant).only(key, [value]):
            continue
        if choices_in(space & Space.of({key: [value]}), variant):
            yield part


def profile_named(name: str) -> Profile:
    return PROFILES[choose("profile", name, PROFILES)]


def suite_names(suites: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.lower() if name.lower() in SUITES else name for name in suites))


def drawn_blocks(
    suite: str,
    space: Space,
    profile: Profile,
    seed: int = 0,
    share: float = 1,
    round_: int = 0,
    speed: float = 1,
) -> Iterator[Block]:
    """`share` of the profile's work. Each `round_` of a search has other blocks.

    `speed` is the backend's, against that of one which says nothing of it.
    """
    whole = min(sum(variant.weight for variant in space.variants), _FULL_WEIGHT)
    for variant in space.variants:
        first, part = Block(suite, space, variant), share * variant.weight / whole
        if suite == "invalid":
            first = replace(first, space=space if _takes_pads(space) else space & _NO_PADS)
            yield replace(first, size=40 * variant.weight)
            for name in ("refusals", "one_cell") if _slides(variant) else ("refusals",):
                yield replace(first, suite=name, size=_CHOSEN_PARTS[name][1])
        elif suite == "search":
            count = math.ceil(profile.search * part / _SEARCH_BLOCK_CASES)
            for index in range(round_ * count, (round_ + 1) * count):
                size = math.ceil(profile.search * part / count)
                yield replace(first, index=index, size=size, seed=seed)
        else:
            named = profile.grid * _SHARE_OF_A_NAMED_PART
            parts = (
                ("grid", profile.grid, grid.BLOCK_CASES),
                ("fills", profile.fills, _FILLS_BLOCK_CASES),
                *((name, named, grid.BLOCK_CASES) for name in _named_parts(space, variant)),
            )
            for index in range(math.ceil(profile.grid * part / _GRID_CASES_A_VAST_BLOCK)):
                yield replace(first, suite="vast", index=index, size=grid.VAST_CASES)
            for name, cases, size in parts:
                for index in range(math.ceil(cases * part / size)):
                    yield replace(first, suite=name, index=index, size=size)
            for name, count in _chosen_counts(space, variant, profile, speed).items():
                for index in range(count):
                    yield replace(first, suite=name, index=index, size=_CHOSEN_PARTS[name][1])
            for name, index in _crossed_blocks(space, variant, profile.crossed * share):
                yield replace(first, suite=name, index=index, size=crossed.BLOCK_CASES)


def _slides(variant: Variant) -> bool:
    return OPS[variant.op].windows == "sliding"


def _takes_pads(space: Space) -> bool:
    """A library that has only SAME and VALID has no such argument, and so cannot refuse one."""
    return bool(space.only("auto_pad", ["NOTSET"])) and _NO_PADDING.isdisjoint(
        clause.terms for _, clause in space.lacks
    )


def _crossed_blocks(space: Space, variant: Variant, count: float) -> Iterator[tuple[str, int]]:
    """The backend's main ops get `count` blocks of each table, and the others a tenth as many.

    In the default profile the main ops then cover every triple, and each other op every pair.
    """
    is_main = 4 * variant.weight >= 3 * max(other.weight for other in space.variants)
    numbers = crossed.block_numbers(
        space, variant, math.ceil(count) if is_main else int(count / 10)
    )
    for table in crossed.TABLES if _slides(variant) else ["crossed"]:
        yield from ((table, number) for number in numbers)


def _chosen_counts(
    space: Space, variant: Variant, profile: Profile, speed: float
) -> dict[str, int]:
    """How many blocks of each part."""
    slides, whole = _slides(variant), sum(v.weight for v in space.variants)
    affordable = profile.heavy * speed
    heavy = math.ceil(affordable * variant.weight / whole) if affordable >= _FEWEST_HEAVY else 0
    # An op of the second rank, beside many others, is tried in fewer ranks.
    is_minor = variant.is_opt_in and whole > _FULL_WEIGHT
    rounds = math.ceil(profile.rounds / 3) if is_minor else profile.rounds
    every_heavy = math.ceil(len(widths.heavy_targets(space, variant)) / widths.HEAVY_CASES)
    types = len(widths.counting_types(space, variant))
    return {
        "widths": rounds,
        "heavy": min(heavy, every_heavy),
        "types": min(heavy - every_heavy, every_heavy * types),
        "padding": min(heavy, rounds // 3) if slides else 0,
        "layers": min(profile.rounds, 2),
        "network": min(heavy // _HEAVY_BLOCKS_A_NETWORK, layers.MOST_LAYERS),
        "shapes": rounds if slides else 0,
        "tensors": rounds if tensors.ways_in(space) else 0,
        "neighbours": (rounds if slides else 1) if neighbours.is_offered(space, variant) else 0,
        "unpooling": rounds if OPS[variant.op].inverts else 0,
        "lists": 1 if slides and space.only("spelling", ["short_lists"]) else 0,
        "limits": min(rounds, 1),
        "heavy_limits": min(heavy, limits.heavy_count(space, variant)),
        "long_windows": min(heavy - every_heavy, types),
        "reuse": rounds,
        "counts": min(rounds, types) if slides and heavy else 0,
    }


def listed_cases(suite: str) -> list[Case]:
    if suite == GUIDED:
        return []
    if suite in SUITES:
        return read_cases(Path(__file__).with_name(f"{suite}.jsonl"))
    if not Path(suite).exists():
        raise UsageError(f"{unknown('suite', suite, SUITES)}, or the path of a case file or folder")
    return read_cases(Path(suite))


def fitted_cases(suite: str, space: Space) -> list[Case]:
    """What a listed suite has beside its file, drawn within the space."""
    return list(layers.at_full_size(space)) if suite == "large" else []


def listed_blocks(suite: str, cases: Iterable[Case], most: int = _LISTED_CASES) -> list[Block]:
    parts: list[list[Case]] = []
    cells = 0
    for case in cases:
        cells += case.cells
        if not parts or len(parts[-1]) >= most or cells > _LISTED_CELLS:
            parts.append([])
            cells = case.cells
        parts[-1].append(case)
    return [Block(suite, index=n, size=len(p), listed=tuple(p)) for n, p in enumerate(parts)]


def is_sent(suite: str, case: Case, space: Space) -> bool:
    """A built-in suite has an opt-in case only for who asks. A file is sent as it is."""
    if suite not in SUITES:
        return True
    if space.unnamed(case) or (any(case.pads) and not _takes_pads(space) and invalidity(case)):
        return False
    return not case.variant.is_opt_in or case.variant in space.variants
