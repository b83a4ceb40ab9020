"""The changed rule for an output that shows the poison with which its buffer was filled."""

from __future__ import annotations

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.arrays.guards import POISON
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.reference import Mismatch, Reference
from poolcheck.oracles.rules.clamp import EVERY_POOL
from poolcheck.oracles.rules.rule import Rule
from poolcheck.oracles.unpool import Unpool
from poolcheck.result import Array


def _poison(dtype: str) -> Array:
    element = inputs.numpy_dtype(dtype)
    return inputs.widened(np.frombuffer(bytes([POISON]) * element.itemsize, element))


def _shows_poison(right: Reference, got: Array) -> Array:
    """As it was, or with the right value added to it."""
    dtype, poison = right.case.dtype, _poison(right.case.dtype)
    added = inputs.widened(inputs.cast(poison + right.values, dtype))
    # Each of the additions may round.
    is_added = np.isclose(got, added, rtol=4 * inputs.RANGES[dtype].roundoff, atol=0)
    shows: Array = (got == poison) | is_added
    return shows


def _keeps_garbage(reading: Reading) -> Reading:
    def amend(reference: Reference) -> None:
        right = reading.reference()

        def wrong_values(got: Array) -> Mismatch | None:
            return right.wrong_values(np.where(_shows_poison(right, got), right.values, got))

        def wrong_indices(values: Array, got: Array) -> Mismatch | None:
            assert right.indices is not None
            return right.wrong_indices(
                values, np.where(got == _poison("int64"), right.indices, got)
            )

        vars(reference).update(wrong_values=wrong_values, wrong_indices=wrong_indices)

    # `right` has the clamp, which poison does not keep to.
    return reading._replace(case=reading.case.replace(clamp=None)).amended(amend)


RULES = {
    "keeps-garbage": Rule(
        "it leaves an output unwritten, or builds on what the buffer held",
        (*EVERY_POOL, Unpool),
        _keeps_garbage,
        ("value", "index"),
    ),
}
