"""A task: a fixed list of cases that starts in a fresh worker, so that its answers repeat."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from poolcheck.case import Case
from poolcheck.suites.blocks import Block

TASK_CASES = 1200  # A fresh worker costs about as much as 50 cases.
# What a task has in place of a suite, if its cases are a known fault's or were given to `replay`.
WITNESS, REPLAY = "<witness>", "<replay>"


class Part(NamedTuple):
    block: Block
    pins: str | None = None  # Encoded. None if the block was never recorded.
    digest: str = ""  # Of the cases that were recorded, if they are drawn.


class Task(NamedTuple):
    suite: str
    parts: tuple[Part, ...]
    earlier: tuple[Case, ...] = ()  # Calls to make first, whose answers are not judged.

    @property
    def is_pinned(self) -> bool:
        return any(part.pins is not None for part in self.parts)


def in_tasks(suite: str, parts: Iterable[Part], most: int = TASK_CASES) -> list[Task]:
    """The ops take turns, so that a fault which needs another op's call first can show."""
    listed = list(parts)
    counts = Counter((part.block.suite, part.block.variant) for part in listed)
    seen = Counter[object]()

    def progress(part: Part) -> float:
        seen[key := (part.block.suite, part.block.variant)] += 1
        return (seen[key] - 1) / counts[key]

    groups: list[list[Part]] = []
    for part in sorted(listed, key=progress):
        size = part.block.size + sum(each.block.size for each in groups[-1]) if groups else 0
        if not groups or size > most or not part.block.variant:
            groups.append([])
        groups[-1].append(part)
    return [Task(suite, tuple(group)) for group in groups]
