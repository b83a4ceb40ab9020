"""Many cases through one conversion. Each still runs the rest of its own program."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from poolcheck import geometry, inputs
from poolcheck.adapters.base import Adapter
from poolcheck.adapters.program import STAGES, compiled
from poolcheck.case import Case
from poolcheck.result import Array, Result

T = TypeVar("T")
_TOO_FEW_TO_SPLIT = 4  # Halves that may fail again save nothing on converting each alone.


class Branch:
    """A case's program up to `describe`. A batch then supplies the names that `build` would."""

    def __init__(self, adapter: Adapter, case: Case) -> None:
        self.case, self.program = case, adapter.program(case)
        self.names: dict[str, Any] = {**adapter.names, **_stand_ins(adapter, case)}
        self.program.bind(self.names)
        self.program.run("describe", self.names)
        self.pending = ""  # The end of `build`, if that is to run on the first call.

    def error_in(self, source: str) -> Exception | None:
        try:
            exec(compiled(source), self.names)
        except Exception as error:
            return error
        return None

    def __call__(self, x: Array, **others: Array) -> Result:
        names, case = self.names, self.case
        exec(compiled(self.pending), names)
        self.pending = ""
        names.update({name: inputs.laid_out(a, case.layout) for name, a in others.items()}, x=x)
        for stage in STAGES[2:]:
            self.program.run(stage, names)
        declared = names.get("declared")
        return Result(
            names["y"],
            names["indices"] if case.return_indices else None,
            names["gradient"] if case.gradient else None,
            tuple(declared) if declared and all(type(n) is int for n in declared) else None,
        )


def _stand_ins(adapter: Adapter, case: Case) -> dict[str, Array]:
    """Arrays like those that the case will be given."""
    shape, types = case.input_shape, {"x": "float32" if case.dtype == "bfloat16" else case.dtype}
    if case.definition.inverts:
        shape, types["where"] = geometry.output_shape(case, adapter.rules()), "int64"
    return {name: inputs.laid_out(np.zeros(shape, t), case.layout) for name, t in types.items()}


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
    except Exception as error:
        for part in _worth_retrying(branches, str(error)):
            yield from in_groups(convert, part)
    else:
        yield branches, converted


def _worth_retrying(branches: Sequence[Branch], error: str) -> list[Sequence[Branch]]:
    """All but the pools that the error names, or else two halves, with like cases together."""
    others = [b for b in branches if f"aten.{b.case.op}_pool" not in error]
    if len(others) < len(branches):
        return [others]
    if len(branches) <= _TOO_FEW_TO_SPLIT:
        return []
    ordered = sorted(branches, key=lambda branch: (branch.case.op, branch.case.dtype))
    return [ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]]


def input_numbers(branches: Sequence[Branch]) -> list[range]:
    """Which of a joint model's inputs belong to each branch."""
    return _ranges([len(branch.case.definition.operands) for branch in branches])


def output_numbers(branches: Sequence[Branch]) -> list[range]:
    return _ranges([1 + branch.case.return_indices for branch in branches])


def _ranges(counts: Sequence[int]) -> list[range]:
    return [range(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(counts)])]
