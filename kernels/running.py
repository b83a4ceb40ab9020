"""Runs a pool on an array: in place where its layout allows, else a few planes at a time."""

from __future__ import annotations

import math
from array import array
from functools import lru_cache

import numpy as np

from poolcheck.kernels import threads
from poolcheck.kernels.arrays import Array, allocate, is_channels_last, plane_groups
from poolcheck.kernels.axes import Axis, PoolRequest
from poolcheck.kernels.native.driver import FAULT, leader
from poolcheck.kernels.program import TileProgram, program_for

_MODEST_SCRATCH = 4 << 20
_FEW_PLANES = 8
_MOST_POSITIONS = (1 << 31) - 1  # What the lower half of a 64-bit key can count.


def run(pool: PoolRequest, x: Array) -> list[Array]:
    """The values, followed by the indices if the pool asks for them."""
    if pool.indices and x.itemsize < 8 and math.prod(x.shape[2:]) > _MOST_POSITIONS:
        raise ValueError(f"indices in planes of 2**31 cells need float64 or int64, not {x.dtype}")
    channels_last = is_channels_last(x)
    dense = channels_last or x.flags.c_contiguous
    if not dense and x.ndim > 3 and not pool.indices and x.swapaxes(-1, -2).flags.c_contiguous:
        swapped = pool._replace(axes=(*pool.axes[:-2], pool.axes[-1], pool.axes[-2]))
        return [run(swapped, x.swapaxes(-1, -2))[0].swapaxes(-1, -2)]

    shape = x.shape[:2] + _sides(pool.axes, pool.backward)
    results = [allocate(shape, x.dtype, channels_last)]
    if pool.indices:
        results.append(allocate(shape, np.int64, channels_last))
    if x.size == 0:
        return results
    if dense:
        program = program_for(pool, x, channels_last)
        # Under a tall window, a staged tile can be a whole image with all its channels.
        scratch = program.scratch_bytes if channels_last and program.staged else 0
        if scratch <= _MODEST_SCRATCH or scratch <= _FEW_PLANES * math.prod(x.shape[2:]) * 4:
            execute(program, x, results[0], results[-1])
            return results
    largest = max(x.shape, shape, key=math.prod)
    for group in plane_groups(largest):
        for result, part in zip(results, run(pool, np.ascontiguousarray(x[group])), strict=True):
            result[group] = part
    return results


@lru_cache(maxsize=256)
def _sides(axes: tuple[Axis, ...], backward: bool) -> tuple[int, ...]:
    return tuple([axis.length if backward else axis.size for axis in axes])


def execute(program: TileProgram, source: Array, target: Array, companion: Array) -> bool:
    """Whether no step reported a fault. All three arrays are dense, in the program's layout."""
    count, board, allowed = 1, 0, threads.thread_count
    if allowed > 1 and program.threads > 1:
        count = min(program.threads, allowed)
        board = threads.team_of(allowed).woken(count - 1)
    scratch = np.empty(program.scratch_bytes * count, np.uint8)
    code = program.code.buffer_info()[0]
    job = array("q", [code, count, id(source), id(target), id(companion), id(scratch), 0, 0, 0])
    leader()(job.buffer_info()[0], board)
    return not job[FAULT]
