"""One case's calls of a native kernel: arrays go in as laid-out bytes, and come back as arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from poolcheck.adapters.base import Crashed, Rejected
from poolcheck.adapters.native import abi
from poolcheck.adapters.native.layout import Layout, layouts_of
from poolcheck.adapters.native.protocol import Buffer, Kind, Reply, Server, Settings
from poolcheck.arrays.guards import CANARY, POISON
from poolcheck.arrays.inputs import upstream_gradient
from poolcheck.cases.case import Case
from poolcheck.cases.limits import MAX_CELLS
from poolcheck.errors import Unsupported
from poolcheck.result import Array

_INDEX = np.dtype(np.int64)
_NO_ROOM = "the target has too little memory for it"


class OutOfBlocks(Exception):
    """A traced call has run for as many basic blocks as it may."""


class Kernel:
    """The functions of poolcheck.h, on numpy arrays of the shape [N, C, *spatial]."""

    def __init__(self, server: Server, channels_last: bool, settings: Settings) -> None:
        self.server, self.channels_last, self.settings = server, channels_last, settings

    def prepare(self, case: Case) -> abi.Fields:
        reply, pool = self.server.prepare(abi.fields_of(case, None), self.settings)
        _check_status("prepare", reply)
        return pool

    def forward(
        self, pool: abi.Fields, case: Case, x: Array, where: Array | None = None
    ) -> tuple[Array, Array | None]:
        shape = _output_shape(pool, case)
        if _is_beyond_any_case(shape):
            shape = tuple(min(side, 2 ** (48 // len(shape))) for side in shape)
            return _blank(shape, x.dtype), _blank(shape, _INDEX)
        inward, outward = layouts_of(case, x.shape, shape, self.channels_last)
        indices = None if where is None else self._input(inward, where.astype(_INDEX))
        if case.return_indices:
            indices = _output(outward, _INDEX)
        buffers = self._x(case, inward, x), _output(outward, x.dtype), indices
        changed, y, found = self._call("forward", pool, (inward, outward), buffers)
        _copy_changes(changed, inward, x)
        values = _read(y, outward, x.dtype)
        return values, _read(found, outward, _INDEX) if case.return_indices else None

    def backward(self, pool: abi.Fields, case: Case, x: Array) -> Array:
        shape = _output_shape(pool, case)
        if _is_beyond_any_case(shape):
            return _blank(x.shape, x.dtype)
        inward, outward = layouts_of(case, x.shape, shape, self.channels_last)
        upstream = self._input(outward, upstream_gradient(shape).astype(x.dtype))
        buffers = self._input(inward, x), upstream, _output(inward, x.dtype)
        changed, _, gradient = self._call("backward", pool, (inward, outward), buffers)
        _copy_changes(changed, inward, x)
        return _read(gradient, inward, x.dtype)

    def _call(
        self,
        function: str,
        pool: abi.Fields,
        layouts: tuple[Layout, Layout],
        buffers: Sequence[Buffer | None],
    ) -> list[memoryview | None]:
        if sum(buffer.size for buffer in buffers if buffer) > self.server.memory:
            raise Unsupported(_NO_ROOM)
        pool["input_strides"], pool["output_strides"] = layouts[0].strides, layouts[1].strides
        reply, returned = self.server.call(function, pool, buffers, self.settings)
        _check_status(function, reply)
        return returned

    def _input(self, layout: Layout, array: Array) -> Buffer:
        content = layout.filled(array, POISON) if layout.has_gaps else self._stored(array).tobytes()
        return Buffer(False, len(content), array.itemsize, content)

    def _x(self, case: Case, layout: Layout, x: Array) -> Buffer:
        """Of a sparse input, which may be gigabytes of zeros, only the end is sent."""
        if not (lazy := case.lazy_input):
            return self._input(layout, x)
        tail = lazy.filled_cells * (x.shape[1] if self.channels_last else 1)
        content = self._stored(x).flat[-tail:].tobytes()
        return Buffer(False, x.nbytes, x.itemsize, content, x.nbytes - len(content))

    def _stored(self, array: Array) -> Array:
        return array.transpose(0, *range(2, array.ndim), 1) if self.channels_last else array


def _check_status(function: str, reply: Reply) -> None:
    if reply.kind == Kind.OUT_OF_BLOCKS:
        raise OutOfBlocks
    if reply.kind == Kind.NO_ROOM:
        raise Unsupported(_NO_ROOM)
    if reply.kind == Kind.TOO_MUCH_SCRATCH:
        raise Rejected("poolcheck_scratch asks for more than 1 GiB")
    if reply.status == abi.UNSUPPORTED:
        raise Unsupported(f"poolcheck_{function} returned POOLCHECK_UNSUPPORTED")
    if reply.status != abi.OK:
        raise Rejected(f"poolcheck_{function} returned {reply.status}")


def _output_shape(pool: abi.Fields, case: Case) -> tuple[int, ...]:
    return (*case.input_shape[:2], *[max(size, 0) for size in pool["output_size"][: case.rank]])


def _is_beyond_any_case(shape: tuple[int, ...]) -> bool:
    """A `poolcheck_prepare` that gives such a shape is wrong, and no buffer is made for it."""
    return math.prod([side or 1 for side in shape]) > MAX_CELLS


def _blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An array that has a shape, and takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _output(layout: Layout, dtype: np.dtype[Any]) -> Buffer:
    """Its cells hold poison. Its gaps hold canaries, which even a stray += changes."""
    content: bytes | bytearray = b""
    if layout.has_gaps:
        content = layout.filled(np.frombuffer(bytes([POISON]) * dtype.itemsize, dtype), CANARY)
    return Buffer(True, layout.span * dtype.itemsize, dtype.itemsize, content)


def _read(memory: memoryview | None, layout: Layout, dtype: np.dtype[Any]) -> Array:
    cells = layout.view(memory, dtype)
    if layout.has_gaps and layout.filled(cells, CANARY) != bytearray(memory or b""):
        raise Crashed("it writes into a gap of a buffer that holds a sliced output")
    return cells


def _copy_changes(changed: memoryview | None, layout: Layout, x: Array) -> None:
    """The worker looks at `x` to see whether the kernel has written to its input."""
    if changed is None:
        return
    cells = layout.view(changed, x.dtype)
    if layout.has_gaps and layout.filled(cells, POISON) != changed:
        raise Crashed("it writes into a gap of a buffer that holds a sliced input")
    if x.flags.writeable:
        x[...] = cells
