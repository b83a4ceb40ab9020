"""The two ways to start a `Process`: as a new interpreter, or as a fork of a loaded one."""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import util
from pathlib import Path

from poolcheck.errors import UsageError
from poolcheck.workers.fork_server import NUMBER
from poolcheck.workers.orphans import kill_group, watch_group
from poolcheck.workers.process import Process
from poolcheck.workers.wire import PROTOCOL

_SUBPACKAGES = (
    *("adapters", "kernels", "oracles", "suites", "workers"),
    *("runner", "models", "reports", "cli"),
)


def can_fork() -> bool:
    """Elsewhere than on Linux, system libraries do not survive a fork."""
    return sys.platform == "linux" and hasattr(os, "fork")


class Spawned(Process):
    """A new interpreter that calls `main(requests, replies)`, which must be possible to pickle.

    `python` names another interpreter than ours. That one needs no poolcheck of its own.
    """

    def __init__(
        self,
        main: Callable[..., None],
        python: str = "",
        variables: Mapping[str, str] | None = None,
        import_path: Sequence[str] = (),
    ) -> None:
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, **(variables or {})}
        try:
            self._child = child = subprocess.Popen(
                [python or sys.executable, Path(__file__).with_name("boot.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment | {"ORT_DISABLE_TELEMETRY": "1"},
                # Ctrl-C is for the runner: here it would pass for a crash.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
            self._watchdog = watch_group(child.pid)
        except OSError as error:
            raise UsageError(f"a process cannot be started: {error}") from None
        assert child.stdin and child.stdout and child.stderr
        super().__init__(child.pid, child.stdin, child.stdout, child.stderr)
        ours = [] if python else [entry for entry in sys.path[1:] if entry]
        self.send((_package_folders(), [*import_path, *ours], pickle.dumps(main, PROTOCOL)))

    def status(self, seconds: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(seconds)
        return None

    def stop(self) -> None:
        """As `kill`, but a fork server gets the chance to end its workers first."""
        self._child.terminate()
        self.status(2)
        self.kill()

    def kill(self) -> None:
        kill_group(self._child.pid)
        for process in filter(None, (self._child, self._watchdog)):
            process.kill()
            process.wait()
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.close()
        super().kill()


def _package_folders() -> dict[str, str]:
    names = ["poolcheck", *(f"poolcheck.{name}" for name in _SUBPACKAGES)]
    found = map(util.find_spec, names)
    return {each.name: str(Path(each.origin).parent) for each in found if each and each.origin}


class Forked(Process):
    """A worker from the fork server at `address`, which has a backend loaded already."""

    def __init__(self, address: str) -> None:
        self._server = socket.socket(socket.AF_UNIX)
        with ExitStack() as theirs:
            try:
                requests, replies, output = os.pipe(), os.pipe(), os.pipe()
                sent = [requests[0], replies[1], output[1]]
                for pipe in sent:
                    theirs.callback(os.close, pipe)
                self._server.connect(f"\0{address}")
                socket.send_fds(self._server, [b"w"], sent)
            except OSError as error:
                raise UsageError(f"a worker cannot be started: {error}") from None
        if (pid := self._number()) < 0:
            raise UsageError(f"a worker cannot be started: {os.strerror(-pid)}")
        super().__init__(
            pid,
            os.fdopen(requests[1], "wb"),
            os.fdopen(replies[0], "rb"),
            os.fdopen(output[0], "rb"),
        )

    def _number(self) -> int:
        """The server sends two: first the worker's process id, and in the end its exit status."""
        try:
            data = self._server.recv(NUMBER.size)
        except ConnectionError:
            data = b""
        if not data:
            raise UsageError("a backend's fork server has gone")
        return int(NUMBER.unpack(data)[0])

    def status(self, seconds: float) -> int | None:
        self._server.settimeout(seconds)
        with suppress(TimeoutError):
            return self._number()
        return None

    def kill(self) -> None:
        self._server.close()  # The server then kills the worker.
        super().kill()
