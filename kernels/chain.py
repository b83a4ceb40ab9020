"""The steps that take a tile from the input's type and shape to the output's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from poolcheck.kernels import methods
from poolcheck.kernels.arrays import Array
from poolcheck.kernels.axes import PoolRequest, whole_axis
from poolcheck.kernels.divisors import divisor_factors, shared_divisor
from poolcheck.kernels.native.memory import VECTOR_BYTES
from poolcheck.kernels.native.step import ITEMSIZES, Settings
from poolcheck.kernels.quantization import Rescaling
from poolcheck.kernels.steps.catalogue import METHODS, address_of
from poolcheck.kernels.steps.index_keys import KEYED
from poolcheck.kernels.windows import Table, Windows, table_of, windows_of


class Link(NamedTuple):
    specialisation: tuple[str, str, str]  # The method, type and reduction.
    settings: Settings[int]
    slab: int  # The cells that it writes for each position on the first axis.


class Chain:
    """For contiguous data [planes, *spatial, channels]. It tracks a tile's shape as it grows."""

    def __init__(self, pool: PoolRequest, dtype: str, channels: int) -> None:
        self.pool, self.windows = pool, [windows_of(axis, pool.backward) for axis in pool.axes]
        wide = methods.working_type(pool, dtype, self.windows, channels)
        keyed = pool.indices and not methods.takes_argmax(self.windows, channels, wide)
        self.work_type = KEYED[wide] if keyed else wide
        self.lanes = VECTOR_BYTES // ITEMSIZES[self.work_type]
        self.links: list[Link] = []
        self.tables: list[Table] = []  # The settings hold their addresses.
        self.methods: dict[int, str] = {}  # By the axis that each pools.
        self._shape = [*[windows.length for windows in self.windows], channels]
        self._early = True
        self.source_slab = math.prod(self._shape[1:])

        rescaling = pool.rescaling or Rescaling()
        # The maximum that an infinite p asks for has the same two ends as a p of 1.
        power = np.array([1.0 if pool.power == math.inf else pool.power]) if pool.power else None
        if wide != dtype:
            self._add(("widen", dtype, wide), np.array(rescaling, wide))
        if keyed:
            self._add(("pack", wide, "max"))
        if pool.power and not pool.backward:
            self._add(("power", wide, ""), power)
        if pool.backward:
            self._divide()
        self.staged = bool(self.links)
        if pool.indices and not keyed:
            self._reduce_at_once(("argmax", wide, "max"), None)
        elif pool.rescaling and wide == dtype:
            planar = (
                pool._replace(axes=(*pool.axes, whole_axis(1))) if len(pool.axes) == 1 else pool
            )
            factors = np.concatenate([rescaling, divisor_factors(planar, "f4")], dtype="f4")
            self._reduce_at_once(("byte_mean", dtype, "mean"), factors)
        else:
            self._reduce_by_axis()
        if pool.power:
            self._add(
                ("slope" if pool.backward else "share" if pool.shares else "root", wide, ""), power
            )
        if keyed:
            self._add(("unpack", wide, "max"))
        if wide != dtype:
            self._add(("narrow", dtype, wide), np.array(rescaling, wide))
        self.target_slab = math.prod(self._shape[1:])

    def keep(self, table: Table) -> int:
        self.tables.append(table)
        return table.address

    def _reduce_by_axis(self) -> None:
        pool, last, work_type = self.pool, len(self.windows) - 1, self.work_type
        undivided = pool.reduction == "sum" and not pool.backward
        pooled = [i for i, axis in enumerate(pool.axes) if not axis.is_untouched] or [0]
        square = methods.square_method(self.windows, self._shape[-1], work_type)
        if square:
            pooled.pop()
        # The last axis costs the most for each cell, so it goes where the tile is smallest.
        for axis in reversed(pooled) if pool.backward else pooled:
            windows, inner, columns = self.windows[axis], math.prod(self._shape[axis + 1 :]), None
            if square and axis == last - 1:
                method, columns = square, self.windows[last]
                self._shape[last] = columns.size
            else:
                method = methods.method_for(windows, inner, work_type, axis == last, last == 0)
            short = "_short" * (ITEMSIZES[work_type] == 1 < inner < VECTOR_BYTES)
            reduction, divisors = pool.reduction, None
            can_divide = (work_type, "mean") in METHODS[method].variants
            if undivided and can_divide and (axis == last or columns):
                reduction, divisors, undivided = "mean", divisor_factors(pool, work_type), False
            self._shape[axis], self.methods[axis] = windows.size, method
            self._early &= axis > 0
            table = windows.table() if method in methods.TABLED else None
            self._link(
                (method + short, work_type, reduction), axis, divisors, windows, table, columns
            )
        if undivided:
            self._divide()

    def _reduce_at_once(self, step: tuple[str, str, str], constants: Array | None) -> None:
        first, *others = self.windows
        others = [windows_of(whole_axis(1), False)] * (2 - len(others)) + others
        parts = [first.table().cells[:2]]
        for windows in others:
            parts += [
                np.array([windows.length, windows.size, windows.gap]),
                windows.table().cells[:2],
            ]
        self._shape[:-1], self._early = [windows.size for windows in self.windows], False
        self.methods[0] = step[0]
        self._link(step, 0, constants, first, table_of(np.concatenate(parts, None, dtype=np.int64)))

    def _divide(self) -> None:
        shared = shared_divisor(self.pool)
        if shared is None:
            self._add(
                ("divide", self.work_type, "mean"), divisor_factors(self.pool, self.work_type)
            )
        elif shared != 1:
            self._add(("divide_evenly", self.work_type, "mean"), np.array([shared], self.work_type))

    def _add(self, step: tuple[str, str, str], constants: Array | None = None) -> None:
        self._link(step, len(self.windows) - 1, constants)

    def _link(
        self,
        step: tuple[str, str, str],
        axis: int,
        constants: Array | None,
        windows: Windows | None = None,
        table: Table | None = None,
        columns: Windows | None = None,
    ) -> None:
        shape = self._shape
        place = (self._early, axis == 0, math.prod(shape[1:axis]) if axis else 0)
        sizes = (shape[axis], math.prod(shape[axis + 1 :]))
        known = 0 if constants is None else self.keep(table_of(constants))
        pooling = (0, 0, 0, 0, 0, 0, 0)
        if windows is not None:
            _, _, length, _, taps, gap, stride, begin = windows
            address = 0 if table is None else self.keep(table)
            pooling = (length, taps, stride, gap, begin, windows.axis.dilation, address)
        beside = (0, 0) if columns is None else (columns.length, columns.begin)
        settings = Settings(address_of(*step), *place, *sizes, known, *pooling, *beside)
        self.links.append(Link(step, settings, math.prod(shape[1:])))
