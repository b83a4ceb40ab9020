"""A right fractional max pool, and its copies with one fault each."""

from typing import ClassVar

import numpy as np
from plain_pool import PlainPool, registrar


class FractionalPool(PlainPool):
    """It finds the windows in float32, as libraries do."""

    supports: ClassVar = {"op": ["fractional_max"]}

    def check(self, case):
        super().check(case)
        for length, kernel, count in zip(
            case.input_shape[2:], case.kernel, case.output_size, strict=True
        ):
            if kernel + count - 1 > length:
                raise ValueError("too many windows")

    def samples(self, case):
        return case.random_u

    def step(self, length, kernel, count):
        return np.float32(length - kernel) / np.float32(max(count - 1, 1))

    def starts(self, count, u, step):
        floors = np.floor((np.arange(count, dtype="f4") + np.float32(u)) * step)
        return floors - floors[0]

    def along_each_axis(self, case):
        found = []
        for length, kernel, count, u in zip(
            case.input_shape[2:], case.kernel, case.output_size, self.samples(case), strict=True
        ):
            starts = self.starts(count, u, self.step(length, kernel, count)).astype(int)
            starts = np.append(starts[:-1], length).clip(0, length - kernel)
            found.append((starts[:, None] + np.arange(kernel), np.full(count, kernel)))
        return found


plain = FractionalPool()
WRONG: dict[str, str] = {}
wrong = registrar(WRONG, FractionalPool)


@wrong("fractional", "samples")
def samples_reversed(self, case):
    """The order of torch's 2D kernel, which takes the width's sample first."""
    return case.random_u[::-1]


@wrong("fractional", "samples")
def first_sample_everywhere(self, case):
    """A port of Paddle's kernel, which has one sample for all axes."""
    return case.random_u[:1] * case.rank


@wrong("fractional", "samples")
def ignores_sample(self, case):
    """A sample that was cast to an integer."""
    return (0,) * case.rank


@wrong("fractional", "starts")
def sample_shifts_windows(self, count, u, step):
    """The paper's sequence, which does not begin at cell 0."""
    return np.floor((np.arange(count) + u) * step)


@wrong("fractional", "step")
def whole_fractional_step(self, length, kernel, count):
    """An integer division."""
    return np.float32((length - kernel) // max(count - 1, 1))


@wrong("fractional", "check")
def accepts_too_many_windows(self, case):
    """Only each number by itself is checked."""
    PlainPool.check(self, case)
