"""Inside a worker: answer each case of each request at once, so that a crash loses no answer."""

from __future__ import annotations

import atexit
import ctypes
import os
import shutil
import sys
import weakref
from contextlib import suppress
from typing import IO, NoReturn

import numpy as np

from poolcheck.adapters.base import Adapter, Crashed
from poolcheck.workers.calling import Caller, OurFault, one_line
from poolcheck.workers.wire import receive, send


def work(adapter: Adapter, requests: IO[bytes], replies: IO[bytes], is_users: bool) -> NoReturn:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    np.seterr(all="ignore")
    try:
        adapter.adopt(receive(requests))
        caller = Caller(adapter)
        while items := _next_request(requests):
            for answer in caller.answers(items):
                if adapter.overrides:
                    send(replies, ("reached", adapter.overrides))
                    adapter.overrides.update(dict.fromkeys(adapter.overrides, 0))
                send(replies, ("answer", tuple(answer)))
        caller.finish()
    except Crashed as error:
        send(replies, ("crash", str(error)))
    except Exception as error:  # What the backend raises is in its answers, so this is ours.
        send(replies, ("error", str(error) if isinstance(error, OurFault) else one_line(error)))
    else:
        _wind_down()
        send(replies, ("done", None))
        if is_users and sys.platform != "win32":
            ctypes.PyDLL(None).exit(0)  # C's own exit, at which gcov writes its counts.
    os._exit(0)  # A thread of the backend's must not keep it waiting.


def _next_request(requests: IO[bytes]) -> list | None:  # type: ignore[type-arg]
    with suppress(EOFError):
        return receive(requests)  # type: ignore[no-any-return]
    return None


def _wind_down() -> None:
    """Do what an exit does, as a backend may die only then."""
    # Temporary folders made at import belong to the fork server, and later workers need them.
    atexit.unregister(shutil.rmtree)
    atexit.unregister(weakref.finalize._exitfunc)  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
