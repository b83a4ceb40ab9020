"""The steps that take a tile from the input's type and shape to the output's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from poolcheck.kernels import methods
from poolcheck.kernels.arrays import Array
from poolcheck.kernels.axes import Pool, whole_axis
from poolcheck.kernels.divisors import divisor_factors, plane_divisors, shared_divisor
from poolcheck.kernels.native.catalogue import address_of
from poolcheck.kernels.native.converting import WIDENED
from poolcheck.kernels.native.keys import KEYED
from poolcheck.kernels.native.memory import VECTOR_BYTES
from poolcheck.kernels.native.step import ITEMSIZES, Settings
from poolcheck.kernels.quantization import Rescaling
from poolcheck.kernels.tables import Table, table_of
from poolcheck.kernels.windows import Windows, windows_of

_EXACT_TAPS = 1 << 16  # float32 holds the sum of so many differences of bytes exactly.


class Link(NamedTuple):
    specialisation: tuple[str, str, str]  # The method, type and reduction.
    settings: Settings[int]
    slab: int  # The cells that it writes for each position on the first axis.


class Chain:
    """For contiguous data [planes, *spatial, channels]. It tracks a tile's shape as it grows."""

    def __init__(self, pool: Pool, dtype: str, planes: int, channels: int) -> None:
        wide = WIDENED.get(dtype, dtype)
        self.windows = [windows_of(axis, pool.backward) for axis in pool.axes]
        taps = math.prod([min(windows.taps, windows.length) for windows in self.windows])
        far = "_far" * bool(pool.rescaling and pool.reduction == "sum" and taps > _EXACT_TAPS)
        wide = "float64" if far else wide
        rescaling = np.array(pool.rescaling or Rescaling(), wide) if wide != dtype else None
        power = (
            None
            if pool.power is None
            else np.array([1.0 if pool.power == math.inf else pool.power])
        )
        keyed = pool.indices and not methods.should_go_direct(
            self.windows, channels, VECTOR_BYTES // ITEMSIZES[wide]
        )
        self.pool, self.work_type = pool, KEYED[wide] if keyed else wide
        self.lanes = VECTOR_BYTES // ITEMSIZES[self.work_type]
        self.woven = channels == 1 and methods.should_weave(self.windows, planes, self.lanes)
        self.links: list[Link] = []
        self.tables: list[Table] = []  # The settings hold their addresses.
        self.methods: dict[int, str] = {}
        self._shape = [*[windows.length for windows in self.windows], channels]
        self._early, self._in_lanes = True, False
        self.source_slab = math.prod(self._shape[1:])

        if wide != dtype:
            self._add("widen" + far, dtype, rescaling)
        if power is not None:
            self._add("power", wide, power)
        if keyed:
            self._add("pack", wide)
        if self.woven:
            self._shape[-1], self._in_lanes = self.lanes, True
            self._add("weave", self.work_type)
        if pool.backward:
            self._divide()
        self.staged = bool(self.links)
        if pool.indices and not keyed:
            self._reduce_directly()
        else:
            self._reduce()
        if self.woven:
            self._add("unweave", self.work_type)
            self._shape[-1], self._in_lanes = 1, False
        if keyed:
            self._add("unpack", wide)
        if power is not None:
            self._add("root", wide, power)
        if wide != dtype:
            self._add("narrow" + far, dtype, rescaling)
        self.target_slab = math.prod(self._shape[1:])

    def keep(self, table: Table) -> int:
        self.tables.append(table)
        return table.address

    def _reduce(self) -> None:
        pool, last = self.pool, len(self.windows) - 1
        undivided = pool.reduction == "sum" and not pool.backward
        pooled = [i for i, axis in enumerate(pool.axes) if not axis.is_untouched] or [0]
        # The last axis costs the most for each cell, so it goes where the tile is smallest.
        for axis in reversed(pooled) if pool.backward else pooled:
            windows, inner = self.windows[axis], math.prod(self._shape[axis + 1 :])
            method = self.methods[axis] = methods.method_for(
                windows, inner, self.lanes, axis == last
            )
            reduction, divisors = pool.reduction, None
            if undivided and axis == last and methods.can_average(method, self.windows, inner):
                reduction, undivided = "mean", False
                if method == "centred":
                    divisors = plane_divisors(pool, self.work_type, self.lanes)
                else:
                    divisors = divisor_factors(pool, self.work_type)
            self._shape[axis] = windows.size
            self._early &= axis > 0
            table = windows.table() if method in methods.TABLED else None
            self._link((method, self.work_type, reduction), axis, divisors, windows, table)
        if undivided:
            self._divide()

    def _reduce_directly(self) -> None:
        rows, columns = (*self.windows, windows_of(whole_axis(1), False))[:2]
        second = np.array([columns.length, columns.size, columns.gap], np.int64)
        table = np.concatenate([rows.table().cells, second, columns.table().cells], axis=None)
        self._shape[:-1], self._early = [windows.size for windows in self.windows], False
        self._link(("direct", self.work_type, "max"), 0, None, rows, table_of(table))

    def _divide(self) -> None:
        shared = shared_divisor(self.pool)
        if shared is None:
            method, divisors = "divide", divisor_factors(self.pool, self.work_type)
        else:
            method, divisors = "divide_evenly", np.array([shared], self.work_type)
        self._link((method, self.work_type, "mean"), len(self.windows) - 1, divisors)

    def _add(self, method: str, dtype: str, constants: Array | None = None) -> None:
        self._link((method, dtype, "max"), len(self.windows) - 1, constants)

    def _link(
        self,
        step: tuple[str, str, str],
        axis: int,
        divisors: Array | None = None,
        windows: Windows | None = None,
        table: Table | None = None,
    ) -> None:
        shape = self._shape
        place = (self._early, axis == 0, self._in_lanes, math.prod(shape[1:axis]) if axis else 0)
        sizes = (shape[axis], math.prod(shape[axis + 1 :]))
        dividing = (0, 0) if divisors is None else (self.keep(table_of(divisors)), len(divisors))
        pooling = (0, 0, 0, 0, 0, 0, 0)
        if windows is not None:
            _, _, length, _, taps, gap, stride, begin = windows
            address = 0 if table is None else self.keep(table)
            pooling = (length, taps, stride, gap, begin, windows.axis.dilation, address)
        settings = Settings(address_of(*step), *place, *sizes, *dividing, *pooling)
        self.links.append(Link(step, settings, math.prod(shape[1:])))
