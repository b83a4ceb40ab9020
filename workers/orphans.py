"""No process of ours outlives the one that started it, even if that is killed outright."""

from __future__ import annotations

import ctypes
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_SET_PARENT_DEATH_SIGNAL = 1


def die_with(parent: int, number: int) -> None:
    if sys.platform == "linux":  # It needs no thread, which a fork would lose.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(number))
        if os.getppid() == 1 != parent:
            os._exit(1)
    else:
        threading.Thread(target=_watch, args=[parent], daemon=True).start()


def _watch(parent: int) -> None:
    if sys.platform == "win32":
        synchronize = 0x100000
        multiprocessing.connection.wait(
            [ctypes.windll.kernel32.OpenProcess(synchronize, 0, parent)]
        )
    else:
        while os.getppid() == parent:
            time.sleep(0.5)
    os._exit(1)


def watch_group(pid: int) -> subprocess.Popen[bytes] | None:
    """Start a watchdog that ends a process group when this process ends, even by SIGKILL.

    `die_with` ends our own child, but not the children that a backend starts from it. The watchdog
    waits for a pipe from us to close. SIGTERM comes first, so that a fork server ends its workers.
    """
    if not hasattr(os, "killpg"):
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read line; kill -TERM "-$0"; sleep 1; kill -KILL "-$0"', str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def kill_group(pid: int) -> None:
    """A process, and whatever the backend started from it."""
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
