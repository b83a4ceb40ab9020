"""The oracle of max unpooling: the input's value at each winner, and 0 elsewhere."""

from __future__ import annotations

import math

import numpy as np

from poolcheck import inputs
from poolcheck.errors import Unsupported
from poolcheck.oracles.reference import Reference
from poolcheck.result import Array


class Unpool(Reference):
    takes_input = False

    def compute(self) -> None:
        self.pooled, self.chosen = self.maxima(self.x)
        self.values = self.scattered(self.chosen, add=False)

    def scattered(self, chosen: Array, add: bool) -> Array:
        cells = math.prod(self.case.input_shape[2:])
        planes = np.zeros((self._planes, cells + 1))  # The last cell takes what goes nowhere.
        flat = self._planes, math.prod(self.pooled_shape[2:])
        where = np.arange(self._planes)[:, None], np.clip(chosen.reshape(flat), -1, cells)
        if add:
            np.add.at(planes, where, self.pooled.reshape(flat))
        else:
            planes[where] = self.pooled.reshape(flat)
        return planes[:, :cells].reshape(self.case.input_shape)

    def feed(self) -> dict[str, Array]:
        if (self.chosen < 0).any():
            raise Unsupported("a window is empty, so it has no winner to unpool")
        return {"x": inputs.cast(self.pooled, self.case.dtype), "where": self.chosen}
