"""A process that a native backend runs in, and that answers on its standard output.

Its three pipes are served together, so that neither side can block the other. When it ends, the
end of its standard error is at hand to say why.
"""

from __future__ import annotations

import ctypes
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from poolcheck.adapters.base import Crashed
from poolcheck.adapters.native import sanitizers
from poolcheck.errors import UsageError

_LOOK_EVERY = 0.1  # In seconds, whether it has ended while a child of its own holds the pipes.
_CHUNK = _KEPT_OUTPUT = 2**16
_SET_PARENT_DEATH_SIGNAL = 1
_LIMITS_OF_THE_MACHINE = ("SIGXFSZ", "SIGXCPU")  # They come from ulimit, and blame no kernel.


class Ended(Exception):
    """The child has ended, with this status as `subprocess` gives it."""

    def __init__(self, status: int) -> None:
        self.status = status

    def __str__(self) -> str:
        with suppress(ValueError):
            return f"killed by {signal.Signals(-self.status).name}"
        return f"exited with status {self.status}"


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise UsageError("a native or exec: backend needs Linux or macOS. On Windows, use WSL")


def _dying_with_parent() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))


class Child:
    """It shares its parent's process group, and is killed with that, unless it `leads_group`."""

    def __init__(self, words: Sequence[str], leads_group: bool = False) -> None:
        refuse_windows()
        try:
            self._process = process = subprocess.Popen(
                words,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=leads_group,
                preexec_fn=_dying_with_parent(),
            )
        except OSError as error:
            raise UsageError(f"{words[0]} cannot be started: {error.strerror}") from None
        assert process.stdin and process.stdout and process.stderr
        self._pipes = process.stdin, process.stdout, process.stderr
        self._input, self._output, self._errors = (pipe.fileno() for pipe in self._pipes)
        os.set_blocking(self._input, False)
        self._poll = select.poll()
        self._open = {self._output, self._errors}
        for pipe in self._open:
            self._poll.register(pipe, select.POLLIN)
        self._leads_group = leads_group
        self._unsent, self._log = memoryview(b""), b""
        self.received = bytearray()  # The caller removes what it has used.

    def send(self, data: bytes) -> None:
        """What does not fit the pipe goes out during `exchange`."""
        self._unsent = memoryview(data)
        self._poll.register(self._input, select.POLLOUT)
        self._write()

    def exchange(self, seconds: float = _LOOK_EVERY) -> None:
        """Wait for something to happen, at most so long. Raises `Ended` once nothing more can."""
        events = self._poll.poll(1000 * seconds) if self._open else []
        for pipe, _ in events:
            if pipe == self._input:
                self._write()
            else:
                self._read(pipe)
        if not self._open and not events:
            raise Ended(self._process.wait())
        # What it wrote as it ended still counts, so look at the pipes once more.
        if not events and (status := self._process.poll()) is not None and not self._poll.poll(0):
            raise Ended(status)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._input, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._poll.unregister(self._input)

    def _read(self, pipe: int) -> None:
        if not (chunk := os.read(pipe, _CHUNK)):
            self._poll.unregister(pipe)
            self._open.remove(pipe)
        elif pipe == self._output:
            self.received += chunk
        else:
            self.log(chunk)

    def log(self, printed: bytes | bytearray) -> None:
        """Keep something that it printed, and that is no answer."""
        self._log = (self._log + printed)[-_KEPT_OUTPUT:]

    def printed(self) -> str:
        """The end of its log."""
        return self._log.decode(errors="replace")

    def crash(self, ending: str, cause: str = "") -> Exception:
        """What to raise now that it has died, as in "killed by SIGABRT"."""
        if ending.endswith(_LIMITS_OF_THE_MACHINE):
            return UsageError(ending)
        if cause := sanitizers.last_words(self.printed()) or cause:
            return Crashed(f"{ending}: {cause}")
        line = self.printed().strip().rpartition("\n")[2]
        return Crashed(f"{ending}; its last output: {line[:200]}" if line else ending)

    def end_input(self) -> None:
        if self._unsent:
            self._unsent = memoryview(b"")
            self._poll.unregister(self._input)
        self._pipes[0].close()

    def wait(self) -> Ended:
        """Wait as long as it takes to end, and keep what it prints meanwhile."""
        try:
            while True:
                self.exchange()
        except Ended as ended:
            return ended

    def stop(self, patience: float = 0) -> None:
        """Kill it, unless it ends within so many seconds of the end of its input."""
        if patience:
            self.end_input()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        if self._leads_group:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        for pipe in self._pipes:
            pipe.close()
