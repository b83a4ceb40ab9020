"""What the user sees while a command runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from poolcheck.errors import UsageError
from poolcheck.reports.terminal import plain
from poolcheck.runner.runner import Watcher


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


class _Bar(Watcher):
    def __init__(self) -> None:
        console = Console(stderr=True)
        # No thread of its own, which the job processes would be forked away from.
        self.bar = Progress(
            *("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()),
            console=console,
            transient=True,
            auto_refresh=False,
            disable=not console.is_terminal,
        )
        self.task = self.bar.add_task("Loading backends", total=None)

    def say(self, text: str) -> None:
        self.bar.console.print(plain(text), soft_wrap=True)

    def progress(self, done: int, planned: int) -> None:
        self.bar.update(
            self.task, description="Checking", total=planned + 1e-9, completed=done, refresh=True
        )


@contextmanager
def progress_bar() -> Iterator[Watcher]:
    bar = _Bar()
    with bar.bar:
        yield bar
