"""The sizes of a sweep in words, such as `height=12..16, 20`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from poolcheck.findings.notation import first_few
from poolcheck.findings.report import Report

_MOST_GROUPS = 8
_MOST_SPANS = 16


def span(low: int, high: int) -> str:
    return f"{low}..{high}" if high > low else f"{low}"


class SizeNames:
    def __init__(self, report: Report) -> None:
        every = [node.sizes for node in (*(report.nodes or ()), *(report.whole or ()))]
        self.typed = (
            {each.key: each.name for each in report.model.dimensions} if report.model else {}
        )
        keys = dict.fromkeys(key for sizes in every for key in sizes)
        self.swept = [key for key in keys if len({sizes.get(key) for sizes in every}) > 1]
        self.count = len({tuple(sizes.items()) for sizes in every})

    def listed(self, sizes: Sequence[Mapping[str, int]]) -> str:
        """By the dimensions that vary, or else by those that were typed. "" if there are none."""
        keys = self.swept or list(self.typed)
        by_others: dict[tuple[int, ...], list[int]] = {}
        for point in (
            sorted({tuple(each.get(key, 0) for key in keys) for each in sizes}) if keys else ()
        ):
            by_others.setdefault(point[:-1], []).append(point[-1])
        # Sizes of the last dimension that are the same for several of the one before are joined.
        joined: dict[tuple[tuple[int, ...], str], list[int]] = {}
        for others, last in by_others.items():
            joined.setdefault((others[:-1], _spans(last)), []).extend(others[-1:])
        parts = []
        for (first, spans), before in joined.items():
            texts = [*map(str, first), *([_spans(before)] if before else []), spans]
            named = zip(keys, texts, strict=True)
            parts.append(" ".join(f"{self.typed.get(key, key)}={text}" for key, text in named))
        return first_few(parts, _MOST_GROUPS, "; ")

    def where(self, sizes: Sequence[Mapping[str, int]]) -> str:
        """The end of a sentence. It is empty if there is only one size."""
        if not self.swept:
            return ""
        is_all = len({tuple(each.items()) for each in sizes}) == self.count
        return " at every size" if is_all else f" at {self.listed(sizes)}"


def _spans(sizes: Sequence[int]) -> str:
    steps = {after - before for before, after in pairwise(sizes)}
    if len(sizes) > _MOST_GROUPS and len(steps) == 1 and steps != {1}:
        return f"{sizes[0]}, {sizes[1]}, ... {sizes[-1]} (every {steps.pop()})"
    present = set(sizes)
    starts = [size for size in sizes if size - 1 not in present]
    ends = [size for size in sizes if size + 1 not in present]
    return first_few(list(map(span, starts, ends)), _MOST_SPANS, ", ")
