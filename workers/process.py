"""A process that holds a backend, as the runner sees it: three pipes and an exit status."""

from __future__ import annotations

import io
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import util
from pathlib import Path
from typing import IO, Any

import psutil

from poolcheck.adapters.spec import Spec
from poolcheck.errors import UsageError
from poolcheck.workers import allocator
from poolcheck.workers.fork_server import NUMBER
from poolcheck.workers.host import runs_users_code
from poolcheck.workers.orphans import kill_group
from poolcheck.workers.wire import PROTOCOL, receive, send

_PACKAGES = (
    "",
    ".adapters",
    ".kernels",
    ".oracles",
    ".suites",
    ".workers",
    ".runner",
    ".models",
    ".reports",
    ".cli",
)
_MANY = 24
_FROM_THE_ALLOCATOR = "poolcheck: "
_GONE = "a backend's fork server has gone"


class _Unhurried(io.RawIOBase):
    """A pipe that lets answers gather while many are due: to wake for each costs more than it."""

    def __init__(self, pipe: int, can_wait: Callable[[], bool]) -> None:
        self._file, self._can_wait, self._ran_dry = io.FileIO(pipe, closefd=False), can_wait, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._ran_dry and self._can_wait():
            time.sleep(0.004)
        size = self._file.readinto(buffer) or 0
        self._ran_dry = size < 2**14
        return size


class Process:
    """Threads read the pipes, as that is the one way to wait on them that every system has."""

    def __init__(
        self, pid: int, requests: IO[bytes], replies: IO[bytes], output: IO[bytes]
    ) -> None:
        self.pid, self._requests, self._pipes = pid, requests, (replies, output)
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._tail, self._due = b"", 0
        self._is_quiet = False
        self._measured = 0.0, 0  # When its memory was last read, and what it was.

    def send(self, message: object, answers: int = 0) -> None:
        self._due = answers
        with suppress(OSError):  # It has died, which `next_message` will tell.
            send(self._requests, message)

    def next_message(self, seconds: float) -> tuple[str, Any]:
        """("", None) if none comes in time, and ("exit", status) once it has ended."""
        if not self._threads:  # Not sooner: the runner forks its jobs while backends load.
            self._threads = [
                threading.Thread(target=t, daemon=True) for t in (self._read, self._drain)
            ]
            for thread in self._threads:
                thread.start()
        try:
            kind, content = self._messages.get(timeout=seconds)
        except queue.Empty:
            self._is_quiet = True
            return "", None
        self._is_quiet = False
        if kind != "closed":
            return kind, content
        if (status := self.status(seconds)) is None:
            self._messages.put((kind, content))
            return "", None
        self._threads[1].join(0.5)
        return "exit", status

    def _read(self) -> None:
        pipe = _Unhurried(self._pipes[0].fileno(), lambda: self._due > _MANY)
        # Whatever goes wrong, no more will come.
        with self._pipes[0], io.BufferedReader(pipe, 2**16) as replies, suppress(Exception):
            while True:
                self._messages.put(receive(replies))
                self._due -= 1
        self._messages.put(("closed", None))

    def _drain(self) -> None:
        with self._pipes[1] as output, suppress(OSError):
            while chunk := os.read(output.fileno(), 2**16):
                self._tail = (self._tail + chunk)[-(2**16) :]
                time.sleep(0.001 * (len(chunk) < 4096))  # Let a chatty backend's lines gather.

    def output(self) -> str:
        """The end of what it has printed."""
        return self._tail.decode(errors="replace")

    def last_words(self) -> str:
        line = self.output().strip().rpartition("\n")[2]
        if line.startswith(_FROM_THE_ALLOCATOR):
            return f": {line.removeprefix(_FROM_THE_ALLOCATOR)}"
        return f"; its last output: {line[:200]}" if line else ""

    def memory(self, age: float = 0) -> int:
        """In bytes, as it was at most `age` seconds ago."""
        if (now := time.monotonic()) - self._measured[0] >= age:
            with suppress(psutil.Error):
                own = psutil.Process(self.pid)
                # To find its children takes a look at every process, so only while it is quiet.
                family = own.children(recursive=True) if self._is_quiet else []
                self._measured = now, sum(each.memory_info().rss for each in (own, *family))
        return self._measured[1]

    def status(self, seconds: float) -> int | None:
        raise NotImplementedError

    def kill(self) -> None:
        for pipe in (self._requests,) if self._threads else (self._requests, *self._pipes):
            with suppress(OSError):
                pipe.close()


class Spawned(Process):
    """A new interpreter. With an `address` it becomes a fork server; otherwise a worker."""

    def __init__(self, spec: Spec, address: str = "") -> None:
        python = spec.option("python")
        try:
            self._child = child = subprocess.Popen(
                [python or sys.executable, Path(__file__).with_name("boot.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=_environment(spec),
                # Ctrl-C is for the runner: here it would pass for a crash.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise UsageError(f"a process cannot be started: {error}") from None
        assert child.stdin and child.stdout and child.stderr
        super().__init__(child.pid, child.stdin, child.stdout, child.stderr)
        found = [util.find_spec(f"poolcheck{name}") for name in _PACKAGES]
        folders = {
            each.name: str(Path(each.origin).parent) for each in found if each and each.origin
        }
        import_path = [str(Path.cwd())] if runs_users_code(spec) else []
        import_path += [] if python else [entry for entry in sys.path[1:] if entry]
        import_path += sys.path[:1] if spec.pickled else []
        self.send((folders, import_path, pickle.dumps((spec, address, os.getpid()), PROTOCOL)))

    def status(self, seconds: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(seconds)
        return None

    def stop(self) -> None:
        """Give a fork server the chance to end its workers."""
        self._child.terminate()
        self.status(2)
        self.kill()

    def kill(self) -> None:
        kill_group(self._child.pid)
        self._child.kill()
        self._child.wait()
        super().kill()


def _environment(spec: Spec) -> dict[str, str]:
    variables = {"OPENBLAS_NUM_THREADS": "1", **os.environ, **spec.adapter().environment()}
    # What is preloaded already may be another allocator, such as AddressSanitizer's.
    if not variables.get("LD_PRELOAD") and allocator.build().path:
        variables["LD_PRELOAD"] = allocator.build().path
    return variables | {"ORT_DISABLE_TELEMETRY": "1"}


class Forked(Process):
    def __init__(self, address: str) -> None:
        self._server = socket.socket(socket.AF_UNIX)
        with ExitStack() as theirs:
            try:
                pipes = [os.pipe() for _ in range(3)]
                sent = [pipes[0][0], pipes[1][1], pipes[2][1]]
                for pipe in sent:
                    theirs.callback(os.close, pipe)
                self._server.connect(f"\0{address}")
                socket.send_fds(self._server, [b"w"], sent)
            except OSError as error:
                raise UsageError(f"a worker cannot be started: {error}") from None
        if (pid := self._number()) < 0:
            raise UsageError(f"a worker cannot be started: {os.strerror(-pid)}")
        ours = (
            os.fdopen(pipes[0][1], "wb"),
            os.fdopen(pipes[1][0], "rb"),
            os.fdopen(pipes[2][0], "rb"),
        )
        super().__init__(pid, *ours)

    def _number(self) -> int:
        try:
            data = self._server.recv(NUMBER.size)
        except ConnectionError:
            data = b""
        if not data:
            raise UsageError(_GONE)
        return int(NUMBER.unpack(data)[0])

    def status(self, seconds: float) -> int | None:
        self._server.settimeout(seconds)
        with suppress(TimeoutError):
            return self._number()
        return None

    def kill(self) -> None:
        self._server.close()
        super().kill()


def describe_exit(status: int) -> str:
    if status < 0:
        with suppress(ValueError):
            return f"killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"
