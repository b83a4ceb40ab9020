"""Inside a backend's process: load it, then either work or fork workers."""

from __future__ import annotations

import gc
import os
import signal
import traceback
import warnings
from contextlib import suppress
from functools import partial
from typing import IO, Any, NamedTuple

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.spec import Spec
from poolcheck.arrays.inputs import numpy_dtype
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.workers import allocator, fork_server, worker
from poolcheck.workers.calling import one_line
from poolcheck.workers.orphans import die_with
from poolcheck.workers.wire import send


class Loaded(NamedTuple):
    """What is known of a backend only once it is loaded."""

    version: str
    dialect: Dialect | None  # A user's. An adapter class names its own.
    space: Space
    has_backward: bool
    milliseconds: float
    batch: int
    rejects_by_abort: bool
    interface: dict[str, Any]
    has_allocator: bool  # Whether our guarding allocator is in its process.
    pid: int  # On Windows, a virtual environment's launcher is another process.


def host(spec: Spec, address: str, owner: int, requests: IO[bytes], replies: IO[bytes]) -> None:
    """With an `address` it serves forks there. Without one it is itself a worker."""
    die_with(owner, getattr(signal, "SIGKILL", signal.SIGTERM))
    if allocator.is_loaded():  # A compiler or another child of the backend's is not to get it.
        del os.environ["LD_PRELOAD"]
    warnings.simplefilter("ignore")
    if not (adapter := _load(spec, replies)):
        return
    gc.freeze()  # Or every collection in a worker would walk, and copy, the framework's pages.
    gc.set_threshold(700)  # Python's own: a backend's cycles must not pass for a leak.
    work = partial(worker.work, adapter, is_users=spec.runs_users_code)
    if address:
        fork_server.serve(work, address, owner, replies)
    work(requests, replies)


def _load(spec: Spec, replies: IO[bytes]) -> Adapter | None:
    try:
        adapter = spec.adapter()
        version = adapter.load(lambda text: send(replies, ("say", text)))
        if adapter.native_bfloat16:
            with suppress(ImportError):
                numpy_dtype("bfloat16")  # Importing it can take a second, so not in every worker.
        dialect = adapter.rules() if spec.runs_users_code else None
        loaded = Loaded(
            version=version,
            dialect=dialect,
            space=adapter.offer(),
            has_backward=adapter.has_backward,
            milliseconds=adapter.milliseconds,
            batch=adapter.batch,
            rejects_by_abort=adapter.rejects_by_abort,
            interface=adapter.interface,
            has_allocator=allocator.is_loaded(),
            pid=os.getpid(),
        )
    except BaseException as error:
        send(replies, ("error", str(error) if isinstance(error, UsageError) else _describe(error)))
        return None
    send(replies, ("loaded", loaded))
    return adapter


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith("<") and f.name == "<module>"]
    theirs = [frame for frame in theirs if not frame.filename.endswith("boot.py")]
    place = f" ({theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""
    return one_line(error) + place
