"""The loop that takes each tile through all the steps while it is in the cache, on any thread."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Generic, NamedTuple

from poolcheck.kernels.native.control import Variable, as_long_as, loop, when
from poolcheck.kernels.native.linking import call, link
from poolcheck.kernels.native.memory import VECTOR_BYTES, Pointer
from poolcheck.kernels.native.step import Number, Settings, Tile
from poolcheck.kernels.native.values import Value, select, smaller

# A job is these words. Its four arrays are given by `id`, and the last three start at 0.
PROGRAM, THREADS, SOURCE, TARGET, COMPANION, SCRATCH, CLAIMED, SEATED, FAULT = range(9)
# A board is these: a job or 0, the helpers that may be in it, and a function that yields the core.
POSTED, HELPING, YIELD = range(3)
_IDLE_TURNS = 500  # About 0.2 ms, which is enough to catch the next layer's call.


class Header(NamedTuple, Generic[Number]):
    """The start of a program. The settings of its steps follow."""

    steps: Number
    planes: Number
    planes_in_tile: Number
    tiles: Number
    tiles_in_claim: Number
    bands: Number
    band_table: Number  # The address of first, last, origin and end for each band.
    length: Number  # Of the first axis.
    size: Number
    source_slab: Number  # Bytes for each position on the first axis.
    target_slab: Number
    companion_slab: Number
    second_buffer: Number  # Offsets in a thread's scratch. Steps write to two buffers in turn.
    spare: Number
    scratch_bytes: Number
    read_ahead: Number
    write_ahead: Number


@cache
def leader() -> Callable[[int, int], None]:
    """Does a job, by its address, with the help of any threads that watch the board, if not 0."""
    return ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(link("lead", 2, _lead))


@cache
def helper() -> Callable[[int], None]:
    """Helps with the jobs on a board until none has come for a moment. Neither holds the GIL."""
    return ctypes.CFUNCTYPE(None, ctypes.c_int64)(link("help", 1, _help))


def _lead(job: Value, address: Value) -> None:
    board, posted = Pointer.at(address), Variable(0)
    with when(address > 0):  # Another caller may have the board.
        posted.set(select((board + POSTED).replace_zero(job), 1, 0))
    _work(Pointer.at(job), 0)
    with when(posted.get() > 0):
        (board + POSTED).atomic("xchg", 0)
        with as_long_as(lambda: (board + HELPING).atomic_load() > 0):
            call(board[YIELD])


def _help(address: Value) -> None:
    board, idle = Pointer.at(address), Variable(0)
    with as_long_as(lambda: idle.get() < _IDLE_TURNS):
        with when((board + POSTED).atomic_load() > 0):
            (board + HELPING).atomic("add", 1)
            job = (board + POSTED).atomic_load()  # Only now is its leader sure to wait.
            with when(job > 0):
                seat = (Pointer.at(job) + SEATED).atomic("add", 1) + 1
                with when(seat < Pointer.at(job)[THREADS]):
                    _work(Pointer.at(job), seat)
                    idle.set(0)
            (board + HELPING).atomic("sub", 1)
        call(board[YIELD])
        idle.set(idle.get() + 1)


def _work(job: Pointer, seat: Value | int) -> None:
    """Claim tiles until none is left."""
    program = job[PROGRAM]
    header = Header(*(Pointer.at(program)[i] for i in range(len(Header._fields))))
    # numpy's C interface puts the address of an array's data first, after Python's own header.
    source, target, companion, scratch = (
        Pointer.at(job[array] + object.__basicsize__)[0]
        for array in (SOURCE, TARGET, COMPANION, SCRATCH)
    )
    buffers = (scratch + header.scratch_bytes * seat + (VECTOR_BYTES - 1)) & -VECTOR_BYTES
    claimed = Variable(0)

    def claim() -> Value:
        claimed.set((job + CLAIMED).atomic("add", header.tiles_in_claim))
        return claimed.get() < header.tiles

    with as_long_as(claim):
        stop = smaller(claimed.get() + header.tiles_in_claim, header.tiles)
        for tile in loop(claimed.get(), stop):
            plane = tile // header.bands * header.planes_in_tile
            band = Pointer.at(header.band_table) + tile % header.bands * 4
            first, last, origin, end = (band[i] for i in range(4))
            written = plane * header.size + first
            reading = Variable(source + (plane * header.length + origin) * header.source_slab)
            for step in loop(0, header.steps):
                settings = program + (step * len(Settings._fields) + len(Header._fields)) * 8
                is_last = step.equals(header.steps - 1)
                writing = select(
                    is_last,
                    target + written * header.target_slab,
                    buffers + (step & 1) * header.second_buffer,
                )
                arguments = Tile(
                    source=reading.get(),
                    target=writing,
                    spare=buffers + header.spare,
                    companion=companion + written * header.companion_slab,
                    fault=(job + FAULT).address,
                    planes=smaller(header.planes - plane, header.planes_in_tile),
                    first=first,
                    last=last,
                    origin=origin,
                    end=end,
                    read_ahead=select(step.equals(0), header.read_ahead, 0),
                    write_ahead=select(is_last, header.write_ahead, 0),
                )
                call(Pointer.at(settings)[0], settings, *arguments)
                reading.set(writing)
