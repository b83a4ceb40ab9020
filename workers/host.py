"""Inside a backend's process: load it, then either work or fork workers."""

from __future__ import annotations

import gc
import os
import signal
import traceback
import warnings
from contextlib import suppress
from typing import IO, NamedTuple

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.spec import Spec
from poolcheck.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.inputs import numpy_dtype
from poolcheck.space import Space
from poolcheck.workers import fork_server, worker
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


def host(requests: IO[bytes], replies: IO[bytes], spec: Spec, address: str, owner: int) -> None:
    """With an `address` it serves forks there. Without one it is itself a worker."""
    die_with(owner, getattr(signal, "SIGKILL", signal.SIGTERM))
    warnings.simplefilter("ignore")
    if not (adapter := _load(spec, replies)):
        return
    gc.freeze()  # Or every collection in a worker would walk, and copy, the framework's pages.
    gc.set_threshold(700)  # Python's own: a backend's cycles must not pass for a leak.
    if address:
        fork_server.serve(adapter, address, owner, replies)
    else:
        worker.work(adapter, requests, replies)
    os._exit(0)  # A thread of the backend's must not keep it waiting.


def _load(spec: Spec, replies: IO[bytes]) -> Adapter | None:
    try:
        adapter = spec.adapter()
        version = adapter.load(lambda text: send(replies, ("say", text)))
        if adapter.native_bfloat16:
            with suppress(ImportError):
                numpy_dtype("bfloat16")  # Importing it can take a second, so not in every worker.
        dialect = None if spec.home else adapter.rules()
        loaded = Loaded(
            version, dialect, adapter.offer(), adapter.has_backward, adapter.milliseconds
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
