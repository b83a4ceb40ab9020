"""A task: a fixed list of cases that starts in a fresh worker, so that its answers repeat."""

from __future__ import annotations

import base64
import json
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from poolcheck.cases.case import Case
from poolcheck.errors import UsageError
from poolcheck.suites.blocks import Block

TASK_CASES = 1200  # A fresh worker costs about as much as 50 cases.


class Kind(Enum):
    """Why a task is run."""

    RECORDED = auto()  # The baseline has it, with its pins.
    UNRECORDED = auto()  # It belongs to a hunt or an update, or there is no baseline.
    NEWLY_OFFERED = auto()  # Only those of its cases run that were not offered at the recording.
    NEW_PATH = auto()  # Its cases take paths through native code that no recorded case takes.
    FURTHER_SEARCH = auto()  # It goes past the profile, so no update stores it.
    WITNESS = auto()  # It shows whether a known fault is still there.
    REPLAY = auto()


class Part(NamedTuple):
    """A block of cases within a task."""

    block: Block
    pins: str | None = None  # Encoded. None if the block was never recorded.
    digest: str = ""  # Of the cases that were recorded, if they are drawn.
    # The cases themselves, if the block would be drawn otherwise under another Hypothesis.
    packed: str = ""

    def cases(self) -> Sequence[Case]:
        return _unpacked(self.packed) if self.packed else self.block.cases()

    def keys(self) -> list[Hashable]:
        """What tells whether a plan and a record hold the same: a drawn block, or each case."""
        block = self.block
        if not block.variant:
            return [case.digest for case in block.listed]
        if block.is_fixed:
            return [(block.space, block.name)]
        return [(block.space, block.name, block.size, block.seed)]


class Task(NamedTuple):
    kind: Kind
    suite: str
    parts: tuple[Part, ...]
    earlier: tuple[Case, ...] = ()  # Calls to make first, whose answers are not judged.
    is_from_user: bool = False  # Its cases are the user's own, from a file or a model.

    def keys(self) -> list[Hashable]:
        return [key for part in self.parts for key in part.keys()]  # noqa: SIM118

    @property
    def size(self) -> int:
        """Roughly, in cases."""
        return sum(part.block.size for part in self.parts)


def in_tasks(kind: Kind, suite: str, parts: Iterable[Part], most: int = TASK_CASES) -> list[Task]:
    """The ops take turns, so that a fault which needs another op's call first can show."""
    listed = list(parts)
    counts = Counter((part.block.suite, part.block.variant) for part in listed)
    seen = Counter[object]()

    def progress(part: Part) -> float:
        key = part.block.suite, part.block.variant
        seen[key] += 1
        return (seen[key] - 1) / counts[key]

    groups: list[list[Part]] = []
    size = 0
    for part in sorted(listed, key=progress):
        size += part.block.size
        if not groups or size > most:
            groups.append([])
            size = part.block.size
        groups[-1].append(part)
    return [Task(kind, suite, tuple(group)) for group in groups]


def brief(case: Case) -> dict[str, Any]:
    """Its fields, less its name and those that are at their defaults."""
    plain = Case(case.op, case.input_shape).to_dict()
    return {
        name: value
        for name, value in case.to_dict().items()
        if name in ("op", "input_shape") or (name != "name" and value != plain.get(name))
    }


def packed(cases: Sequence[Case]) -> str:
    """Compressed, as thousands of random cases would make a lock file ten times as large."""
    text = json.dumps([brief(case) for case in cases], separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(), 9)).decode()


def _unpacked(text: str) -> list[Case]:
    try:
        return [
            Case.from_dict(each) for each in json.loads(zlib.decompress(base64.b64decode(text)))
        ]
    except (zlib.error, ValueError, TypeError) as error:
        raise UsageError(
            f"the lock file's cases are damaged ({error}). Restore the file, or delete it and add "
            "--update-baseline"
        ) from None
