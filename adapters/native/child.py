"""A command's process, which speaks JSON Lines on its standard input and output."""

from __future__ import annotations

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn, TypeVar

from poolcheck.errors import UsageError

Message = TypeVar("Message")
_LOOK_EVERY = 0.1
_TO_END = 0.5  # The seconds in which it may end by itself, once its input has.
_SET_PARENT_DEATH_SIGNAL = 1


class Ended(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))


class Child:
    """It shares the worker's process group, and so is killed with it, and its standard error."""

    def __init__(self, words: Sequence[str]) -> None:
        try:
            self._process = process = subprocess.Popen(
                words,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                preexec_fn=_die_with_parent if sys.platform == "linux" else None,
            )
        except OSError as error:
            raise UsageError(f"{words[0]} cannot be started: {error.strerror}") from None
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout
        os.set_blocking(self._input.fileno(), False)
        self._unsent, self._partial = memoryview(b""), bytearray()
        self._lines: list[bytes] = []

    def send(self, line: bytes) -> None:
        """It goes out as `receive` waits, so that neither side can block the other."""
        self._unsent = memoryview(line + b"\n")

    def receive(self, parse: Callable[[str], Message | None], patience: float) -> Message:
        """The next line that parses. Others are its log, if one that parses follows so soon."""
        stray, deadline = "", None
        while deadline is None or time.monotonic() < deadline:
            if not self._lines:
                self._exchange()
                continue
            line = self._lines.pop().decode("utf-8-sig", "replace").strip()
            if (message := parse(line)) is not None:
                return message
            if line:
                print(stray := line[:200], file=sys.stderr, flush=True)
                deadline = deadline or time.monotonic() + patience
        raise UsageError(
            f"it printed {stray!r}, which is not what the protocol calls for. "
            "Print one JSON object a line, and logs to standard error"
        )

    def unasked(self) -> list[str]:
        """The lines that have come since the last one that was waited for."""
        self._exchange(0)
        lines, self._lines = self._lines, []
        return [line.decode(errors="replace").strip() for line in reversed(lines)]

    def _exchange(self, seconds: float = _LOOK_EVERY) -> None:
        writing = [self._input] if self._unsent else []
        readable, writable, _ = select.select([self._output], writing, [], seconds)
        if writable:
            try:
                self._unsent = self._unsent[self._input.write(self._unsent) or 0 :]
            except BrokenPipeError:
                self._unsent = memoryview(b"")
        if readable:
            if not (chunk := self._output.read(2**16)):
                self._end()
            self._partial += chunk
            if b"\n" in chunk:
                *lines, self._partial = self._partial.split(b"\n")
                self._lines[:0] = map(bytes, reversed(lines))
        elif not writable and self._has_ended():
            self._end()

    def _has_ended(self) -> bool:
        """A child of its own may hold the pipe open. What it wrote as it ended still counts."""
        has_status = self._process.poll() is not None
        return has_status and not select.select([self._output], [], [], 0)[0]

    def _end(self) -> NoReturn:
        raise Ended(self._process.wait())

    def stop(self) -> None:
        self._input.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_TO_END)
        self._process.kill()
        self._process.wait()
        self._output.close()
