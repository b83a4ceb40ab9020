"""The oracle of max unpooling: the input's value at each winner, and 0 elsewhere.

The case describes a max pool. The backend gets that pool's values and indices, and undoes it.

Overlapping windows may choose the same cell: kernel 2 and stride 1 over [1 5 2] give the values
[5 5] and the indices [1 1]. Only one of the two values ends up in the output. So the gradient of
that cell goes to one of the two windows, or is divided between them, but never goes whole to both.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.errors import Unsupported
from poolcheck.oracles import bounds
from poolcheck.oracles.reference import Backward, Mismatch, Reference, sorted_out
from poolcheck.result import Array


class Unpool(Reference):
    def compute(self) -> None:
        self.pooled, self.chosen = self.maxima(self.x)
        self.values = self.scattered(self.pooled, add=False)

    def scattered(self, pooled: Array, add: bool) -> Array:
        cells = math.prod(self.case.input_shape[2:])
        planes = np.zeros((self._planes, cells + 1))  # The last cell takes what goes nowhere.
        flat = self._planes, math.prod(self.pooled_shape[2:])
        where = np.arange(self._planes)[:, None], np.clip(self.chosen.reshape(flat), -1, cells)
        if add:
            np.add.at(planes, where, pooled.reshape(flat))
        else:
            planes[where] = pooled.reshape(flat)
        return planes[:, :cells].reshape(self.case.input_shape)

    def wrong_values(self, got: Array) -> Mismatch | None:
        if self.bound is None:  # Only a changed rule gives it one.
            return super().wrong_values(got)
        return sorted_out(~self.is_near(got, self.values, self.bound), {})

    def gathered(self, cells: Array) -> Array:
        """For each window, what `cells` has at the place that the window chose."""
        planes = np.pad(cells.reshape(self._planes, math.prod(cells.shape[2:])), [(0, 0), (0, 1)])
        chosen = self.chosen.reshape(self._planes, math.prod(self.pooled_shape[2:]))
        found = np.take_along_axis(planes, np.clip(chosen, -1, planes.shape[1] - 1), 1)
        return found.reshape(self.pooled_shape)

    @property
    def gradient_shape(self) -> tuple[int, ...]:
        return self.pooled_shape

    @cached_property
    def rivals(self) -> Array:
        """For each window, how many windows chose its cell. That includes itself."""
        return self.gathered(self.scattered(np.ones(self.pooled_shape), add=True))

    @cached_property
    def backward(self) -> Backward:
        """Of the windows that chose one cell, the last is written, and so gets its gradient."""
        numbers = np.arange(1, self.chosen.size + 1).reshape(self.pooled_shape)
        is_written = self.gathered(self.scattered(numbers, add=False)) == numbers
        due = self.gathered(self.upstream)
        return Backward(due * is_written, bounds.gradient_bound(self.case.dtype, due, self.rivals))

    def wrong_gradient(self, values: Array, indices: Array | None, got: Array) -> Mismatch | None:
        if self.is_near(got, *self.backward).all():
            return None
        due, bound = self.gathered(self.upstream), self.backward.bound
        adds_up = np.abs(self.gathered(self.scattered(got, add=True)) - due) < bound
        allowed: dict[str, list[Array | int]] = {
            "one": [0, due],
            "shared": [0, due, due / self.rivals],
            "split": [np.clip(got, 0, due)],
        }
        shares = allowed[self.dialect.tied_gradient]
        is_share = np.any([np.abs(got - share) < bound for share in shares], axis=0)
        return sorted_out(~(adds_up & is_share), {})

    def feed(self) -> dict[str, Array]:
        if (self.chosen < 0).any():
            raise Unsupported("a window is empty, so it has no winner to unpool")
        return {"x": inputs.cast(self.pooled, self.case.dtype), "where": self.chosen}
