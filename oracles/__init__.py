"""The oracles: what the right answer to a case is, and how far from it an answer may lie.

To read them, start with `loops.py`, which defines pooling as plain loops over tables of windows.
`reading.py` makes those tables from a case and a dialect. Each family of ops then has a subclass of
`Reference` (`max.py`, `avg.py` and so on) that judges an answer, and `differences.py` collects what
they find. `rules/` has deliberately wrong oracles, with which a failure is given a cause.
"""

from __future__ import annotations

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import Dialect, DialectLike, dialect_of
from poolcheck.errors import InvalidPool, Unsupported
from poolcheck.oracles.reading import reference_for
from poolcheck.result import Array, Result

__all__ = ["expected"]


def expected(case: Case, dialect: DialectLike = "portable") -> Result:
    """The right answer, in the case's dtype. Raises `InvalidPool` if there is none."""
    rules = dialect_of(dialect)
    if reason := invalidity(case, rules):
        raise InvalidPool(f"{case.name} is invalid in the {rules.name} dialect: {reason}")
    reference = reference_for(case, rules)
    return Result(
        inputs.cast(reference.values, case.dtype),
        reference.indices if case.return_indices else None,
        inputs.cast(reference.backward.gradient, case.dtype) if case.gradient else None,
    )


def feed(case: Case, dialect: Dialect) -> dict[str, Array]:
    """The arrays that a backend is given, by their names in its program."""
    if not case.definition.inverts:
        return {"x": case.values()}
    pool = case.replace(stray_index=None)
    if reason := invalidity(pool, dialect):
        raise Unsupported(f"there is no such pool to undo: {reason}")
    fed = reference_for(pool, dialect).feed()
    if case.stray_index is not None:
        fed["where"].flat[-1] = case.stray_index
    return fed
