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
from poolcheck.adapters.registry import BUILT_IN
from poolcheck.adapters.spec import Spec
from poolcheck.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.inputs import numpy_dtype
from poolcheck.space import Space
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
    rejects_by_abort: bool
    interface: dict[str, Any]
    is_guarded: bool  # Whether our allocator is in its process.
    pid: int  # On Windows, a virtual environment's launcher is another process.


def host(requests: IO[bytes], replies: IO[bytes], spec: Spec, address: str, owner: int) -> None:
    """With an `address` it serves forks there. Without one it is itself a worker."""
    die_with(owner, getattr(signal, "SIGKILL", signal.SIGTERM))
    if allocator.is_loaded():  # A compiler or another child of the backend's is not to get it.
        del os.environ["LD_PRELOAD"]
    warnings.simplefilter("ignore")
    if not (adapter := _load(spec, replies)):
        return
    gc.freeze()  # Or every collection in a worker would walk, and copy, the framework's pages.
    gc.set_threshold(700)  # Python's own: a backend's cycles must not pass for a leak.
    work = partial(worker.work, adapter, is_users=runs_users_code(spec))
    if address:
        fork_server.serve(work, address, owner, replies)
    work(requests, replies)


def runs_users_code(spec: Spec) -> bool:
    return spec.name not in BUILT_IN or bool(spec.option("ops") or spec.option("setup"))


def _load(spec: Spec, replies: IO[bytes]) -> Adapter | None:
    try:
        adapter = spec.adapter()
        version = adapter.load(lambda text: send(replies, ("say", text)))
        if adapter.native_bfloat16:
            with suppress(ImportError):
                numpy_dtype("bfloat16")  # Importing it can take a second, so not in every worker.
        dialect = adapter.rules() if runs_users_code(spec) else None
        loaded = Loaded(
            *(version, dialect, adapter.offer(), adapter.has_backward, adapter.milliseconds),
            *(
                adapter.rejects_by_abort,
                adapter.interface,
                allocator.is_loaded(),
                os.getpid(),
            ),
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
