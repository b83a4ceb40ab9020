"""Reading in a process of its own: the libraries that parse models can crash on a damaged one."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

import psutil

from poolcheck.errors import UsageError

T = TypeVar("T")
_MOST_MEMORY = 4 * 2**30
_LOOK_EVERY = 0.1


def isolated(work: Callable[[], T], seconds: float) -> T:
    """The result of `work`, or its `UsageError`, or `ChildProcessError` if it gives neither.

    `seconds` is processor time, so that a busy machine refuses no model.
    """
    if sys.platform != "linux":  # Elsewhere, system libraries do not survive a fork.
        return work()
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(work, theirs, seconds))
    process.start()
    theirs.close()
    try:
        while not ours.poll(_LOOK_EVERY):
            if _memory(process.pid) > _MOST_MEMORY:
                raise ChildProcessError(
                    f"reading it takes more than {_MOST_MEMORY >> 30} GiB of memory"
                )
        error, result = ours.recv()
    except EOFError:
        process.join()
        if process.exitcode == -signal.SIGPROF:
            raise ChildProcessError(f"reading it takes more than {seconds:.0f} s") from None
        raise ChildProcessError("the library that reads it crashes on it") from None
    finally:
        process.kill()
        process.join()
        ours.close()
    if error:
        raise error
    return result  # type: ignore[no-any-return]


def _memory(pid: int | None) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:  # It has just ended.
        return 0


def _answer(work: Callable[[], object], pipe: Connection, seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # They log a model's names unescaped.
    try:
        pipe.send((None, work()))
    except UsageError as error:
        pipe.send((error, None))
    except Exception:
        pipe.send((RuntimeError(traceback.format_exc()), None))
