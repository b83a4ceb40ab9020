"""Many cases through one conversion. Each still runs the rest of its own program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from poolcheck import inputs
from poolcheck.adapters.base import Adapter
from poolcheck.adapters.program import STAGES, compiled
from poolcheck.case import Case
from poolcheck.result import Array, Result

T = TypeVar("T")


class Branch:
    """A case's program up to `describe`. A batch then supplies the names that `build` would."""

    def __init__(self, adapter: Adapter, case: Case, **arrays: Array) -> None:
        self.case, self.program = case, adapter.program(case)
        self.names: dict[str, Any] = {**adapter.names, **arrays}
        if not arrays:
            values = case.values().astype("float32" if case.dtype == "bfloat16" else case.dtype)
            self.names["x"] = inputs.laid_out(values, case.layout)
        self.program.bind(self.names)
        self.program.run("describe", self.names)
        self.pending = ""  # The end of `build`, if that is to run on the first call.

    def error_in(self, source: str) -> Exception | None:
        try:
            exec(compiled(source), self.names)
        except Exception as error:
            return error
        return None

    def __call__(self, x: Array) -> Result:
        names, case = self.names, self.case
        exec(compiled(self.pending), names)
        names["x"], self.pending = x, ""
        for stage in STAGES[2:]:
            self.program.run(stage, names)
        declared = names.get("declared")
        return Result(
            names["y"],
            names["indices"] if case.return_indices else None,
            names["gradient"] if case.gradient else None,
            tuple(declared) if declared and all(type(n) is int for n in declared) else None,
        )


def can_share(case: Case) -> bool:
    """A shortcut is given one array, and an unpool needs two."""
    return case.op != "max_unpool"


def in_groups(
    convert: Callable[[Sequence[Branch]], T], branches: Sequence[Branch]
) -> Iterator[tuple[Sequence[Branch], T]]:
    """The groups that `convert` takes, with its result. One refusal sinks a group, so it is split.

    A branch that is left out runs by its own program, which shows whose the error was.
    """
    if len(branches) < 2:
        return
    try:
        converted = convert(branches)
    except Exception:
        for part in _split(branches):
            yield from in_groups(convert, part)
    else:
        yield branches, converted


def _split(branches: Sequence[Branch]) -> list[Sequence[Branch]]:
    """Like cases are refused alike, so they stay together."""
    ordered = sorted(branches, key=lambda branch: (branch.case.op, branch.case.dtype))
    return [ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]]


def output_numbers(branches: Sequence[Branch]) -> list[range]:
    """Which of a joint model's outputs belong to each branch."""
    ranges = [range(0)]
    for branch in branches:
        ranges.append(range(ranges[-1].stop, ranges[-1].stop + 1 + branch.case.return_indices))
    return ranges[1:]
