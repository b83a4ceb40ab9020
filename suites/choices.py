"""What there is to choose from, for one op and rank within a space.

A value that stands several times in a list is drawn more often. The first is the plainest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.fields import DEFAULT_SPELLINGS
from poolcheck.cases.space import PRESENCES, Space
from poolcheck.features.names import VALUE_NON_DEFAULTS
from poolcheck.features.of_case import Features, features, plane_features
from poolcheck.ops import OPS, Variant
from poolcheck.suites.axes import MODES, Given, Mode, Numbers, axes_by_class, small_axes

_Classes: TypeAlias = dict[Mode, dict[Features, list[Given]]]

_PLAIN, _CEIL = Mode(), Mode(ceil_mode=True)
_MODE_WEIGHTS = {_PLAIN: 8, _CEIL: 7, Mode("SAME_UPPER"): 3, Mode("SAME_LOWER"): 2}
# What one axis must show, to be of an edge class that is crossed with every size.
_EDGES = (
    *((), ("padding",), ("uneven pads",), ("pad above half the kernel",), ("dilation",)),
    *(("dilation", "padding"), ("dilation", "empty window"), ("pad of a whole kernel",)),
    *(("overhang",), ("overhang", "padding"), ("overhang", "dilation")),
    *(("dropped window",), ("dropped window", "padding"), ("negative SAME total",)),
)
_SPELLINGS = (
    *((), (), (), (), (), ("scalars",), ("defaults_omitted",), ("defaults_spelled",)),
    *(("defaults_omitted", "flat_pads"), ("positional", "nested_pads")),
    ("scalars", "defaults_omitted", "positional"),
)
# (N, C), where no N stands for an unbatched call.
_PLANES = (
    *((1, channels) for channels in (1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5, 8)),
    *((2, 1), (2, 2), (3, 2), (2, 3), (None, 1), (None, 2), (0, 2)),
)

_WIDE_PLANES = tuple((batch, n) for n in (8, 16, 17, 24, 32, 33) for batch in (1, 1, 2))
_OF_PLANES = plane_features(2, 16)


class Edge(NamedTuple):
    mode: Mode
    axes: Sequence[Given]


class Choices:
    def __init__(self, space: Space, variant: Variant, rank: int) -> None:
        self.space, self.variant, self.rank, self.op = space, variant, rank, OPS[variant.op]
        self.forbidden = space.forbidden(variant, rank)
        dtypes = space.only("dtype", self.op.dtypes(variant.quantized))
        self.options = {
            name: self._offered(name, values)
            for name, values in {
                "dtype": ["float32"] * 6 + dtypes if "float32" in dtypes else dtypes,
                "layout": ("contiguous", *inputs.LAYOUTS),
                **self.op.options,
            }.items()
        }
        self.gradients = self._offered("gradient", (False, False, True)[: 2 + self.op.has_gradient])
        words = space.values.get("spelling", DEFAULT_SPELLINGS)
        spellings = [tuple(word for word in each if word in words) for each in _SPELLINGS]
        self.spellings = self._without_forbidden(spellings, lambda each: {"spelling": each})
        planes = [pair for pair in _PLANES if space.only("unbatched", [pair[0] is None])]
        if any(words <= _OF_PLANES for words in space.required):
            planes += _WIDE_PLANES
        self.planes = self._without_forbidden(planes, with_planes)
        clamps = [False] if self.op.inverts else [False, True]
        self.clamps = [
            c for c in space.only("clamp", clamps) if not c or "clamp" not in self.forbidden
        ]

    def _offered(self, name: str, values: Sequence[Any]) -> list[Any]:
        allowed = self.space.values.get(name)
        if allowed is not None and name in PRESENCES:
            values = [value for value in values if (value is not None) in allowed]
        elif allowed is not None:
            own = [] if name in ("dtype", "gradient") else [v for v in allowed if v not in values]
            values = [value for value in values if value in allowed] + own
        return self._without_forbidden(values, lambda value: {name: value})

    def _without_forbidden(self, values: Iterable[Any], fields: Callable[[Any], Any]) -> list[Any]:
        """Forbidden is what a value adds to the features of a case that has none."""
        plainest = {name: drawn[0] for name, drawn in self.op.options.items()}
        plainest |= self.op.window_kind.fields_giving((1,), (1,))
        plain = Case(self.op.name, (1, 1, 1), **plainest)
        listed = list(values)
        words = {value: features(plain.replace(**fields(value))) for value in listed}
        shared = frozenset.intersection(features(plain), *words.values()) - {
            "float32",
            "contiguous",
        }
        kept = [value for value in listed if self.forbidden.isdisjoint(words[value] - shared)]
        for required in self.space.required:
            if required <= frozenset().union(*words.values()) - shared:  # This field decides it.
                kept = [value for value in kept if not required.isdisjoint(words[value])]
        return kept

    @cached_property
    def fills(self) -> dict[bool, list[str]]:
        """By whether the dtype is a float."""
        common = ("distinct",) * 4 + self.op.favoured_fills * 4 + inputs.PLAIN_FILLS
        wide = ("scattered",) * 8 + ("constant",) if self.variant.quantized else ()
        return {
            floats: self.space.only("fill", fills) or self.space.only("fill", inputs.FILLS)
            for floats, fills in ((True, common + inputs.FLOAT_FILLS), (False, common + wide))
        }

    @cached_property
    def numbers(self) -> Numbers:
        def values(name: str, usual: tuple[int, ...]) -> tuple[int, ...]:
            allowed = self.space.values.get(name, usual)
            return tuple(n for n in allowed if usual[0] <= n < 1000)[: len(usual) + 1]

        return Numbers(*map(values, Numbers._fields, Numbers()))

    @cached_property
    def classes(self) -> _Classes:
        modes = [
            mode
            for mode in MODES
            if self.space.only("auto_pad", mode[:1]) and self.space.only("ceil_mode", mode[1:])
        ]
        found = {mode: axes_by_class(mode, self.numbers, self.forbidden) for mode in modes}
        found = {mode: groups for mode, groups in found.items() if groups}
        for words in self.space.required:  # One that no axis shows is not about the windows.
            found = self._showing(found, words) or found
        return found

    def _showing(self, classes: _Classes, words: Features) -> _Classes:
        """Only the axes that have one of these features."""
        found: _Classes = {}
        for mode, groups in classes.items():
            table = small_axes(mode, self.numbers)
            for key, axes in groups.items():
                if kept := [axis for axis in axes if not words.isdisjoint(table[axis])]:
                    found.setdefault(mode, {})[key] = kept
        return found

    @cached_property
    def modes(self) -> list[Mode]:
        return [mode for mode in self.classes for _ in range(_MODE_WEIGHTS.get(mode, 1))]

    @cached_property
    def edges(self) -> dict[Mode, list[Edge]]:
        """Each edge class with the fewest other non-default features, and so at its clearest."""
        found: dict[Mode, list[Edge]] = {}
        for mode, groups in self.classes.items():
            keys = [next((key for key in groups if key >= {*shows}), None) for shows in _EDGES]
            found[mode] = [
                Edge(mode, groups[key][:100]) for key in dict.fromkeys(keys) if key is not None
            ]
        return found

    @cached_property
    def any_class(self) -> dict[Mode, list[list[Given]]]:
        return {mode: list(groups.values()) for mode, groups in self.classes.items()}

    @cached_property
    def minds_values(self) -> bool:
        """Whether the input's values can put a case outside the space."""
        terms = " ".join(term for _, clause in self.space.lacks for term in clause.terms)
        return any(
            word in terms for word in (*VALUE_NON_DEFAULTS, "special values", "lowest value")
        )

    @property
    def is_empty(self) -> bool:
        lists = [*self.options.values(), self.gradients, self.planes, self.fills[True]]
        lists.append(self.clamps)
        return not all(lists) or (self.op.windows == "sliding" and not self.classes)


def with_planes(planes: tuple[int | None, int], lengths: Sequence[int] = (1,)) -> dict[str, Any]:
    batch, channels = planes
    return {
        "input_shape": (1 if batch is None else batch, channels, *lengths),
        "unbatched": batch is None,
    }


@lru_cache(maxsize=256)
def choices_in(space: Space, variant: Variant) -> list[Choices]:
    """One for each rank that has any case."""
    found = (Choices(space, variant, rank) for rank in space.ranks(variant))
    return [choices for choices in found if not choices.is_empty]
