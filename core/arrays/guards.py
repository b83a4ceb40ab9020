"""Arrays that lie against an unmapped page, so that a stray access shows in its own call.

A buffer has pages of its own between two fences, and touches one of them. The rest of those pages
holds a canary, which covers the open side.
"""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from poolcheck.arrays.inputs import numpy_dtype
from poolcheck.result import Array

# In every type this is a large positive number, which wins a maximum and ruins a sum.
POISON = 0x7B
# In every type this is small. Adding a gradient to the poison would leave that as it was.
CANARY = 0x2B
# A skewed buffer starts one step of its alignment after a page does, which an aligned load minds.
AT_END, AT_START, SKEWED = PLACEMENTS = range(3)
_FENCE = 2**16  # Wider than a page, as a stray index is often whole rows away.
_REUSED_UP_TO = 2**20
_LISTED_BUFFERS = 16


class _Pages:
    def __init__(self, size: int) -> None:
        self.size = size
        self.memory = _private_memory(size + 2 * _FENCE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        _unmap(self.address)
        _unmap(self.address + _FENCE + size)
        self.start = self.stop = _FENCE
        self.user: weakref.ref[Array] | None = None

    def hold(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop
        ctypes.memset(self.address + _FENCE, CANARY, self.size)
        ctypes.memset(self.address + start, POISON, stop - start)

    def damage(self) -> str:
        before = self.memory[_FENCE : self.start]
        after = self.memory[self.stop : _FENCE + self.size]
        for side, canary in ("before the start", before), ("past the end", after):
            if canary != bytes([CANARY]) * len(canary):
                return f"it writes {side} of a buffer of {self.stop - self.start} bytes"
        return ""


def _private_memory(size: int) -> mmap.mmap:
    """The default would be shared with every worker that is forked."""
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)


def _unmap(address: int) -> None:
    at, size = ctypes.c_void_p(address), ctypes.c_size_t(_FENCE)
    if sys.platform == "win32":
        no_access = 1
        done = ctypes.windll.kernel32.VirtualProtect(at, size, no_access, (ctypes.c_ulong * 1)())
    else:
        done = _libc().mprotect(at, size, 0) == 0
    if not done:
        raise MemoryError("a page cannot be protected")


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


class Guards:
    """The fenced buffers of this process. A worker sets the first three attributes."""

    def __init__(self) -> None:
        self.placement = AT_END
        self.alignment = 0  # In bytes; 0 stands for one element.
        self.overread = 0
        # The bounds of the first buffers in use, from which a fault at a fence is described.
        self.bounds = (ctypes.c_size_t * (2 * _LISTED_BUFFERS))()
        self._in_use: list[_Pages] = []
        self._spare: dict[int, list[_Pages]] = defaultdict(list)

    def array(
        self,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        size: int,
        strides: Sequence[int] | None = None,
    ) -> Array:
        """`size` is in bytes, from its first cell to the end of its last."""
        step = max(self.alignment, dtype.itemsize)
        pages = self._pages_for(size + step + self.overread)
        if self.placement == AT_END:
            start = _FENCE + (pages.size - self.overread - size) // step * step
        else:
            start = _FENCE + (step if self.placement == SKEWED else 0)
        array: Array = np.ndarray(shape, dtype, pages.memory, start, strides)
        pages.hold(start, start + size)
        pages.user = weakref.ref(array)
        if (at := 2 * len(self._in_use)) < len(self.bounds):
            self.bounds[at], self.bounds[at + 1] = pages.address + start, pages.address + pages.stop
        self._in_use.append(pages)
        return array

    def _pages_for(self, size: int) -> _Pages:
        self._take_back()
        size = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        return self._spare[size].pop() if self._spare[size] else _Pages(size)

    def _take_back(self) -> None:
        """Those that no array uses any more, unless they hold damage that is yet to be told."""
        unused = [p for p in self._in_use if not ((p.user and p.user() is not None) or p.damage())]
        if not unused:
            return
        for pages in unused:
            self._in_use.remove(pages)
            if pages.size <= _REUSED_UP_TO:
                self._spare[pages.size].append(pages)
        listed: list[Any] = [p.address + at for p in self._in_use for at in (p.start, p.stop)]
        listed += [0] * len(self.bounds)
        self.bounds[:] = listed[: len(self.bounds)]

    def damage(self) -> str:
        """What has been written outside a buffer, or "" if every canary is whole."""
        return next(filter(None, (pages.damage() for pages in self._in_use)), "")


GUARDS = Guards()


def empty(shape: int | Sequence[int], dtype: Any = "float32") -> Array:
    """As `numpy.empty`, but fenced and poisoned: for a kernel's outputs and scratch."""
    sides = (int(shape),) if isinstance(shape, int | np.integer) else tuple(map(int, shape))
    element = numpy_dtype(dtype) if isinstance(dtype, str) else np.dtype(dtype)
    if min(sides, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    if element.hasobject:
        raise TypeError("a fenced array holds numbers, not objects")
    return GUARDS.array(sides, element, math.prod(sides) * element.itemsize)


def fenced(array: Array) -> Array:
    """A fenced copy with the same strides, none of which may be negative."""
    if array.flags.c_contiguous:
        copy = GUARDS.array(array.shape, array.dtype, array.nbytes, array.strides)
    else:
        reach = sum((n - 1) * step for n, step in zip(array.shape, array.strides, strict=True))
        copy = GUARDS.array(array.shape, array.dtype, reach + array.itemsize, array.strides)
    copy[...] = array
    return copy
