"""Trying a user's function on a few plain pools, before any worker starts.

One function takes a millisecond and the next takes a second, and a run must know which, to decide
how many cases to plan and whether to batch them. The first call says little, as it may import
half a compiler. So we time later ones, and we import what the first imported, once for all workers.
The trial runs in a child process: a function may start threads, and those do not survive a fork.
"""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.child import ChildFailed, in_child
from poolcheck.cases.case import Case

USUAL_BATCH = 32
# From this cost of one call, in milliseconds, it pays to put many pools in one model.
COSTLY = 5
_TRIAL_BATCH = 8
_TRIAL_SECONDS = 300
_ENOUGH_MILLISECONDS = 1000
_IF_UNKNOWN = 30.0  # The milliseconds of a function that dies on a plain pool, or offers none.


class Trial(NamedTuple):
    imported: list[str]
    alone: float  # The milliseconds of a model with one pool.
    each_further: float  # And those that each further pool adds.


def calibrate(
    adapter: Adapter, milliseconds: float | None, batch: int | None, say: Callable[[str], None]
) -> None:
    """Set the adapter's `milliseconds` and `batch`. The arguments are None where it states none."""
    try:
        trial = in_child(lambda: _tried(adapter, is_timed=milliseconds is None), _TRIAL_SECONDS)
    except ChildFailed:  # The run will show what is wrong.
        trial = Trial([], _IF_UNKNOWN, _IF_UNKNOWN)
    for module in trial.imported:
        with suppress(Exception):  # Some modules are made on the fly, and have no file.
            import_module(module)
    adapter.batch = batch or (USUAL_BATCH if (milliseconds or trial.alone) >= COSTLY else 1)
    if milliseconds is None:
        a_batch = trial.alone + trial.each_further * (adapter.batch - 1)
        milliseconds = rounded_up(a_batch / adapter.batch)
        if milliseconds >= COSTLY:
            say(
                f"a case takes about {milliseconds:g} ms. Give the function the attribute "
                f"`milliseconds = {milliseconds:g}`, so that every run plans the same cases"
            )
    adapter.milliseconds = milliseconds


def rounded_up(milliseconds: float) -> float:
    """To 1, 3, 10, 30 and so on, so that most runs agree. Below 3, all cases fit in a profile."""
    decade = 10 ** math.floor(math.log10(max(milliseconds, 1)))
    return float(next(step * decade for step in (1, 3, 10) if step * decade >= milliseconds))


def _tried(adapter: Adapter, is_timed: bool) -> Trial:
    known = set(sys.modules)
    first, *others = _plain_cases(adapter)
    _milliseconds_alone(adapter, first)
    imported = [name for name in sys.modules if name not in known]
    if not is_timed:
        return Trial(imported, 0, 0)
    # The quickest call is the one that other processes disturbed least.
    times: list[float] = []
    for case in others[:_TRIAL_BATCH]:
        if sum(times) < _ENOUGH_MILLISECONDS:
            times.append(_milliseconds_alone(adapter, case))
    alone = min(times)
    if alone < COSTLY:
        return Trial(imported, alone, alone)
    start = time.perf_counter()
    together = len(adapter.shortcuts(others[_TRIAL_BATCH:])) == _TRIAL_BATCH
    further = ((time.perf_counter() - start) * 1000 - alone) / (_TRIAL_BATCH - 1)
    return Trial(imported, alone, min(max(further, 0), alone) if together else alone)


def _plain_cases(adapter: Adapter) -> list[Case]:
    """Each has another size, so that no cache of the library's has met it."""
    offer = adapter.offer()
    dtypes = offer.only("dtype", ("float32", "float16", "float64", "int8", "uint8"))
    for op, rank, dtype in itertools.product(("max", "avg"), (2, 1, 3), dtypes):
        window = (2,) * rank
        cases = [
            Case(op, (1, 2, *[4] * (rank - 1), 4 + 2 * n), dtype, kernel=window, stride=window)
            for n in range(1 + 2 * _TRIAL_BATCH)
        ]
        if not any(map(offer.refusal, cases)):
            return cases
    raise LookupError("it offers no plain pool")


def _milliseconds_alone(adapter: Adapter, case: Case) -> float:
    start = time.perf_counter()
    branch = Branch(adapter, case)
    with suppress(Exception):  # A refusal takes its time too, and the run will report it.
        branch.program.run("build", branch.names)
        branch(case.array())
    return (time.perf_counter() - start) * 1000
