"""Calling a function in a forked process, where a crash or a new thread does this one no harm."""

from __future__ import annotations

import os
import pickle
import signal
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class ChildFailed(Exception):
    """The function raised, died or ran out of time. The text says which."""


def in_child(function: Callable[[], T], seconds: int) -> T:
    """Only Linux can fork safely, so elsewhere the function runs in this process."""
    if sys.platform != "linux":
        try:
            return function()
        except Exception as error:
            raise ChildFailed(str(error)) from None
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(seconds)
            try:
                outcome = pickle.dumps((True, function()))
            except Exception as error:
                outcome = pickle.dumps((False, str(error)))
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(outcome)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        try:
            has_returned, result = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            has_returned, result = False, "the process dies"
    os.waitpid(pid, 0)
    if not has_returned:
        raise ChildFailed(result)
    return result  # type: ignore[no-any-return]
