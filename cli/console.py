"""Standard output and standard error."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from rich.console import Console

from poolcheck.errors import UsageError
from poolcheck.reports.terminal import plain


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with status 1, which blames a backend."""
        raise UsageError("standard output was closed before all was written")


def output() -> Console:
    """In a log there is no edge to wrap at."""
    return _Console(
        highlight=False, width=None if sys.stdout.isatty() or "COLUMNS" in os.environ else 200
    )


def note(text: str, style: str = "") -> None:
    with suppress(OSError, UsageError):  # There is nowhere left to say it.
        _Console(stderr=True, highlight=False).print(plain(text, style), soft_wrap=True)
