"""Inside a `Child`. Like the engines, it imports only what a backend's own interpreter has."""

from __future__ import annotations

import os
import signal
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import IO

from poolcheck.errors import UsageError
from poolcheck.workers.orphans import die_with
from poolcheck.workers.wire import receive, send

_LOG = "output.log"


def serve(requests: IO[bytes], replies: IO[bytes], parent: int, scratch: str) -> None:
    die_with(parent, getattr(signal, "SIGKILL", signal.SIGTERM))
    warnings.simplefilter("ignore")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    tempfile.tempdir = os.environ["TMPDIR"] = scratch
    # The libraries log a model's names unescaped.
    log = os.open(Path(scratch, _LOG), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    while True:
        try:
            work = receive(requests)
        except EOFError:
            os._exit(0)
        os.ftruncate(log, 0)
        try:
            send(replies, (None, work()))
        except UsageError as error:
            send(replies, (error, None))
        except Exception:
            send(replies, (RuntimeError(traceback.format_exc()), None))


def first_words() -> str:
    """What this call has printed first, for a library whose errors are only numbers."""
    with Path(tempfile.gettempdir(), _LOG).open(errors="replace") as log:
        return log.readline(200).strip()
