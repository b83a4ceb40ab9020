"""The fork server: holds one backend loaded, and forks a worker for each connection.

A client sends the worker's three pipes, and gets its process id, then in time its exit status.
Closing the connection kills the worker.
"""

from __future__ import annotations

import os
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from poolcheck.workers.orphans import die_with, kill_group
from poolcheck.workers.wire import send

Work = Callable[[IO[bytes], IO[bytes]], None]  # Given the pipes for requests and replies.
NUMBER = struct.Struct("i")


def serve(work: Work, address: str, owner: int, replies: IO[bytes]) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{address}")  # Linux's abstract namespace: no file, so nothing to tidy.
    listener.listen()
    workers: dict[int, socket.socket] = {}
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    die_with(owner, signal.SIGTERM)
    send(replies, ("serving", None))
    try:
        while True:
            watched = [listener.fileno(), signals, *(each.fileno() for each in workers.values())]
            ready = select.select(watched, [], [])[0]
            if signals in ready:
                os.read(signals, 4096)
            _reap(workers, ready)
            if listener.fileno() in ready and (accepted := _accept(listener)):
                connection, pipes = accepted
                server = os.getpid()
                if not (pid := _fork(connection, pipes)):
                    replies.close()
                    for inherited in listener, connection, *workers.values():
                        inherited.close()
                    _become_worker(work, pipes, server)
                elif pid > 0:
                    workers[pid] = connection
    finally:
        for pid in workers:
            _kill(pid)
        os._exit(0)


def _accept(listener: socket.socket) -> tuple[socket.socket, list[int]] | None:
    connection = listener.accept()[0]
    with suppress(OSError):
        # An abstract socket has no permissions of its own.
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        ours = struct.unpack("3I", peer)[1] == os.geteuid()
        if ours and len(pipes := socket.recv_fds(connection, 1, 3)[1]) == 3:
            return connection, pipes
    connection.close()
    return None


def _fork(connection: socket.socket, pipes: list[int]) -> int:
    """As `os.fork`, but a failure gives its errno, negated. The client is told either."""
    try:
        pid = os.fork()
    except OSError as error:
        pid = -(error.errno or 1)
    if pid:
        for pipe in pipes:
            os.close(pipe)
        with suppress(OSError):
            connection.send(NUMBER.pack(pid))
    return pid


def _become_worker(work: Work, pipes: list[int], server: int) -> None:
    """Never returns, so that a worker cannot run the server's clean-up."""
    status = 1
    try:
        os.setpgid(0, 0)
        die_with(server, signal.SIGKILL)
        signal.set_wakeup_fd(-1)
        for number in signal.SIGCHLD, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        requests, replies, output = pipes
        os.dup2(output, 1)
        os.dup2(output, 2)
        work(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _reap(workers: dict[int, socket.socket], readable: list[int]) -> None:
    for pid, connection in list(workers.items()):
        if hung_up := connection.fileno() in readable:
            _kill(pid)
        ended, status = os.waitpid(pid, 0 if hung_up else os.WNOHANG)
        if ended:
            kill_group(pid)
            with workers.pop(pid), suppress(OSError):
                connection.send(NUMBER.pack(os.waitstatus_to_exitcode(status)))


def _kill(pid: int) -> None:
    kill_group(pid)
    os.kill(pid, signal.SIGKILL)
