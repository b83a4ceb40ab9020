"""How far a run has come: a bar in a terminal, and now and then a line in a log."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from poolcheck.reports.terminal import line
from poolcheck.runner.progress import Standing, Watcher

_SECONDS_A_FRAME, _SECONDS_A_LINE = 0.25, 30


class _Display(Watcher):
    def __init__(self) -> None:
        self.console = Console(stderr=True)
        # It starts no thread of its own, which the job processes would be forked away from.
        self.bar = Progress(
            BarColumn(20),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            transient=True,
            auto_refresh=False,
            disable=not self.console.is_terminal,
        )
        self._task = self.bar.add_task("Loading backends", total=None)
        self._started = self._last_line = time.monotonic()
        self._standing: Callable[[], Standing] = Standing
        self._advice = ""
        self.is_over = threading.Event()
        self.clock = threading.Thread(target=self._tick, daemon=True)

    def say(self, text: str) -> None:
        with suppress(OSError):
            self.console.print(line(text), soft_wrap=True)

    def follow(self, standing: Callable[[], Standing]) -> None:
        self._standing = standing
        if not self.clock.is_alive():
            self.clock.start()

    def _tick(self) -> None:
        while not self.is_over.wait(_SECONDS_A_FRAME):
            now, standing = time.monotonic(), self._standing()
            text = in_words(standing, now - self._started)
            self.bar.update(
                self._task,
                description=text,
                completed=standing.done,
                total=standing.planned or None,
                refresh=True,
            )
            if not self.console.is_terminal and now - self._last_line >= _SECONDS_A_LINE:
                self._last_line = now
                self.say(text)
            if standing.advice and not self._advice:
                self._advice = standing.advice
                self.say(standing.advice)


def in_words(standing: Standing, seconds: float) -> str:
    text = f"{_clock(seconds)}  {standing.done:,} of about {standing.planned:,} {standing.unit}"
    if standing.seconds_left is not None:
        text += f", about {_clock(standing.seconds_left)} left"
    if standing.failures:
        text += f", {standing.failures:,} failed"
    return text


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


@contextmanager
def progress_display() -> Iterator[Watcher]:
    display = _Display()
    with display.bar:
        try:
            yield display
        finally:
            display.is_over.set()
            if display.clock.is_alive():
                display.clock.join()
