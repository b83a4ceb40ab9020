"""A program for the driver: a chain of steps, and the tiles that go through it."""

from __future__ import annotations

from array import array
from functools import lru_cache
from typing import Any, NamedTuple

from poolcheck.kernels import methods
from poolcheck.kernels.arrays import NUMBERS, Array, planes_and_channels
from poolcheck.kernels.axes import Axis, PoolRequest, whole_axis
from poolcheck.kernels.chain import Chain, Link
from poolcheck.kernels.native.driver import Header
from poolcheck.kernels.native.memory import VECTOR_BYTES, has_avx512
from poolcheck.kernels.native.step import ITEMSIZES, Settings
from poolcheck.kernels.steps.catalogue import address_of
from poolcheck.kernels.windows import Table, Windows, windows_of

_UNIT = whole_axis(1)
_CLAIM_BYTES = 256 << 10  # Enough work for a thread's prefetches to pay.
_FEWEST_CLAIMS = 32  # So that threads finish together.
_MOST_AHEAD = 128 << 10
_THREAD_BYTES = 512 << 10  # Waking a thread costs about as much as pooling this much.
_REMEMBERED_LENGTH = 1 << 15  # The tables of longer axes are too large to keep.


class TileProgram(NamedTuple):
    code: array[int]
    tables: list[Table]  # The code holds their addresses.
    scratch_bytes: int
    staged: bool  # Whether the input is copied, in some form, before it is pooled.
    threads: int  # The most that would pay.
    path: tuple[tuple[str, str, str], ...]  # The method, type and reduction of each step.


def program_for(pool: PoolRequest, x: Array, channels_last: bool) -> TileProgram:
    """For arrays with the type, the images and the channels of `x`, that are dense in a layout."""
    key = pool, x.dtype, x.shape[:2], channels_last
    return _remembered(*key) or _assemble(*key)


@lru_cache(maxsize=64)
def _remembered(pool: PoolRequest, *array: Any) -> TileProgram | None:
    small = max([axis.length + axis.size for axis in pool.axes]) <= _REMEMBERED_LENGTH
    return _assemble(pool, *array) if small else None


def _assemble(
    pool: PoolRequest, cells: Any, counts: tuple[int, ...], channels_last: bool
) -> TileProgram:
    dtype, (planes, channels) = NUMBERS[cells], planes_and_channels(counts, channels_last)
    chain = Chain(_simplified(pool), dtype, channels)
    leading, itemsize = chain.windows[0], ITEMSIZES[dtype]
    slab_bytes = max(chain.source_slab, chain.target_slab) * ITEMSIZES[chain.work_type]
    restarts = chain.staged or chain.methods.get(0) in methods.RESTARTING
    together, band = methods.tile_shape(leading, slab_bytes, chain.lanes, restarts)
    together = min(together, planes)
    bands = leading.bands(band)
    one_band = len(bands.cells) == 1
    reach = leading.length if one_band else int((bands.cells[:, 3] - bands.cells[:, 2]).max())
    source, target = chain.source_slab * itemsize, chain.target_slab * itemsize
    slabs = source, target, chain.target_slab * 8 if pool.indices else target
    scratch = _scratch(chain, together, reach, band)
    # A request for each line would be a large part of the work on bytes.
    prefetches = ITEMSIZES[chain.work_type] > 1
    tiling = planes, together, band
    program = _program(chain.links, leading, bands, tiling, slabs, scratch, prefetches)
    return program._replace(tables=[*chain.tables, bands], staged=chain.staged)


@lru_cache(maxsize=64)
def scatter_program(
    dtype: str, reduction: str, planes: int, channels: int, outputs: int, cells: int
) -> TileProgram:
    """From [planes, outputs, channels] to [planes, cells, channels], in tiles of whole planes."""
    step, itemsize = ("scatter", dtype, reduction), ITEMSIZES[dtype]
    blank = Settings(*[0] * len(Settings._fields))
    settings = blank._replace(address=address_of(*step), length=outputs, size=cells, inner=channels)
    slabs = outputs * channels * itemsize, cells * channels * itemsize, outputs * channels * 8
    tiling = planes, min(planes, methods.TILE_BYTES // 2 // slabs[1] + 1), 1
    leading = windows_of(_UNIT, False)
    return _program([Link(step, settings, 0)], leading, leading.bands(1), tiling, slabs)


def _program(
    links: list[Link],
    leading: Windows,
    bands: Table,
    tiling: tuple[int, int, int],
    slabs: tuple[int, int, int],
    scratch: tuple[int, int, int] = (0, 0, 0),
    prefetches: bool = True,
) -> TileProgram:
    """`tiling` is all the planes, those in a tile, and a tile's outputs on the first axis."""
    planes, together, band = tiling
    tiles = -(-planes // together) * len(bands.cells)
    read_bytes = together * slabs[0] * leading.length * band // leading.size
    written_bytes = together * slabs[1] * band
    claim = min(_CLAIM_BYTES // max(read_bytes, written_bytes), tiles // _FEWEST_CLAIMS) + 1
    header = Header(
        len(links),
        planes,
        together,
        tiles,
        claim,
        len(bands.cells),
        bands.address,
        leading.length,
        leading.size,
        *slabs,
        second_buffer=scratch[0],
        spare=scratch[0] + scratch[1],
        scratch_bytes=sum(scratch) + VECTOR_BYTES,
        read_ahead=_ahead(read_bytes) * prefetches,
        write_ahead=_ahead(written_bytes),
    )
    code = list(header)
    for link in links:
        code += link.settings
    threads = max(1, min(tiles, tiles * (read_bytes + written_bytes) // _THREAD_BYTES))
    path = tuple([link.specialisation for link in links])
    return TileProgram(array("q", code), [bands], header.scratch_bytes, False, threads, path)


def _scratch(chain: Chain, planes: int, reach: int, band: int) -> tuple[int, int, int]:
    """The bytes of each of the two buffers between steps, and of a step's own room.

    A tile holds `reach` positions of the first axis until that is pooled, and `band` afterwards.
    """
    buffers, spare = [0, 0], 0
    for turn, link in enumerate(chain.links[:-1]):
        cells = link.slab * (reach if link.settings.early else band) * planes
        buffers[turn % 2] = max(buffers[turn % 2], (cells // chain.lanes + 1) * VECTOR_BYTES)
    for axis, method in chain.methods.items():
        outputs = chain.windows[axis].size if axis else band
        spare = max(
            spare, methods.spare_bytes(method, chain.windows[axis:], outputs, chain.work_type)
        )
    return buffers[0], buffers[1], spare


def _ahead(tile_bytes: int) -> int:
    """Prefetch a tile ahead: soon enough to hide memory's delay, and not so soon as to be lost."""
    if tile_bytes > _MOST_AHEAD and not has_avx512():
        return 0  # Such CPUs mostly have too small a second-level cache for two of these tiles.
    return max(4 << 10, min(tile_bytes, _MOST_AHEAD))


def _simplified(pool: PoolRequest) -> PoolRequest:
    """Drop idle axes of one cell, and join neighbours that are both pooled whole."""
    axes: list[Axis] = []
    for axis in pool.axes:
        if axis == _UNIT:
            continue
        if axis.size == 1 and axes and axis.is_global and axes[-1].is_global:
            axes[-1] = whole_axis(axes[-1].length * axis.length)
        else:
            axes.append(axis)
    return pool if len(axes) == len(pool.axes) else pool._replace(axes=tuple(axes) or (_UNIT,))
