"""A fused activation: the range to which a pool's answer is clamped, in stored values."""

from __future__ import annotations

import math

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.fields import Config

# The real ranges of the activations that TFLite fuses into a pool.
ACTIVATIONS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def clamp_fault(case: Config) -> str:
    """Why the case cannot have its clamp, or "" if it can."""
    if case.clamp is None:
        return ""
    if case.definition.inverts:
        return f"not a field of op {case.op!r}"
    if case.gradient:
        return "a clamped pool has no gradient"
    low, high = case.clamp
    if not low <= high:
        return f"expected [low, high], got [{low}, {high}]"
    limits = inputs.RANGES[case.dtype]
    for end in case.clamp:
        fits = limits.lowest <= end <= limits.highest
        if case.dtype in inputs.INTEGER_DTYPES:
            fits = fits and end == int(end)
        elif end in (math.inf, -math.inf):
            fits = True
        if not fits:
            return f"{end!r:.40} does not fit in {case.dtype}"
    return ""


def stored_clamp(case: Config) -> tuple[float, float]:
    """As the case's type holds it. Without a clamp, the whole of the type."""
    if case.clamp is not None:
        low, high = inputs.numbers(inputs.cast(case.clamp, case.dtype))
        return low, high
    if case.dtype in inputs.INTEGER_DTYPES:
        return inputs.RANGES[case.dtype][:2]
    return -math.inf, math.inf


def activation_range(case: Config, low: float, high: float) -> tuple[float, float]:
    """A range of real values, in the stored values of the case's output."""
    if case.dtype not in inputs.INTEGER_DTYPES:
        return low, high
    _, _, scale, zero = case.quantization or (1, 0, 1, 0)
    lowest, highest = inputs.RANGES[case.dtype][:2]

    def stored(real: float) -> float:
        if math.isinf(real):
            return highest if real > 0 else lowest
        steps = float(np.float32(real) / np.float32(scale))
        rounded = math.floor(min(abs(steps), 2.0**63) + 0.5)  # Ties go away from zero.
        return min(max(zero + (rounded if steps > 0 else -rounded), lowest), highest)

    return stored(low), stored(high)


def activation_of(case: Config) -> str:
    """The activation that gives the case's clamp, or "" if none does."""
    named = (
        name for name, ends in ACTIVATIONS.items() if activation_range(case, *ends) == case.clamp
    )
    return next(named, "")
