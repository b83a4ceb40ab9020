"""Inside a worker: answer each case of each request at once, so that a crash loses no answer."""

from __future__ import annotations

import atexit
import ctypes
import gc
import os
import shutil
import sys
import weakref
from contextlib import suppress
from typing import IO

import numpy as np

from poolcheck.adapters.base import Adapter
from poolcheck.workers.calling import Caller, OurFault, Spoiled, one_line
from poolcheck.workers.wire import receive, send


def work(adapter: Adapter, requests: IO[bytes], replies: IO[bytes]) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    np.seterr(all="ignore")
    caller = Caller(adapter)
    try:
        while items := _next_request(requests):
            for answer in caller.answers(items):
                send(replies, ("answer", tuple(answer)))
    except Spoiled as error:
        send(replies, ("spoiled", str(error)))
        os._exit(0)
    except Exception as error:  # What the backend raises is in its answers, so this is ours.
        send(replies, ("error", str(error) if isinstance(error, OurFault) else one_line(error)))
        os._exit(0)
    _wind_down()


def _next_request(requests: IO[bytes]) -> list | None:  # type: ignore[type-arg]
    with suppress(EOFError):
        return receive(requests)  # type: ignore[no-any-return]
    return None


def _wind_down() -> None:
    """Do what an exit does, since a damaged heap may show only then."""
    # Temporary folders made at import belong to the fork server, and later workers need them.
    atexit.unregister(shutil.rmtree)
    atexit.unregister(weakref.finalize._exitfunc)  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    gc.collect()
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(
                0
            )  # glibc: it walks the free lists, and aborts on damage.
