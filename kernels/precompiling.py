"""Compiles everything at once, for a process that will fork or must not pause later."""

from __future__ import annotations

import numpy as np

from poolcheck.kernels.backward import max_pool_backward
from poolcheck.kernels.native.catalogue import address_of, specialisations
from poolcheck.kernels.unpool import max_unpool


def precompile() -> None:
    """Compile every specialisation, or load it from the cache. It starts no thread."""
    for step in specialisations():
        address_of(*step)
    # This reaches the rest: the driver, the window tables and the scatter.
    for dtype in (np.float32, np.float64):
        max_pool_backward(np.zeros((1, 1, 2), dtype), np.zeros((1, 1, 1), dtype), 2)
    for name in ("int8", "float16", "float32", "float64"):
        max_unpool(np.zeros((1, 1, 1), name), np.zeros((1, 1, 1), np.int64), (1, 1, 2))
