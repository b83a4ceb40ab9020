"""The oracle of max unpooling: the input's value at each winner, and 0 elsewhere."""

from __future__ import annotations

import math

import numpy as np

from poolcheck import inputs
from poolcheck.errors import Unsupported
from poolcheck.oracles.reference import Mismatch, Reference, sorted_out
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

    def feed(self) -> dict[str, Array]:
        if (self.chosen < 0).any():
            raise Unsupported("a window is empty, so it has no winner to unpool")
        return {"x": inputs.cast(self.pooled, self.case.dtype), "where": self.chosen}
