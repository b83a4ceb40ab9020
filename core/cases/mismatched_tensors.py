"""Cases that hand an op a tensor which does not fit the pool, and so must be refused.

Suppose that a pool's output is 2x2, and its backward op is handed a gradient of 2x1. A kernel that
does not check will read past that buffer. A case says so with `mismatch`, or for unpooling with a
`stray_index` outside the plane. This module checks that the tensor really is wrong.
"""

from __future__ import annotations

import math

from poolcheck.cases import geometry
from poolcheck.cases.fields import Config


def tensor_fault(case: Config) -> str:
    """Why its `mismatch` or `stray_index` says nothing wrong of this pool, after that name."""
    if case.stray_index is not None:
        if not case.definition.inverts:
            return f"stray_index: not a field of op {case.op!r}"
        if not case.cells or 0 <= case.stray_index < math.prod(case.input_shape[2:]):
            return f"stray_index: {case.stray_index} does not lie outside a plane of the input"
    if not case.mismatch:
        return ""
    tensor, axis, size = case.mismatch
    if not case.gradient:
        return 'mismatch: it is handed to the backward op, so it needs "gradient": true'
    if case.definition.inverts:
        return f"mismatch: not a field of op {case.op!r}"
    if tensor == "indices" and not case.is_max:
        return f"mismatch: op {case.op!r} has no indices"
    if not case.unbatched <= axis < len(case.input_shape):
        return f"mismatch: the {tensor} tensor has no axis {axis}"
    if not geometry.has_axes(case) or min(geometry.output_shape(case)) < 1:
        return "mismatch: the pool has no output, so there is nothing to mismatch"
    if size == geometry.output_shape(case)[axis]:
        return f"mismatch: {size} is the right size of axis {axis}"
    return ""


def handed_shape(case: Config, tensor: str) -> tuple[int, ...]:
    """Of the "gradient" or the "indices" that the backward op gets."""
    shape = list(geometry.output_shape(case))
    if case.mismatch and case.mismatch.tensor == tensor:
        shape[case.mismatch.axis] = case.mismatch.size
    return tuple(shape)
