"""Helper threads, made on first use and forgotten in a forked child.

Waking a thread takes as long as pooling a small layer, so a helper that has done a job watches the
board for a moment before it sleeps.
"""

from __future__ import annotations

import ctypes
import operator
import os
import sys
from array import array
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numba

from poolcheck.kernels.native.driver import helper

# Numba's default is the number of cores that this process may use.
thread_count: int = numba.config.NUMBA_NUM_THREADS


def set_num_threads(n: int) -> None:
    """Use at most `n` threads, the caller's included. Small inputs never use more than one."""
    global thread_count
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    thread_count = operator.index(n)


class Team:
    def __init__(self, threads: int) -> None:
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self._board = array("q", [0, 0, ctypes.cast(give_way, ctypes.c_void_p).value or 0])
        self._address = self._board.buffer_info()[0]
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="poolcheck-kernels")
        self._shifts: dict[int, Future[None]] = {}

    def woken(self, helpers: int) -> int:
        """The address of the board, which so many helpers will soon watch."""
        for number in range(helpers):
            if number not in self._shifts or self._shifts[number].done():
                try:
                    self._shifts[number] = self._executor.submit(self._watch)
                except RuntimeError:  # No new threads while the interpreter exits: work alone.
                    break
        return self._address

    def _watch(self) -> None:
        helper()(self._address)


@lru_cache(maxsize=1)
def team_of(threads: int) -> Team:
    helper()  # Compiled here, where no fork or exit can catch it half done.
    return Team(threads - 1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team_of.cache_clear)
