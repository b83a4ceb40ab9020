"""Inside a `Child`. Like the engines, it imports only what a backend's own interpreter has."""

from __future__ import annotations

import os
import traceback
import warnings
from typing import IO

from poolcheck.adapters.scratch import confine_temporary_files
from poolcheck.errors import UsageError
from poolcheck.workers.wire import receive, send


def serve(requests: IO[bytes], replies: IO[bytes], writes_files: bool = True) -> None:
    """Each request is a function to call. The reply is its error, or None, and its result."""
    warnings.simplefilter("ignore")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    _janitor = confine_temporary_files() if writes_files else None
    while True:
        try:
            work = receive(requests)
        except EOFError:
            os._exit(0)
        try:
            send(replies, (None, work()))
        except UsageError as error:
            send(replies, (error, None))
        except Exception:
            send(replies, (RuntimeError(traceback.format_exc()), None))
