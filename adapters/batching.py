"""Many cases through one conversion. Each still runs the rest of its own program.

Most of a compiler's time goes into starting up, so 32 pools in one model cost little more than
one. But one pool that it refuses fails the whole model. That pool is found by halving the batch,
and `refusals.py` then keeps its like out of this batch and later ones.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.program import CALL_STAGES, compiled
from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.features.of_case import features
from poolcheck.result import Array, Result

T = TypeVar("T")


class Branch:
    """A case's program up to `describe`. A batch then supplies the names that `build` would."""

    def __init__(self, adapter: Adapter, case: Case) -> None:
        self.case, self.program = case, adapter.program(case)
        self.refusals = adapter.refusals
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
        for stage in CALL_STAGES:
            self.program.run(stage, names)
        declared = names.get("declared")
        return Result(
            names["y"],
            names["indices"] if case.return_indices else None,
            names["gradient"] if case.gradient else None,
            tuple(declared) if declared and all(type(n) is int for n in declared) else None,
        )


def _stand_ins(adapter: Adapter, case: Case) -> dict[str, Array]:
    """The arrays that the case will be given. Those for unpooling are not known yet."""
    is_widened = case.dtype == "bfloat16" and not adapter.native_bfloat16
    x = case.values().astype("float32" if is_widened else case.values().dtype)
    arrays = {"x": x}
    if case.definition.inverts:
        shape = geometry.output_shape(case, adapter.rules())
        arrays = {"x": np.zeros(shape, x.dtype), "where": np.zeros(shape, "int64")}
    return {name: inputs.laid_out(array, case.layout) for name, array in arrays.items()}


def in_groups(
    convert: Callable[[Sequence[Branch]], T], branches: Sequence[Branch]
) -> Iterator[tuple[Sequence[Branch], T]]:
    """The groups that `convert` takes, each with its result.

    A branch that is left out runs by its own program, which shows whose the error was.
    """
    waiting = [branch for branch in branches if "invalid" not in features(branch.case)]
    while len(waiting := [b for b in waiting if not b.refusals.foresees(b.case)]) > 1:
        # Try them all. If that fails, halve the suspects until one is left that fails by itself.
        suspects, group, waiting = waiting, waiting, []
        while group:
            rest = suspects[len(group) :]
            try:
                converted = convert(group)
            except Exception as error:
                waiting += rest
                if len(group) == 1:
                    group[0].refusals.note(group[0].case, is_refused=True)
                    break
                suspects, is_named = _likeliest_first(group, str(error))
            else:
                for branch in group:
                    branch.refusals.note(branch.case, is_refused=False)
                yield group, converted
                suspects, is_named = rest, False
            group = suspects[: 1 if is_named else max(len(suspects) // 2, 1)]
        else:  # No one pool was to blame, so smaller batches would be no likelier to work.
            return


def _likeliest_first(branches: list[Branch], error: str) -> tuple[list[Branch], bool]:
    """With like pools together. The flag says that the error names the first, and not all."""

    def is_named(branch: Branch) -> bool:
        return bool(re.search(rf"aten(\.|::)_?{branch.case.op}_pool{branch.case.rank}d", error))

    ordered = sorted(branches, key=lambda b: (not is_named(b), b.case.op, b.case.dtype))
    return ordered, is_named(ordered[0]) and not is_named(ordered[-1])


def input_numbers(branches: Sequence[Branch]) -> list[range]:
    """Which of a joint model's inputs belong to each branch."""
    return _ranges([len(branch.case.definition.operands) for branch in branches])


def output_numbers(branches: Sequence[Branch]) -> list[range]:
    return _ranges([1 + branch.case.return_indices for branch in branches])


def _ranges(counts: Sequence[int]) -> list[range]:
    return [range(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(counts)])]
